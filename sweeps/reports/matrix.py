"""Selected results, as single cells and as a grid of rows and columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.joined_study import scene_of
from sweeps.reports.metrics import sign_of
from sweeps.reports.table import DECIMALS, CellName, Value, percent
from sweeps.store.records import Cell, Metric

_NOT_PLANNED = "not planned"


def summarise(values: np.ndarray, problem: str = "", warning: str = "") -> Value:
    """Mean and sample standard deviation over the seeds that have a value."""
    if len(values) == 1:  # A leaderboard has tens of thousands of these.
        return Value(float(values[0]), problem=problem, warning=warning)
    sound = values[~np.isnan(values)]
    mean = float(sound.mean()) if len(sound) else math.nan
    spread = float(sound.std(ddof=1)) if len(sound) > 1 else math.nan
    return Value(mean, spread, problem=problem, warning=warning)


def with_places(values: Sequence[Value]) -> list[Value]:
    """Marks the best and the second best. An incomplete cell takes no place."""
    merits = {}
    for at, value in enumerate(values):
        if not value.problem and not math.isnan(value.number):
            merits[at] = round(-value.number if value.lower_is_better else value.number, DECIMALS)
    placed = list(values)
    if len(merits) < 2:
        return placed
    best_first = sorted(set(merits.values()), reverse=True)
    for at, merit in merits.items():
        if merit == best_first[0]:
            placed[at] = replace(values[at], place="best")
        elif merit == best_first[1]:
            placed[at] = replace(values[at], place="second")
    return placed


def with_share(name: str, share: float | None) -> str:
    return name if share is None else f"{name}, {percent(share)} contaminated"


@dataclass(frozen=True)
class Measured:
    """A cell after selection."""

    study: str
    cell: Cell
    keys: list[str]  # The chosen fit of each seed
    by_seed: dict[str, np.ndarray]  # Per metric; NaN where a seed has no sound fit
    problem: str
    warning: str

    @cached_property
    def means(self) -> dict[str, float]:
        """Per metric; NaN unless every seed has a value."""
        return {name: math.fsum(values.tolist()) / len(values) for name, values in self.by_seed.items()}

    @cached_property
    def scene(self) -> str:
        return scene_of(self.cell)

    @cached_property
    def row(self) -> str:
        return with_share(self.scene, self.cell.train_contamination)

    @property
    def name(self) -> CellName:
        return self.study, self.row, self.cell.column

    def problem_in(self, metric: Metric) -> str:
        if not self.problem and math.isnan(self.means[metric.name]):
            return f"no {metric.label}"
        return self.problem

    def value(self, metric: Metric) -> Value:
        value = summarise(self.by_seed[metric.name], self.problem_in(metric), self.warning)
        return replace(value, lower_is_better=metric.lower_is_better, cell=self.name)


@dataclass(frozen=True)
class Matrix:
    """One metric by row and column."""

    metric: Metric
    rows: list[str]
    columns: list[Any]
    items: np.ndarray  # (rows, columns) of Measured, or None where no cell was planned
    values: np.ndarray  # (rows, columns, seeds)
    complete: np.ndarray  # (rows, columns)

    @cached_property
    def live_columns(self) -> np.ndarray:
        """Columns with at least one complete cell."""
        return np.asarray(self.complete.any(axis=0))

    @cached_property
    def shared_rows(self) -> np.ndarray:
        """Rows that every live column has completed. Averages and ranks use only these."""
        return np.asarray(self.complete[:, self.live_columns].all(axis=1) & self.live_columns.any())

    def by_share(self) -> dict[float | None, "Matrix"]:
        """The rows of each share of contamination, lowest first. Nothing is averaged across them."""
        shares = [next(item for item in row if item).cell.train_contamination for row in self.items]
        parts = {}
        for share in sorted(set(shares), key=lambda share: share or 0):
            kept = [at for at, own in enumerate(shares) if own == share]
            rows = [self.rows[at] for at in kept]
            parts[share] = Matrix(
                self.metric, rows, self.columns, self.items[kept], self.values[kept], self.complete[kept]
            )
        return parts

    def shared_means(self) -> pd.DataFrame:
        means = pd.DataFrame(self.values.mean(axis=2), self.rows, self.columns)
        return means.loc[self.shared_rows, self.live_columns]

    def shared_merits(self) -> pd.DataFrame:
        """As `shared_means`, but higher is always better."""
        return sign_of(self.metric) * self.shared_means()

    def row_values(self, row: int) -> list[Value]:
        not_planned = Value(math.nan, problem=_NOT_PLANNED)
        return with_places([item.value(self.metric) if item else not_planned for item in self.items[row]])

    def average(self, column: int) -> Value:
        if not (self.live_columns[column] and self.shared_rows.any()):
            return Value(math.nan)
        value = summarise(self.values[self.shared_rows, column].mean(axis=0))
        return replace(value, lower_is_better=self.metric.lower_is_better)

    def averages(self) -> list[Value]:
        return with_places([self.average(column) for column in range(len(self.columns))])


def positions_of(names: Iterable[Any]) -> dict[Any, int]:
    return {name: at for at, name in enumerate(dict.fromkeys(names))}


def matrix_of(
    placed: Iterable[tuple[str, Any, Measured]], metric: Metric, row_order: Callable[[Measured], int]
) -> Matrix:
    """`placed` gives each result its row and its column."""
    placed = list(placed)
    rows = positions_of(row for row, _, _ in sorted(placed, key=lambda entry: row_order(entry[2])))
    columns = positions_of(column for _, column, _ in placed)
    n_seeds = max((len(item.by_seed[metric.name]) for _, _, item in placed), default=0)
    items = np.full((len(rows), len(columns)), None, dtype=object)
    values = np.full((len(rows), len(columns), n_seeds), np.nan)
    complete = np.zeros(items.shape, dtype=bool)
    for row, column, item in placed:
        at = rows[row], columns[column]
        items[at] = item
        values[at] = item.by_seed[metric.name]
        complete[at] = not item.problem_in(metric)
    return Matrix(metric, list(rows), list(columns), items, values, complete)
