"""Turns the cells of one column into values, whatever type they arrive in."""

import pandas as pd
from pandas.api import types

from mcm.errors import InputError
from mcm.tables.currencies import is_foreign
from mcm.tables.dates import to_dates
from mcm.tables.home_zones import in_home_zone
from mcm.tables.kinds import BOOLEANS
from mcm.tables.numbers import is_narrow_float, to_numbers
from mcm.tables.options import Kind, Notation
from mcm.tables.rounding import LARGEST_EXACT_FLOAT32
from mcm.tables.text import as_text, in_own_type, is_spreadsheet_error, is_text


def parse_column(cells: pd.Series, kind: Kind, notation: Notation) -> pd.Series:
    """A cell that cannot be read becomes a blank."""
    if kind == "number":
        return _numbers(in_own_type(cells), notation)
    if kind == "date":
        return _dates(in_own_type(cells), notation)
    if kind == "boolean":
        return as_text(cells).str.lower().map(BOOLEANS).astype("boolean")
    text = category_text(cells)
    if text.str.startswith("#").any():
        text = text.mask(is_spreadsheet_error(text))
    return text.astype("category")


def category_text(cells: pd.Series) -> pd.Series:
    if types.is_float_dtype(cells):  # Codes become floats when one is missing.
        cells = cells.astype("str").str.removesuffix(".0")
    text = cells.astype("str").str.strip()
    return text.mask(text == "")


def _numbers(cells: pd.Series, notation: Notation) -> pd.Series:
    name = str(cells.name)
    if is_narrow_float(cells) and name in notation.numbers and notation.numbers[name].needs_float64:
        raise _lost_digits(cells)
    numbers = to_numbers(cells, notation.decimal or ".", notation.units.get(name))
    if is_text(cells) and name in notation.currencies:
        return numbers.mask(is_foreign(as_text(cells), notation.currencies[name]))
    return numbers


def _dates(cells: pd.Series, notation: Notation) -> pd.Series:
    name = str(cells.name)
    if is_narrow_float(cells) and (cells >= LARGEST_EXACT_FLOAT32).any():  # It has made 20240531 a 32nd.
        raise _lost_digits(cells)
    times = to_dates(cells, notation)
    return in_home_zone(times, notation.times[name], name) if name in notation.times else times


def _lost_digits(cells: pd.Series) -> InputError:
    return InputError(
        f"Column {cells.name!r} is stored as {cells.dtype}, which has too few digits to tell its values "
        "apart. Export it again as float64."
    )
