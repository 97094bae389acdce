"""Reads one sheet of a workbook as a grid of text."""

import struct
import warnings
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mcm.errors import InputError, unknown_name
from mcm.tables.outlines import Place, ods_outlines, stray_cell_error, xls_outlines, xlsx_outline
from mcm.tables.text import cell_text, name_key

_UNREADABLE = (
    CalamineError,
    BadZipFile,
    ExpatError,
    ParseError,
    LookupError,
    ValueError,
    OSError,
    struct.error,
)
_OUTLINES = {".ods": ods_outlines, ".xls": xls_outlines}  # Opening one of these loads all its sheets.
_MOST_EMPTY_ROWS = 100  # Around a lone cell that still belongs to the table


def read_sheet(path: Path, name: str | None) -> pd.DataFrame:
    """The sheet of that name, or else the first visible one with a table.

    Empty rows and columns are left out. The others keep their numbers, which count from 0.
    """
    suffix = path.suffix.lower()
    try:
        outlines = _OUTLINES[suffix](path) if suffix in _OUTLINES else {}
        for sheet_name, outline in outlines.items():
            outline.refuse_if_vast(sheet_name, path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _first_sheet(workbook, path) if name is None else _named_sheet(workbook, name, path)
        grid = _grid(sheet)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{path} is not a readable workbook. Save it again as .xlsx or .csv.") from error
    _refuse_lone_cells(grid, sheet.name, path)
    return _with_merged_cells(
        grid, outlines[sheet.name].merged if suffix == ".ods" else sheet.merged_cell_ranges or []
    )


def _loaded(workbook: CalamineWorkbook, name: str, path: Path) -> CalamineSheet:
    if path.suffix.lower() not in _OUTLINES:
        xlsx_outline(path, name).refuse_if_vast(name, path)
    return workbook.get_sheet_by_name(name)


def _worksheet_names(workbook: CalamineWorkbook, *, only_visible: bool) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if only_visible:
        sheets = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return [sheet.name for sheet in sheets]


def _named_sheet(workbook: CalamineWorkbook, wanted: str, path: Path) -> CalamineSheet:
    by_key = {name_key(name): name for name in _worksheet_names(workbook, only_visible=False)}
    if name_key(wanted) not in by_key:
        raise unknown_name("sheet", wanted, by_key.values())
    return _loaded(workbook, by_key[name_key(wanted)], path)


def _first_sheet(workbook: CalamineWorkbook, path: Path) -> CalamineSheet:
    names = _worksheet_names(workbook, only_visible=True)
    if not names:
        raise InputError(f"{path} has no visible sheet of cells. Name a hidden one with --sheet.")
    for name in names:
        sheet = _loaded(workbook, name, path)
        if sheet.width > 1 and sheet.height > 1:
            break
    else:
        sheet = _loaded(workbook, names[0], path)
    if len(names) > 1:
        others = ", ".join(repr(name) for name in names if name != sheet.name)
        warnings.warn(
            f"Read the sheet {sheet.name!r} of {path}. --sheet chooses another: {others}.", stacklevel=1
        )
    return sheet


def _grid(sheet: CalamineSheet) -> pd.DataFrame:
    if sheet.start is None:
        return pd.DataFrame({0: []}, dtype="str")
    # One by one, as most may be empty. They begin at the sheet's first row, but at its first filled column.
    rows = {at: row for at, row in enumerate(sheet.iter_rows()) if row.count("") < len(row)}
    columns = {}
    for at, cells in enumerate(zip(*rows.values(), strict=True), sheet.start[1]):
        if cells.count("") < len(cells):
            columns[at] = [cell_text(cell) for cell in cells]
    # The first column is always there, as it alone may go without a header.
    return pd.DataFrame({0: ""} | columns, index=list(rows), dtype="str")


def _refuse_lone_cells(grid: pd.DataFrame, sheet: str, path: Path) -> None:
    """Far below the table, a slip of the hand would otherwise be a record."""
    is_far = np.diff(grid.index, append=np.inf) > _MOST_EMPTY_ROWS  # From the next row
    for row, cells in grid.iloc[1:][is_far[:-1] & is_far[1:]].iterrows():
        filled = cells.index[cells.str.strip() != ""]
        if len(filled) == 1:
            raise stray_cell_error((row, filled[0]), sheet, path)


def _with_merged_cells(grid: pd.DataFrame, merged: Iterable[tuple[Place, Place]]) -> pd.DataFrame:
    """A cell that is merged down its column counts for each of those rows.

    One that is merged across stays in its first column, or a title would pass for the header. A row with
    nothing of its own is only the lower half of a tall row, and is not in the grid.
    """
    filled: dict[int, np.ndarray] = {}
    for (top, column), (bottom, _) in merged:
        if top in grid.index and column in grid:
            if column not in filled:
                filled[column] = grid[column].to_numpy(dtype=object, copy=True)
            first, end = grid.index.searchsorted([top, bottom + 1])
            filled[column][first:end] = filled[column][first]
    for column, cells in filled.items():
        grid[column] = pd.array(cells, dtype="str")
    return grid
