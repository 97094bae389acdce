"""Sets results beside published cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.results import Results
from sweeps.reports.results.published import printed_for

LEAST_TOLERANCE = 0.01


def _test_rows(results: Results, own: Any) -> tuple[tuple[Any, ...], ...]:
    """What names a cell's test rows within its study, and what names them in any."""
    record, seeds = results.study.record, results.seeds_of(own.cell)
    return (record.name, own.row), (record.protocol, record.select, *seeds, own.row, own.split_key)


def _summaries(results: Results) -> list[dict[str, tuple[float, float]]]:
    """For each cell: each metric's mean and spread."""
    by_metric = {
        name: np.transpose(mean_and_spread(results.by_seed(name))) for name in results.study.known_metrics
    }
    return [{name: tuple(rows[own.Index]) for name, rows in by_metric.items()} for own in results.by_cell]


def gaps_of(studies: Sequence[Results]) -> pd.DataFrame:
    """A row for each published cell, beside ours and the first control of a study with the same test rows."""
    studies = [
        results for results in studies if results.study.block.published or results.study.block.controls
    ]
    cells = [
        (results, *pair)
        for results in studies
        for pair in zip(results.by_cell, _summaries(results), strict=True)
    ]
    controls: dict[tuple[Any, ...], dict[str, tuple[float, float]]] = {}
    for results, own, summary in reversed(cells):
        if own.column in results.study.block.controls[:1] and not own.problem:
            controls |= dict.fromkeys(_test_rows(results, own), summary)
    by_seed = {results: (results.by_seed("key"), results.by_seed("learned")) for results in studies}
    rows = []
    for results, own, summary in cells:
        control: dict[str, Any] = next(filter(None, map(controls.get, _test_rows(results, own))), {})
        keys, learned = (values[own.Index] for values in by_seed[results])
        for name, metric in results.study.known_metrics.items():
            if printed := printed_for(results.study.block, name, own.cell):
                place = results.study, own.dataset, own.row, own.column, tuple(keys), metric
                problem = own.problem or (f"no {metric.label}" if np.isnan(summary[name][0]) else "")
                ours = *summary[name], problem, own.warning, own.cap, np.fmin.reduce(learned)
                rows.append((*place, *printed, *ours, *control.get(name, (np.nan, np.nan))))
    names = ["study", "dataset", "row", "column", "keys", "metric", "published", "table", "doubt"]
    names += ["ours", "spread", "problem", "warning", "cap", "learned", "control", "control_spread"]
    gaps = pd.DataFrame(rows, columns=names).astype(dict.fromkeys(["published", "ours", "spread"], float))
    gaps["difference"] = gaps["ours"] - gaps["published"]
    gaps["is_close"] = gaps["difference"].abs().round(9) <= np.fmax(gaps["spread"], LEAST_TOLERANCE)
    return gaps


def largest_first(gaps: pd.DataFrame) -> pd.DataFrame:
    """The complete ones. Studies share fits, and a fit that two set beside one number counts once."""
    distinct = gaps[gaps["problem"] == ""].drop_duplicates(["keys", "metric", "published"], keep="last")
    return distinct.sort_values("difference", key=abs, ascending=False, kind="stable")
