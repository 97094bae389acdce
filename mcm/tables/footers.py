"""Tells the totals and footnotes below a table from its last records. In doubt, a row is a record."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mcm.tables.numbers import decimal_mark, looks_numeric, to_numbers, unit_of
from mcm.tables.text import name_key, sample

MEAN_WORDS = r"average|avg|mean|mittelwert|durchschnitt"
_SUM_WORDS = r"(?:grand |sub-?)?totals?|totale|totaal|sum|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?"
_SUMMARY_WORDS = f"{_SUM_WORDS}|{MEAN_WORDS}"
SUMMARY_PATTERN = rf"\b(?:{_SUMMARY_WORDS})\b|[合总總小][计計]"
_SUMMARY = re.compile(SUMMARY_PATTERN)
_PLAIN_NOTE = re.compile(
    r"(?i)(sources?|notes?|quelle|stand) ?:|[*©†]|# |\W+$|\(?\d+ (rows?|records?)\b"
    r"|(report )?(generated|exported|printed|created|downloaded|updated) (on|by|at|from|\d)"
)
_PROSE = r"\w: |(?:\S+ ){5}|(?:\S+ ){3}.*\.$"
_FEWEST_ROWS_ABOVE_AN_UNMARKED_TOTAL = 5

Chunks = Callable[[], Iterable[pd.DataFrame]]
# What a number is to the column above it. A total may hold a count or an overall rate, which prove nothing.
Role = Literal["sum", "mean", "possible", "unrelated"]


def is_footnote(row: pd.Series, above: pd.DataFrame) -> bool:
    """Whether the row is a lone remark, which is unlike the cells above it."""
    cells = row.dropna()
    if len(cells) != 1 or len(row) <= 2:
        return False
    text, column = cells.iloc[0], above[cells.index[0]].dropna()
    if looks_numeric(cells).any() or (column == text).any():
        return False
    records = above.dropna(thresh=2)[column.name].dropna()  # Without other notes
    if _PLAIN_NOTE.match(text):
        return not any(_PLAIN_NOTE.match(cell) for cell in records)
    is_below_numbers = records.str.match(r"\W?\d").mean() > 0.9
    if is_below_numbers and len(text.split()) > 3:
        return True
    return bool(re.search(_PROSE, text)) and not records.str.contains(_PROSE).any()


def summary_label(row: pd.Series, above: pd.DataFrame) -> str | None:
    """The cell that calls the row a total or a mean, if any does and no record above has that cell."""
    for name, cell in row.dropna().items():
        if _SUMMARY.search(name_key(cell)) and not (above[name] == cell).any():
            return cell
    return None


def is_stale_total(row: pd.Series, above: pd.DataFrame, earlier_chunks: Chunks | None) -> bool:
    """Whether it says Total and nothing else, as few records do, and has a number of a sum's size."""
    label = summary_label(row, above)
    if label is None or not re.fullmatch(rf"({_SUMMARY_WORDS})[ :\d]*", name_key(label)):
        return False
    numbers = _with_earlier_rows(_numbers_in(row, above), earlier_chunks)
    return any(
        abs(number.value) > max(abs(number.column.sum()) / 2, np.abs(number.column).max())
        for number in numbers
    )


def is_total(row: pd.Series, above: pd.DataFrame, earlier_chunks: Chunks | None) -> bool:
    """Whether the row's numbers are the sums, or the means, of their columns.

    Args:
        row: The last row.
        above: The rows before it, or in a long file the last of them.
        earlier_chunks: Reads the other rows of a long file again.
    """
    label = summary_label(row, above)
    if label is None:
        return _is_unmarked_total(row, above, earlier_chunks)
    is_called_mean = re.search(rf"\b({MEAN_WORDS})\b", name_key(label))
    # The rows just above may be another summary, such as means above a total, or records with such names.
    is_named_so = above.tail(2).map(lambda cell: bool(_SUMMARY.search(name_key(cell)))).any(axis=1)
    for records in (above, above.drop(index=is_named_so.index[is_named_so])):
        roles = _roles(_with_earlier_rows(_numbers_in(row, records), earlier_chunks))
        if "sum" in roles or (is_called_mean and "mean" in roles):
            return True
    return False


def _is_unmarked_total(row: pd.Series, above: pd.DataFrame, earlier_chunks: Chunks | None) -> bool:
    if len(above) < _FEWEST_ROWS_ABOVE_AN_UNMARKED_TOTAL:
        return False
    # Reading a long file again is worth it only for a row that looks like a total.
    if earlier_chunks is not None and not any(number.is_far_out for number in _numbers_in(row, above)):
        return False
    roles = _roles(_with_earlier_rows(_numbers_in(row, above), earlier_chunks))
    has_new_blank = (row.isna() & above.notna().all()).any()
    fewest_sums = 1 if has_new_blank else 2
    return roles.count("sum") >= max(fewest_sums, len(roles) / 2)


@dataclass
class _Number:
    """A cell of the last row, and the numbers above it."""

    cell: str
    name: str
    decimal: str
    unit: str | None
    value: float
    column: np.ndarray

    @property
    def is_far_out(self) -> bool:
        return abs(self.value) > 2 * np.abs(self.column).max()

    @property
    def last_place(self) -> float:
        """What the cell's last digit is worth, such as 0.01 in 7.25."""
        mantissa = re.split(r"(?<=\d)[eE][-+]?\d", self.cell)[0]
        n_digits = len(re.sub(r"\D", "", mantissa).lstrip("0"))
        if not self.value:
            return 0.0
        return 10 ** (np.floor(np.log10(abs(self.value))) + 1 - n_digits)

    @property
    def role(self) -> Role:
        size, n_rows = abs(self.value), len(self.column)
        rounding = max(min(self.last_place / 2, size / 100), 1e-9 * size)
        rounding_of_terms = min(np.sqrt(n_rows) * self.last_place, size / 1_000)
        if abs(self.value - self.column.sum()) <= max(rounding, rounding_of_terms):
            # Under a column of zeros, or of zeros and a one, any record would pass for the sum.
            return "sum" if self.value and np.count_nonzero(self.column) > 1 else "possible"
        if abs(self.value - self.column.mean()) <= rounding:
            return "mean"
        is_rate = self.value % 1 != 0 and self.column.min() <= self.value <= self.column.max()
        return "possible" if is_rate or self.value == n_rows else "unrelated"


def _numbers_in(row: pd.Series, above: pd.DataFrame) -> Iterator[_Number]:
    for name, cell in row.dropna().items():
        if not re.search(r"\d", cell):
            continue
        text = pd.concat([above[name], pd.Series([cell], dtype="str")])
        unit = unit_of(sample(text))
        decimal = _likely_decimal_mark(text)
        numbers = to_numbers(text, decimal, unit).to_numpy()
        column = numbers[:-1][~np.isnan(numbers[:-1])]
        if len(column) and not np.isnan(numbers[-1]):
            yield _Number(cell, str(name), decimal, unit, numbers[-1], column)


def as_numbers(text: pd.Series) -> np.ndarray:
    """A column's numbers as they are most likely meant, and NaN for its other cells."""
    return to_numbers(text, _likely_decimal_mark(text), unit_of(sample(text))).to_numpy()


def _likely_decimal_mark(text: pd.Series) -> str:
    """Beside 987, the mark in 1.234 most likely sets off thousands. If not, the row is merely kept."""
    has_points_only = not text.str.contains(",", regex=False).any()
    usual = "," if has_points_only and text.str.fullmatch(r"\d{3}").any() else "."
    return decimal_mark([text], usual) or usual


def _with_earlier_rows(numbers: Iterable[_Number], earlier_chunks: Chunks | None) -> Iterable[_Number]:
    if earlier_chunks is None:
        return numbers
    numbers = list(numbers)
    for chunk in earlier_chunks():
        for number in numbers:
            earlier = to_numbers(chunk[number.name], number.decimal, number.unit).dropna()
            number.column = np.concatenate([earlier, number.column])
    return numbers


def _roles(numbers: Iterable[_Number]) -> list[Role]:
    """Empty if any of the numbers has nothing to do with its column."""
    roles: list[Role] = []
    for number in numbers:
        if number.role == "unrelated":
            return []
        roles.append(number.role)
    return roles
