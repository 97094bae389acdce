"""Two runs, stores or columns side by side: each difference beside the noise, and paired tests."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.comparison.compared import Comparison
from sweeps.reports.comparison.rules import Difference, difference
from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.results import Results, join_runs, results_of
from sweeps.reports.results.study import place
from sweeps.store.records import Metric
from sweeps.store.store import Contents


class Change(NamedTuple):
    """Of one column at one share of contamination."""

    metric: Metric
    share: float | None
    cells: pd.DataFrame  # docs/comparing.md lists its columns.
    averages: tuple[float, float]
    test: Difference  # Of the second side's lead


def _side(results: Results, metric: Metric, column: str | None = None) -> pd.DataFrame:
    """A row for each cell, or for each of that column."""
    if column is not None:
        if column not in results.columns:
            raise unknown_name("column", column, results.columns)
        results = results.only([column])
    by_seed = results.by_seed(metric.name)
    cells = pd.DataFrame({name: results.of_cells(name) for name in ("column", "dataset", "row", "problem")})
    cells["mean"], cells["sd"] = mean_and_spread(by_seed)
    return cells.assign(
        problem=cells["problem"].mask(
            cells["problem"].eq("") & results.lacks(metric.name).any(axis=1), f"no {metric.label}"
        ),
        place=cells["row"] if column is not None else [repr(place(cell)) for cell in results.cells],
        share=[cell.train_contamination for cell in results.cells],
        fits=list(map(tuple, results.by_seed("key"))),
        by_seed=[dict(zip(results.seeds, values, strict=True)) for values in by_seed],
    )


def _paired(first: Results, second: Results, metric: Metric, columns: list[str]) -> pd.DataFrame:
    before, after = _side(first, metric, *columns[:1]), _side(second, metric, *columns[-1:])
    return after.merge(before, on="place", suffixes=("", "_before"))


def previous_version(latest: Results, contents: Contents) -> Results:
    """The study as it last stood with other results in some cell."""
    name, runs = latest.study.name, contents.runs
    for count in range(len(runs) - 1, 0, -1):
        if any(record.name == name for record in runs[count - 1].studies):
            study = join_runs(runs[:count], contents.fits).studies.get(name)
            for earlier in results_of([study] if study else [], contents.fits):
                pairs = _paired(earlier, latest, latest.study.known_metrics["auc_pr"], [])
                if (pairs["fits"].ne(pairs["fits_before"]) & pairs["problem_before"].eq("")).any():
                    return earlier
    raise InputError(
        f"No earlier run of {name} has other results for the same cells. "
        "Give a second store, or two of its columns with --column."
    )


def _over_seeds(pair: Any) -> float:
    """The p of a paired t-test over the seeds that both have."""
    from scipy import stats

    gaps = (pd.Series(pair.by_seed) - pd.Series(pair.by_seed_before)).dropna()
    if pair.problem or len(gaps) < 2 or np.ptp(gaps) < 1e-9:
        return math.nan
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def changes(first: Results, second: Results, metric_name: str | None, columns: list[str]) -> Iterator[Change]:
    """Without `columns`, each is set against itself. Unchanged ones are left out, unless all are."""
    shared = {
        name: own
        for name, own in second.study.known_metrics.items()
        if own in first.study.known_metrics.values()
    }
    metric = next(iter(second.study.metrics_named([metric_name or second.study.metric.name])), None)
    if metric is None or metric.name not in shared:
        raise unknown_name("metric", metric_name or second.study.metric.name, shared)
    pairs = _paired(first, second, metric, columns)
    if pairs.empty:
        raise InputError("The two have no column and dataset in common. Name a column of each with --column.")
    changed = pairs.loc[pairs["fits"].ne(pairs["fits_before"]), "column"]
    pairs = pairs[pairs["column"].isin(changed) | changed.empty]
    problems = zip(pairs["problem_before"], pairs["problem"], strict=True)
    pairs["problem"] = ["; ".join(filter(None, both)) for both in problems]
    for (before, after, share), own in pairs.groupby(
        ["column_before", "column", "share"], sort=False, dropna=False
    ):
        share = None if pd.isna(share) else share
        cells = own[["dataset", "row"]].assign(
            first=own["mean_before"],
            first_sd=own["sd_before"],
            second=own["mean"],
            second_sd=own["sd"],
            difference=(own["mean"] - own["mean_before"]).where(own["problem"] == ""),
            spread=np.sqrt((own["sd_before"] ** 2 + own["sd"] ** 2) / 2),
            p_seeds=[_over_seeds(pair) for pair in own.itertuples()],
            problem=own["problem"],
        )
        cells.insert(0, "column", before if before == after else f"{before} to {after}")
        # A dataset's types of anomaly are averaged, since they are not independent.
        by_dataset = cells.dropna(subset="difference").groupby("dataset")[["first", "second"]].mean()
        test = difference(-by_dataset if metric.lower_is_better else by_dataset, "second", "first")
        if columns and first.study.record == second.study.record and metric == second.study.metric:
            test = Comparison(second).between(after, before, share)  # As its report shows it
        cells = cells.assign(
            p_datasets=test.uncorrected_p, lead=test.mean, low=test.low, high=test.high, p=test.p
        )
        yield Change(metric, share, cells, tuple(by_dataset.mean()), test)
