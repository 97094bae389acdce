"""The largest tables and cells that are read."""

from pathlib import Path

import pandas as pd

from mcm.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELL_CHARACTERS = 131_072


def refuse_too_many_columns(n_columns: int, subject: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{subject} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Drop columns, or reduce "
            "them with PCA. If each column is a record, swap rows and columns."
        )


def refuse_oversized_cells(table: pd.DataFrame, path: Path) -> None:
    """The table's index numbers its rows."""
    for name, cells in table.items():
        if not isinstance(cells.dtype, pd.StringDtype):
            continue
        lengths = cells.str.len()
        if lengths.max() > MAX_CELL_CHARACTERS:
            row = (lengths > MAX_CELL_CHARACTERS).idxmax()
            raise InputError(
                f"Row {row} of {path} has a cell of {lengths[row]:,.0f} characters in column {name!r}, and "
                f"the limit is {MAX_CELL_CHARACTERS:,}. Look for an unclosed quote there, shorten the cell, "
                "or fit with that column in --ignore."
            )
