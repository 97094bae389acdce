"""Finds the records in a grid of cells: below titles, the header and units, above totals and footnotes."""

import re
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.footers import Chunks, is_footnote, is_stale_total, is_total
from mcm.tables.numbers import looks_numeric
from mcm.tables.options import WORKBOOK_SUFFIXES
from mcm.tables.outlines import cell_name
from mcm.tables.subtotals import refuse_subtotals
from mcm.tables.text import as_text, name_key, row_start, shortened
from mcm.tables.units import known_symbol

_HEADER_SEARCH_ROWS = 50
_MOST_FOOTER_ROWS = 10
_MARKED_UNIT = re.compile(r"\[.*\]|\(\D.*\)|°.|[-%$€£]")
_UNITS_ROW_TEXT = re.compile(r"(?i)units?:?|einheit|text|[ymdhs]{2,4}([-/.: ][ymdhs]{2,4})+")

OpenGrid = Callable[[], Iterator[pd.DataFrame]]


def records(open_grid: OpenGrid, path: Path) -> Iterator[pd.DataFrame]:
    """Chunks of named columns. A row below the header that is left out gets a warning.

    Args:
        open_grid: Gives the file's cells in chunks, indexed by line. A long file's total needs a second pass.
        path: The file, for messages.
    """
    chunks = _below_header(open_grid(), path)
    held = next(chunks, pd.DataFrame())
    if len(held) > 1 and _holds_units(held.iloc[0], held.iloc[1:_HEADER_SEARCH_ROWS]):
        held = _without_row(held, 0, "holds units", path)

    def earlier_chunks() -> Iterator[pd.DataFrame]:
        for chunk in _below_header(open_grid(), path):
            yield chunk[chunk.index < held.index[0]]

    is_long = False
    for chunk in chunks:
        if len(chunk) > _MOST_FOOTER_ROWS:
            refuse_subtotals(held, path)
            yield held
            held, is_long = chunk, True
        else:
            held = pd.concat([held, chunk])
    earlier = earlier_chunks if is_long else None
    held = _without_footer(held, earlier, path)
    refuse_subtotals(held, path)
    if len(held) > 2 and is_stale_total(held.iloc[-1], held.iloc[:-1], earlier):
        raise InputError(
            f"The last row of {path}, {row_start(held.iloc[-1])!r}, looks like a total, but its numbers "
            "are not the columns' sums. Delete it or, if it is a record, give it a fuller name."
        )
    yield held


def _without_footer(table: pd.DataFrame, earlier_chunks: Chunks | None, path: Path) -> pd.DataFrame:
    for _ in range(_MOST_FOOTER_ROWS):
        if len(table) < 3:
            break
        last, above = table.iloc[-1], table.iloc[:-1]
        if is_footnote(last, above):
            table = _without_row(table, -1, "is a footnote", path)
        elif is_total(last, above, earlier_chunks):
            table = _without_row(table, -1, "is a total", path)
        else:
            break
    return table


def _without_row(table: pd.DataFrame, position: int, reason: str, path: Path) -> pd.DataFrame:
    warnings.warn(
        f"Left out a row of {path} that {reason}: {row_start(table.iloc[position])!r}.", stacklevel=1
    )
    return table.drop(index=table.index[position])


def _holds_units(row: pd.Series, below: pd.DataFrame) -> bool:
    """Whether the row has units above columns of numbers, and nothing that a record could hold.

    Above text, `m` and `l` are as likely to be a sex and a size.
    """
    cells = as_text(row).dropna()
    if looks_numeric(cells).any():
        return False
    n_units = n_other_words = 0
    for name, cell in cells.items():
        column = as_text(below[name]).dropna()
        is_marked = _MARKED_UNIT.fullmatch(cell)
        if not looks_numeric(column).mean() > 0.5:
            if (column == cell).any() or not (is_marked or _UNITS_ROW_TEXT.fullmatch(cell)):
                return False
        elif is_marked or any(known_symbol(part) for part in cell.split("/")):
            n_units += 1
        else:
            n_other_words += 1
    return n_units > n_other_words


def _below_header(grid: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """Find the header below any title, and name the columns after it."""
    chunks = (chunk for chunk in map(_without_blanks, grid) if len(chunk))
    first = next(chunks, None)
    if first is None:
        return
    filled = first.head(_HEADER_SEARCH_ROWS).notna().sum(axis=1).to_numpy()
    # A title fills a cell or two. A header fills all, or all but that of an unnamed index.
    fewest_names = max(filled.max() * 0.6, min(filled.max(), 2))
    at = int((filled >= fewest_names).argmax())
    header = first.iloc[at].dropna().astype("str")
    _check_header(header, first.iloc[at + 1 : at + _HEADER_SEARCH_ROWS], path)

    unnamed = first.columns[1:].difference(header.index)  # pandas and R write row numbers in the first.
    for chunk in chain([first.iloc[at + 1 :]], chunks):
        stray = chunk[unnamed].stack().dropna()
        if len(stray):
            raise _unnamed_column_error(stray, path)
        named = chunk[header.index]
        if len(header) > 1:  # Files that were joined repeat their header.
            named = named[(named != header).any(axis=1)]
        yield named.set_axis(header.tolist(), axis=1)


def _unnamed_column_error(cells: pd.Series, path: Path) -> InputError:
    """`cells` are indexed by line and column."""
    first = shortened(cells.iloc[0])
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return InputError(
            f"Cell {cell_name(*cells.index[0])} of {path} holds {first!r} in a column without a header. "
            "Delete it, name that column, or give --skip-rows if the header is lower down."
        )
    return InputError(
        f"{path} has the cell {first!r} in a column without a header. "
        "Name that column, quote cells that hold the separator, or give --sep or --skip-rows."
    )


def _without_blanks(chunk: pd.DataFrame) -> pd.DataFrame:
    stripped = chunk.apply(lambda cells: cells.str.strip())
    return stripped.where(stripped != "").dropna(how="all")


def _check_header(header: pd.Series, below: pd.DataFrame, path: Path) -> None:
    names = header.tolist()
    if len(names) == 1 and any(mark in names[0] for mark in ",;\t|"):
        raise InputError(
            f"{path} reads as a single column, {shortened(names[0])!r}. Look for an unclosed quote or a row "
            "with too few or too many cells, or give the separator with --sep."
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
