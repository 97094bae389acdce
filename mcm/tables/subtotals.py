"""Finds subtotals among a table's records. They would count as the oddest rows, or stretch their columns."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.footers import MEAN_WORDS, SUMMARY_PATTERN, as_numbers
from mcm.tables.text import row_start

_JUDGED_MARKS = 20
_ROWS_JUDGED_FOR_BLANKS = 2_000
_NUMBER = r"\W{0,3}\d[^-/:]*"  # Roughly, and no date
_ROUNDING = 1e-3


class _Marks(NamedTuple):
    """Rows that may be subtotals."""

    is_marked: np.ndarray  # For the table's first rows
    fewest_matches: int
    are_means: bool = False


def refuse_subtotals(table: pd.DataFrame, path: Path) -> None:
    """Some rows are marked alike, by a word such as Total or by a blank, and most of them add up others.

    Records that are named so, such as a total loss, do not add up.
    """
    if table.empty:
        return
    is_numeric = _matches(table.head(50), f"^{_NUMBER}$").sum(axis=0) > table.head(50).count().to_numpy() / 2
    all_marks = [marks for marks in _marks(table, is_numeric) if marks.is_marked.any()]
    if not (all_marks and is_numeric.any()):
        return
    judged = table.iloc[: max(len(marks.is_marked) for marks in all_marks), is_numeric]
    numbers = np.column_stack([as_numbers(cells) for _, cells in judged.items()])
    for marks in all_marks:
        n_rows, marked = len(marks.is_marked), np.flatnonzero(marks.is_marked).tolist()
        above = {at: numbers[earlier + 1 : at][::-1] for earlier, at in pairwise([-1, *marked])}
        below = {at: numbers[at + 1 : later] for at, later in pairwise([*marked, n_rows])}
        for runs in (above, below):
            if (at := _first_subtotal(runs, numbers[:n_rows], marks)) is not None:
                raise InputError(
                    f"{path} has subtotals among its records, such as the row {row_start(table.iloc[at])!r}. "
                    "Delete those rows or, if they are records, fill their blanks and name them otherwise."
                )


def _matches(table: pd.DataFrame, pattern: str) -> np.ndarray:
    """(rows, columns), in one search however wide the table is."""
    cells = pd.concat([cells for _, cells in table.items()], ignore_index=True)
    return cells.str.contains(pattern).to_numpy().reshape(table.shape[::-1]).T


def _marks(table: pd.DataFrame, is_numeric: np.ndarray) -> Iterator[_Marks]:
    labels = table.iloc[:, [0, *np.flatnonzero(~is_numeric[1:]) + 1]]  # The first column may hold years.
    is_named = np.asarray(_matches(labels, f"(?i){SUMMARY_PATTERN}").any(axis=1))
    is_called_mean = is_named.copy()
    is_called_mean[is_named] = _matches(labels[is_named], rf"(?i)\b(?:{MEAN_WORDS})\b").any(axis=1)
    yield _Marks(_up_to_enough(is_named & ~is_called_mean), fewest_matches=1)
    yield _Marks(_up_to_enough(is_called_mean), fewest_matches=2, are_means=True)
    for is_blank in table.iloc[:_ROWS_JUDGED_FOR_BLANKS, ~is_numeric].isna().to_numpy().T:
        if is_blank.mean() <= 1 / 3:
            yield _Marks(_up_to_enough(is_blank), fewest_matches=2)


def _up_to_enough(is_marked: np.ndarray) -> np.ndarray:
    return is_marked[is_marked.cumsum() <= _JUDGED_MARKS]


def _first_subtotal(runs: dict[int, np.ndarray], numbers: np.ndarray, marks: _Marks) -> int | None:
    """`runs` has, for each marked row, the records from there to the next such row, nearest first."""
    largest = np.nan_to_num(np.abs(numbers[~marks.is_marked])).max(axis=0, initial=0)
    runs = {at: run for at, run in runs.items() if len(run) > 1}
    if not runs:
        return None
    adds_up = np.array([_adds_up(numbers[at], run, largest, marks.are_means) for at, run in runs.items()])
    adds_up &= adds_up.mean(axis=0) > 0.5  # (marked rows, columns)
    if adds_up.sum() < marks.fewest_matches:
        return None
    first = list(runs)[adds_up.any(axis=1).argmax()]
    # One row alone may have one sum by chance.
    if len(runs) == 1 and adds_up.sum() <= np.count_nonzero(~np.isnan(numbers[first])) / 2:
        return None
    return first


def _adds_up(row: np.ndarray, run: np.ndarray, largest: np.ndarray, is_mean: bool) -> np.ndarray:
    """For each column, whether the row has the sum, or the mean, of the run's numbers."""
    terms = np.nan_to_num(run)
    if is_mean:
        means = terms.sum(axis=0) / np.maximum(np.count_nonzero(~np.isnan(run), axis=0), 1)
        return np.abs(row - means) < 0.02 * terms.std(axis=0)
    is_sum = np.isclose(terms.cumsum(axis=0), row, rtol=_ROUNDING, atol=0) & ((terms != 0).cumsum(axis=0) > 1)
    # Where a group begins is not known. Among many places one fits by chance, so the sum must be large too.
    return (row != 0) & (is_sum[-1] | (is_sum.any(axis=0) & (np.abs(row) > 1.5 * largest)))
