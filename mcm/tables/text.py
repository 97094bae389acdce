"""Cells and names as text: what counts as blank, and which spellings are the same."""

import datetime
import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from mcm.errors import InputError

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "?", "-")
_BLANKS_TO_PROGRAMS = ("na", "n/a", "#n/a", "nan", "null", "<na>")
_SPREADSHEET_ERROR = r"(?i)#([a-z]+(/0)?[!?]|NV)"  # #DIV/0!, #NAME?, #WERT!
# Full-width forms, no-break spaces and the typographic minus. NFKC would also turn 10² into 102.
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u00a0\u202f\u2009\u2212\u2019", "   -'"
)
_SAMPLE_CELLS = 5_000
_LONGEST_SHOWN_CELL = 80


def name_key(name: object) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def category_key(category: object) -> str:
    """`name_key`, without a closing period. A code is the same as 7, 7.0 and, before a spreadsheet, 007."""
    key = name_key(category)
    code = re.fullmatch(r"(-?)0*(\d+)(\.0+|,0{1,2})?", key)
    if code:
        return code[1] + code[2]
    return key.removesuffix(".") or key


def loose_key(category: object) -> str:
    """What is left of a category once other programs have read it: NA is a blank, and 1,50 a float32."""
    key = category_key(category)
    if key in _BLANKS_TO_PROGRAMS:
        return ""
    if re.fullmatch(r"-?\d{1,6}[.,]\d+", key):
        return str(np.float32(key.replace(",", ".")))
    return key


def cell_text(cell: object) -> str:
    """A workbook's cell, or any other object, as text that can be read in only one way."""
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


def in_own_type(cells: pd.Series) -> pd.Series:
    """Numbers and times that arrive as objects, as categories or from Arrow, in pandas' type for them."""
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind in "mM":
        return pa.array(cells).to_pandas(date_as_object=False).set_axis(cells.index).rename(cells.name)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if not types.is_object_dtype(cells):
        return cells
    held = types.infer_dtype(cells.dropna())
    if held in ("floating", "integer", "mixed-integer-float", "decimal"):
        return cells.where(cells.notna(), np.nan).astype(float)
    if held == "timedelta":
        return pd.to_timedelta(cells)
    if held in ("mixed", "mixed-integer"):
        return cells.map(cell_text, na_action="ignore")
    return cells


def is_text(cells: pd.Series) -> bool:
    return not (types.is_numeric_dtype(cells) or cells.dtype.kind in "mM")


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed text in plain characters, and NaN for every way of writing a blank."""
    try:
        text = cells.astype("str").str.strip()
    except UnicodeError:
        raise InputError(
            f"Column {cells.name!r} holds binary data. Drop it, or name it in --ignore."
        ) from None
    if not text.str.isascii().all():
        text = text.str.translate(_PLAIN_FORMS)
    is_blank = text.str.lower().isin(_BLANKS)
    return text.mask(is_blank) if is_blank.any() else text


def sample(cells: pd.Series) -> pd.Series:
    """Enough of a column's filled cells, as text, to tell how they are written."""
    filled = cells.dropna()
    return as_text(filled.iloc[:: max(1, len(filled) // _SAMPLE_CELLS)]).dropna()


def is_spreadsheet_error(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.fullmatch(_SPREADSHEET_ERROR)


def row_start(row: pd.Series) -> str:
    """A row's first cells, to know it by in a message."""
    return shortened(", ".join(row.dropna().head(3)))


def shortened(cell: object) -> str:
    """A cell's text, cut to fit into a message."""
    text = str(cell)
    if len(text) <= _LONGEST_SHOWN_CELL:
        return text
    return text[:_LONGEST_SHOWN_CELL] + "…"
