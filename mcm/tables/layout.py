"""Finds the records in a grid of cells: below titles, the header and units, above totals and footnotes."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.numbers import KNOWN_UNITS, looks_numeric, to_numbers
from mcm.tables.text import name_key

_HEADER_SEARCH_ROWS = 50
_MOST_FOOTER_ROWS = 10
_TOTAL = r"(grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt(summe)?|average|mean"
_SUMMARY = re.compile(rf"\b({_TOTAL})\b|[合总總][计計]")
_FOOTNOTE = re.compile(r"\w: |(\S+ ){3}|^[*#]|^\W+$")


def records(grid: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """Chunks of named columns. A row below the header that is left out gets a warning."""
    chunks = _below_header(grid, path)
    held = next(chunks, None)
    if held is None:
        return
    if len(held) and _holds_units(held.iloc[0]):
        held = _without_row(held, 0, "holds units", path)
    for chunk in chunks:
        if len(chunk) > _MOST_FOOTER_ROWS:
            yield held
            held = chunk
        else:
            held = pd.concat([held, chunk])
    for _ in range(_MOST_FOOTER_ROWS):
        if len(held) < 3 or not (reason := _footer_reason(held.iloc[:-1], held.iloc[-1])):
            break
        held = _without_row(held, -1, reason, path)
    yield held


def refuse_doubtful_total(table: pd.DataFrame, path: Path) -> None:
    """A last row named Total whose numbers do not add up may be a stale total, or the oil company."""
    for _, cells in table.items():
        last = cells.iloc[-1]
        if (
            isinstance(last, str)
            and re.fullmatch(f"({_TOTAL}):?", name_key(last))
            and (cells == last).sum() == 1
        ):
            raise InputError(
                f"The last row of {path} is marked {last!r}, but its numbers are not the columns' sums. "
                "Delete that row if it is no record, or else move it up."
            )


def _without_row(table: pd.DataFrame, position: int, reason: str, path: Path) -> pd.DataFrame:
    start = ", ".join(table.iloc[position].dropna().head(3))
    warnings.warn(f"Left out a row of {path} that {reason}: {start!r}.", stacklevel=1)
    return table.drop(index=table.index[position])


def _holds_units(row: pd.Series) -> bool:
    cells = row.dropna().astype("str")
    is_unit = cells.str.fullmatch(r"\[.*\]|\(\D.*\)|°.|[-%$€£]") | cells.isin(KNOWN_UNITS)
    return bool(is_unit.mean() > 0.5 and not looks_numeric(cells).any())


def _footer_reason(above: pd.DataFrame, row: pd.Series) -> str | None:
    cells = row.dropna().astype("str")
    is_number = looks_numeric(cells)
    words = [cell for name, cell in cells[~is_number].items() if not (above[name] == cell).any()]
    if len(cells) == 1 and len(row) > 2 and words and _FOOTNOTE.search(words[0]):
        return "is a footnote"
    is_marked = any(_SUMMARY.search(name_key(word)) for word in words)
    has_new_blank = bool((row.isna() & above.notna().all()).any())
    if not is_number.any():
        return None
    # A total may follow a row of means, or the reverse.
    is_summary = above.tail(2).map(lambda cell: bool(_SUMMARY.search(name_key(cell)))).any(axis=1)
    above = above.drop(index=is_summary.index[is_summary & is_marked])
    sums, means = np.array([_summarises(cell, above[name]) for name, cell in cells[is_number].items()]).T
    if is_marked:
        is_total = has_new_blank or sums.any() or means.all()
    else:
        is_total = len(above) >= 5 and sums.sum() >= max(2 - has_new_blank, len(sums) / 2)
    return "is a total" if is_total else None


def _summarises(cell: str, column: pd.Series) -> tuple[bool, bool]:
    """Whether the cell is the column's sum, and whether it is its mean, under either decimal mark."""
    is_sum = is_mean = False
    for mark in ".," if column.str.contains(",", regex=False).any() else ".":
        value, numbers = to_numbers(pd.Series([cell]), mark).item(), to_numbers(column, mark)
        # Under a column of zeros, or of zeros and a one, any record would pass for the sum.
        is_sum |= bool(
            (numbers.abs() > 0).sum() > 1 and value and np.isclose(value, numbers.sum(), rtol=1e-3)
        )
        is_mean |= bool(np.isclose(value, numbers.mean(), rtol=1e-2))
    return is_sum, is_mean


def _below_header(grid: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """Find the header below any title, and name the columns after it."""
    chunks = (chunk for chunk in map(_without_blanks, grid) if len(chunk))
    first = next(chunks, None)
    if first is None:
        return
    filled = first.head(_HEADER_SEARCH_ROWS).notna().sum(axis=1).to_numpy()
    # A title fills a cell or two. A header fills all, or all but that of an unnamed index.
    at = int((filled >= max(filled.max() * 0.6, min(filled.max(), 2))).argmax())
    header = first.iloc[at].dropna().astype("str")
    _check_header(header, first.iloc[at + 1 : at + _HEADER_SEARCH_ROWS], path)

    unnamed = first.columns[1:].difference(header.index)  # pandas and R write row numbers in the first.
    for chunk in chain([first.iloc[at + 1 :]], chunks):
        stray = chunk[unnamed].stack().dropna()
        if len(stray):
            raise InputError(
                f"{path} has the cell {stray.iloc[0]!r} in a column without a header. Name that column, "
                "quote cells that hold the separator, or give --sep or --skip-rows."
            )
        named = chunk[header.index]
        # Files that were joined repeat their header.
        yield named[(named != header).any(axis=1) | (len(header) == 1)].set_axis(header.tolist(), axis=1)


def _without_blanks(chunk: pd.DataFrame) -> pd.DataFrame:
    stripped = chunk.astype("str").apply(lambda cells: cells.str.strip())
    return stripped.where(stripped != "").dropna(how="all")


def _check_header(header: pd.Series, below: pd.DataFrame, path: Path) -> None:
    names = header.tolist()
    if len(names) == 1 and any(mark in names[0] for mark in ",;\t|"):
        raise InputError(
            f"{path} reads as a single column, {names[0]!r}. Look for an unclosed quote or a row with too "
            "few or too many cells, or give the separator with --sep."
        )
    is_number = looks_numeric(header)
    if is_number.mean() > 0.5 and not _are_labels(header[is_number], below):
        raise InputError(
            f"The first row of {path} holds numbers ({', '.join(names[:3])}), not column names. "
            "Add a header row, or give --sep if the columns were split wrongly."
        )
    repeated = pd.Index([name_key(name) for name in names]).duplicated()
    if repeated.any():
        raise InputError(
            f"{path} has two columns named {names[repeated.argmax()]!r}. "
            "Rename one, or give --skip-rows if that row is not the header."
        )


def _are_labels(names: pd.Series, below: pd.DataFrame) -> bool:
    """Whole numbers name columns if they count, are years, or stand above nothing but fractions."""
    if not (names.str.fullmatch(r"\d{1,18}").all() and names.is_unique):
        return False
    numbers = names.astype(int)
    steps = set(np.diff(numbers))
    counts = steps <= {1} or (len(steps) == 1 and len(numbers) > 2)
    fractions = all(below[at].dropna().str.contains(r"[.,]\d*[1-9]").mean() > 0.8 for at in names.index)
    return bool(counts or numbers.between(1900, 2100).all() or fractions)
