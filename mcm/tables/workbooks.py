"""Reads one sheet of a workbook as a grid of text."""

import datetime
import re
import warnings
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mcm.errors import InputError, unknown_name
from mcm.tables.text import name_key

_ODS_MERGE = re.compile(rb'number-rows-spanned="(?!1")')


def read_sheet(path: Path, name: str | None) -> pd.DataFrame:
    """The sheet of that name, or else the first visible one with a table. Its first row has the index 0."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _first_sheet(workbook, path) if name is None else _named_sheet(workbook, name)
        rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
        if path.suffix.lower() == ".ods":
            _warn_of_unread_merges(path)
    except InputError:
        raise
    except (CalamineError, BadZipFile, ValueError, OSError) as error:
        raise InputError(f"{path} is not a readable workbook. Save it again as .xlsx or .csv.") from error
    _fill_merged_cells(rows, sheet)
    return pd.DataFrame(rows, dtype="str")


def _worksheet_names(workbook: CalamineWorkbook, *, only_visible: bool) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if only_visible:
        sheets = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return [sheet.name for sheet in sheets]


def _named_sheet(workbook: CalamineWorkbook, wanted: str) -> CalamineSheet:
    by_key = {name_key(name): name for name in _worksheet_names(workbook, only_visible=False)}
    if name_key(wanted) not in by_key:
        raise unknown_name("sheet", wanted, by_key.values())
    return workbook.get_sheet_by_name(by_key[name_key(wanted)])


def _first_sheet(workbook: CalamineWorkbook, path: Path) -> CalamineSheet:
    names = _worksheet_names(workbook, only_visible=True)
    if not names:
        raise InputError(f"{path} has no visible sheet of cells. Name a hidden one with --sheet.")
    for name in names:
        sheet = workbook.get_sheet_by_name(name)
        if sheet.width > 1 and sheet.height > 1:
            break
    else:
        sheet = workbook.get_sheet_by_name(names[0])
    if len(names) > 1:
        others = ", ".join(repr(name) for name in names if name != sheet.name)
        warnings.warn(
            f"Read the sheet {sheet.name!r} of {path}. --sheet chooses another: {others}.", stacklevel=1
        )
    return sheet


def _cell_text(cell: object) -> str:
    if isinstance(cell, datetime.date):
        return str(pd.Timestamp(cell))
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell)):
        return f"{cell}0"  # 5.125 could be taken for thousands, and 5.1250 cannot.
    return str(cell)


def _fill_merged_cells(rows: list[list[str]], sheet: CalamineSheet) -> None:
    """A cell that is merged down its column counts for each of those rows.

    One that is merged across stays in its first column, or a title would pass for the header.
    """
    # A row with nothing of its own is only the lower half of a tall row, and no record.
    is_record = [any(row) for row in rows]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in range(top + 1, min(bottom + 1, len(rows))):
            if is_record[row] and column < len(rows[row]):
                rows[row][column] = rows[top][column]


def _warn_of_unread_merges(path: Path) -> None:
    """The reader does not report the merged cells of this format."""
    with ZipFile(path) as archive:
        has_merges = _ODS_MERGE.search(archive.read("content.xml"))
    if has_merges:
        warnings.warn(
            f"{path} has cells that are merged down a column. In .ods they count only for their first row, "
            "and the others are blank. Save the file as .xlsx, where they count for every row.",
            stacklevel=1,
        )
