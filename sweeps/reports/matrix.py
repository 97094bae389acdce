"""Selected results, as single cells and as a grid of rows and columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.table import DECIMALS, Value
from sweeps.store.records import Cell


def summarise(values: np.ndarray, problem: str = "", warning: str = "") -> Value:
    """Mean and sample standard deviation over the seeds that have a value."""
    sound = values[~np.isnan(values)]
    mean = float(sound.mean()) if len(sound) else math.nan
    spread = float(sound.std(ddof=1)) if len(sound) > 1 else math.nan
    return Value(mean, spread, problem=problem, warning=warning)


def with_places(values: Sequence[Value], *, lowest_wins: bool = False) -> list[Value]:
    """Marks the best and the second best. An incomplete cell takes no place."""
    standing = [math.nan if value.problem else round(value.number, DECIMALS) for value in values]
    rivals = [number for number in standing if not math.isnan(number)]
    if len(rivals) < 2:
        return list(values)
    top = sorted(set(rivals), reverse=not lowest_wins)
    return [
        replace(value, place="best" if number == top[0] else "second" if [number] == top[1:2] else None)
        for value, number in zip(values, standing, strict=True)
    ]


@dataclass(frozen=True)
class Measured:
    cell: Cell
    keys: list[str]  # The chosen fit of each seed
    by_seed: dict[str, np.ndarray]  # Per metric; NaN where a seed has no sound fit
    problem: str
    warning: str

    @property
    def scene(self) -> str:
        return ", ".join(filter(None, [self.cell.dataset, self.cell.anomaly_type]))

    @property
    def row(self) -> str:
        ratio = self.cell.train_contamination
        return self.scene if ratio is None else f"{self.scene}, {100 * ratio:g}% contaminated"

    def value(self, metric: str) -> Value:
        return summarise(self.by_seed[metric], self.problem, self.warning)


@dataclass(frozen=True)
class Matrix:
    """One metric by row and column."""

    rows: list[str]
    columns: list[Any]
    values: np.ndarray  # (rows, columns, seeds)
    problems: np.ndarray  # (rows, columns) of text
    warnings: np.ndarray

    @cached_property
    def live_columns(self) -> np.ndarray:
        """Columns with at least one complete cell."""
        return (self.problems == "").any(axis=0)

    @cached_property
    def shared_rows(self) -> np.ndarray:
        """Rows that every live column has completed. Averages and tests use only these."""
        return (self.problems[:, self.live_columns] == "").all(axis=1) & self.live_columns.any()

    def shared_means(self) -> pd.DataFrame:
        means = pd.DataFrame(self.values.mean(axis=2), self.rows, self.columns)
        return means.loc[self.shared_rows, self.live_columns]

    def row_values(self, row: int) -> list[Value]:
        return with_places(list(map(summarise, self.values[row], self.problems[row], self.warnings[row])))

    def average(self, column: int) -> Value:
        if not (self.live_columns[column] and self.shared_rows.any()):
            return Value(math.nan)
        return summarise(self.values[self.shared_rows, column].mean(axis=0))

    def averages(self) -> list[Value]:
        return with_places([self.average(column) for column in range(len(self.columns))])


def matrix_of(
    placed: Iterable[tuple[str, Any, Measured]], metric: str, row_order: Callable[[Measured], int]
) -> Matrix:
    """`placed` gives each result its row and its column."""
    placed = list(placed)
    in_order = sorted(placed, key=lambda entry: row_order(entry[2]))
    rows = {name: at for at, name in enumerate(dict.fromkeys(row for row, _, _ in in_order))}
    columns = {name: at for at, name in enumerate(dict.fromkeys(column for _, column, _ in placed))}
    values = np.full((len(rows), len(columns), len(placed[0][2].by_seed[metric]) if placed else 0), np.nan)
    problems = np.full(values.shape[:2], "not planned", dtype=object)
    warnings = np.full(values.shape[:2], "", dtype=object)
    for row, column, item in placed:
        at = rows[row], columns[column]
        values[at], problems[at], warnings[at] = item.by_seed[metric], item.problem, item.warning
    return Matrix(list(rows), list(columns), values, problems, warnings)
