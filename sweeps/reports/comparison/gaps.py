"""Sets results beside published cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.results import Results
from sweeps.reports.results.published import printed_for

LEAST_TOLERANCE = 0.01
_COLUMNS = [
    "study",
    "dataset",
    "row",
    "column",
    "keys",
    "metric",
    "published",
    "table",
    "doubt",
    "ours",
    "spread",
]
_COLUMNS += ["problem", "warning", "learned", "control", "control_spread"]


def _test_rows(results: Results) -> Iterator[tuple[tuple[Any, ...], ...]]:
    """For each cell: what names its test rows within its study, and what names them in any."""
    record = results.study.record
    for row, split in zip(results.of_cells("row"), results.of_cells("split_key"), strict=True):
        yield (record.name, row), (record.protocol, record.select, *record.seeds, row, split)


def _controls(studies: Sequence[Results]) -> dict[tuple[Any, ...], dict[str, np.ndarray]]:
    """By test rows and metric: the first control of a study that has one there."""
    found: dict[tuple[Any, ...], dict[str, np.ndarray]] = {}
    for whole in filter(lambda results: results.study.block.controls, studies):
        results = whole.where(lambda cell, own=whole: cell.column == own.study.block.controls[0])  # type: ignore[misc]
        values = {name: results.by_seed(name) for name in results.study.known_metrics}
        for at, (problem, names) in enumerate(
            zip(results.of_cells("problem"), _test_rows(results), strict=True)
        ):
            for name in () if problem else names:
                found.setdefault(name, {metric: by_seed[at] for metric, by_seed in values.items()})
    return found


def gaps_of(studies: Sequence[Results]) -> pd.DataFrame:
    """A row for each published cell, in the studies' order."""
    controls, rows = _controls(studies), []
    for results in filter(lambda results: results.study.block.published, studies):
        study, keys, learned = results.study, results.by_seed("key"), results.by_seed("learned")
        names, problems, warnings = map(results.of_cells, ("row", "problem", "warning"))
        summaries = {
            metric: mean_and_spread(results.by_seed(name)) for name, metric in study.known_metrics.items()
        }
        for at, (cell, test_rows) in enumerate(zip(results.cells, _test_rows(results), strict=True)):
            control = next(filter(None, map(controls.get, test_rows)), {})
            for metric, (means, spreads) in summaries.items():
                if printed := printed_for(study.block, metric.name, cell):
                    problem = problems[at] or (f"no {metric.label}" if np.isnan(means[at]) else "")
                    ours = means[at], spreads[at], problem, warnings[at], np.fmin.reduce(learned[at])
                    beside = map(float, mean_and_spread(control.get(metric.name, np.array([np.nan]))))
                    rows.append(
                        (
                            study,
                            cell.dataset,
                            names[at],
                            cell.column,
                            tuple(keys[at]),
                            metric,
                            *printed,
                            *ours,
                            *beside,
                        )
                    )
    gaps = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(["published", "ours", "spread"], float))
    gaps["difference"] = gaps["ours"] - gaps["published"]
    gaps["is_close"] = gaps["difference"].abs().round(9) <= np.fmax(gaps["spread"], LEAST_TOLERANCE)
    return gaps


def largest_first(gaps: pd.DataFrame) -> pd.DataFrame:
    """The complete ones. Studies share fits, and a fit that two set beside one number counts once."""
    distinct = gaps[gaps["problem"] == ""].drop_duplicates(["keys", "metric", "published"], keep="last")
    return distinct.sort_values("difference", key=abs, ascending=False, kind="stable")
