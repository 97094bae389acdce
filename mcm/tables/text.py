"""Cells and names as text: what counts as blank, and which spellings are the same."""

import re
import unicodedata

import pandas as pd
from pandas.api import types

from mcm.errors import InputError

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "?", "-")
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


def shortened(cell: object) -> str:
    """A cell's text, cut to fit into a message."""
    text = str(cell)
    if len(text) <= _LONGEST_SHOWN_CELL:
        return text
    return text[:_LONGEST_SHOWN_CELL] + "…"
