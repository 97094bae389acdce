"""Decides which datasets and columns a comparison covers, and ranks them. Nothing else does either."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sweeps.reports.comparison.ratings import elo_ratings
from sweeps.reports.comparison.rules import DECIMALS
from sweeps.reports.results import Results
from sweeps.store.records import Metric

MOST_LACKING = 0.1  # The share of the usual number of datasets that a column may lack and still count


def mean_and_spread(by_seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis, of the seeds that have a value. The spread is the sample standard deviation."""
    counts = np.isfinite(by_seed).sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.nansum(by_seed, axis=-1) / counts
        squares = np.nansum((by_seed - means[..., None]) ** 2, axis=-1)
        return means, np.where(counts > 1, np.sqrt(squares / (counts - 1)), np.nan)


@dataclass(frozen=True, eq=False)
class Standings:
    """One metric at one share of contamination. A dataset's types of anomaly count as their mean."""

    metric: Metric
    share: float | None
    all_datasets: list[str]
    all_columns: list[str]
    by_seed: np.ndarray  # (all datasets, all columns, seeds); NaN where a cell is incomplete
    datasets: list[str]  # Those that count
    columns: list[str]

    @property
    def sign(self) -> int:
        """Times this, a higher value is a better one."""
        return -1 if self.metric.lower_is_better else 1

    @cached_property
    def values(self) -> pd.DataFrame:
        """All datasets by all columns."""
        return pd.DataFrame(self.by_seed.mean(axis=2), self.all_datasets, self.all_columns)

    @cached_property
    def completed(self) -> dict[str, int]:
        return self.values.count().to_dict()

    @property
    def apart(self) -> list[str]:
        return [column for column in self.all_columns if column not in self.columns]

    @cached_property
    def merits(self) -> pd.DataFrame:
        """What counts, turned so that higher is better."""
        return self.sign * self.values.loc[self.datasets, self.columns]

    def average_by_seed(self, column: str) -> np.ndarray:
        """NaN for a column that stands apart."""
        if column not in self.columns or not self.datasets:
            return np.full(self.by_seed.shape[2], np.nan)
        return self.by_seed[np.isin(self.all_datasets, self.datasets), self.all_columns.index(column)].mean(
            axis=0
        )

    @cached_property
    def averages(self) -> dict[str, tuple[float, float]]:
        """The mean and its spread over seeds, for each column that counts."""
        found = {name: mean_and_spread(self.average_by_seed(name)) for name in self.columns if self.datasets}
        return {name: (float(mean), float(spread)) for name, (mean, spread) in found.items()}

    @cached_property
    def means(self) -> dict[str, float]:
        return {column: mean for column, (mean, _) in self.averages.items()}

    @cached_property
    def ranks(self) -> dict[str, float]:
        """The average rank, best first. Values that print alike share a rank."""
        ranks = self.merits.round(DECIMALS).rank(axis=1, ascending=False).mean()
        return ranks.dropna().sort_values(kind="stable").to_dict()

    def place(self, column: str) -> int:
        """Columns with the same average rank share the better place."""
        return 1 + sum(rank < self.ranks[column] for rank in self.ranks.values())

    def place_by_mean(self, column: str) -> int:
        merits = {name: round(self.sign * mean, DECIMALS) for name, mean in self.means.items()}
        return 1 + sum(merit > merits[column] for merit in merits.values())

    @cached_property
    def elo(self) -> pd.DataFrame:
        """Best first. Every column meets every other equally often, so the order is that of `ranks`."""
        return elo_ratings(self.merits).loc[list(self.ranks)]

    def on(self, datasets: Collection[str]) -> "Standings":
        """The same columns, on only some of the datasets that count."""
        return replace(self, datasets=[name for name in self.datasets if name in datasets])

    def among(self, columns: Collection[str]) -> "Standings":
        """Those of these columns that have any result, on the datasets that they all have completed."""
        kept = [name for name in self.all_columns if name in columns and self.completed[name]]
        is_shared = self.values[kept].notna().all(axis=1) & bool(kept)
        return replace(self, columns=kept, datasets=self.values.index[is_shared].tolist())

    def with_numbers(self, by_seed: np.ndarray) -> "Standings":
        """Other numbers on the very same datasets. A column that lacks one of them stands apart."""
        other = replace(self, by_seed=by_seed)
        has_all = other.values.loc[self.datasets, self.columns].notna().all()
        return replace(other, columns=[name for name in self.columns if has_all[name]])


def grid_of(results: Results, source: str) -> np.ndarray:
    """A column of the results at one share, as (datasets, columns, seeds); NaN where a cell is incomplete."""
    rows = pd.Index(results.datasets).get_indexer(results.of_cells("dataset"))
    columns = pd.Index(results.columns).get_indexer(results.of_cells("column"))
    totals = np.zeros((len(results.datasets), len(results.columns), len(results.seeds)))
    counts = np.zeros(totals.shape)
    np.add.at(totals, (rows, columns), results.if_complete(source))
    np.add.at(counts, (rows, columns), 1)
    n_scenarios = counts.max(axis=1, keepdims=True)
    return np.where(counts == n_scenarios, totals / n_scenarios, np.nan)


def standings_of(results: Results, metric: Metric) -> Standings:
    """A column with few datasets stands apart, since it would narrow everyone's averages to those."""
    share, grid = results.cells[0].train_contamination, grid_of(results, metric.name)
    everything = Standings(metric, share, results.datasets, results.columns, grid, [], [])
    completed = everything.completed
    usual = np.quantile([count for count in completed.values() if count] or [0], 0.75, method="higher")
    may_lack = max(1, MOST_LACKING * usual)
    return everything.among([column for column, count in completed.items() if usual - count <= may_lack])
