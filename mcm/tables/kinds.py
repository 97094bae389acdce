"""Tells what a column holds: numbers, truth values, dates or categories."""

import re
import warnings

import pandas as pd
from pandas.api import types

from mcm.errors import InputError
from mcm.tables.dates import are_packed_dates, from_numbers, looks_dated
from mcm.tables.identifiers import are_categories, are_codes, is_mostly_distinct, name_words, smallest_code
from mcm.tables.limits import refuse_too_many_columns
from mcm.tables.names import find_column
from mcm.tables.numbers import looks_numeric, to_numbers, unit_counts, unit_of
from mcm.tables.options import Kind, TableOptions
from mcm.tables.text import as_text, is_spreadsheet_error, is_text, sample
from mcm.tables.units import known_symbol
from mcm.tables.zones import holds_times

POSTCODE_NAME = re.compile(r"(?i)(^|[^a-z])(zip|plz)($|[^a-z])|(zip|post|postal)[ _-]?code")
DATE_NAME = re.compile(r"(^|[^A-Za-z])(?i:date|datetime|timestamp)($|[^a-z])|[a-z](Date|Timestamp)$")
_OTHER_DATE_WORDS = re.compile(r"day|datum|fecha|dob|birthday|.*ed (at|on)")
BOOLEANS = {"true": 1.0, "yes": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "no": 0.0, "0": 0.0, "0.0": 0.0}


def infer_kinds(table: pd.DataFrame, options: TableOptions) -> dict[str, Kind]:
    """The kind of each column that is not ignored."""
    refuse_too_many_columns(table.shape[1], "The table")
    ignored = {find_column(name, table) for name in options.ignore}
    categorical = {find_column(name, table) for name in options.categorical}
    kinds: dict[str, Kind] = {}
    for name, cells in table.items():
        if name not in ignored:
            kinds[str(name)] = "category" if name in categorical else _kind_of(cells, options.date_format)
    return kinds


def kind_of_parsed(cells: pd.Series) -> Kind:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    return "number" if types.is_float_dtype(cells) else "date"


def has_other_date_name(name: object) -> bool:
    """Such as `day` or `created_at`, which `DATE_NAME` cannot take in: stored keys depend on it."""
    return bool(_OTHER_DATE_WORDS.fullmatch(name_words(name)))


def _kind_of(cells: pd.Series, date_format: str | None) -> Kind:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    if holds_times(cells):
        return "date"
    if date_format is not None and are_packed_dates(sample(cells), date_format):
        return "date"
    if not is_text(cells):
        return _kind_of_numbers(cells)
    text = sample(cells)
    text = text[~is_spreadsheet_error(text)]
    if text.empty:
        return "number"
    if text.str.fullmatch(r"\d{5,}").all() and text.str.len().nunique() == 1 and text.str.match("0").any():
        return "category"  # Quantities are not padded with zeros.
    if looks_numeric(text).mean() >= 0.5:
        return _kind_of_numbers(cells)
    if text.str.lower().isin(BOOLEANS).all():
        return "boolean"
    if looks_dated(text, date_format).mean() >= 0.5:
        return "date"
    if looks_numeric(text, unit_of(text)).mean() >= 0.5:
        return "number"
    _check_mixed_units(text)
    return "category"


def _check_mixed_units(text: pd.Series) -> None:
    """A few sizes of packs are categories. Measurements, which mostly differ, would be left out."""
    counts = unit_counts(text)
    if len(counts) < 2 or counts.sum() < 0.9 * len(text):
        return
    units = counts.index
    differ_only_in_case = units.str.lower().duplicated().any()
    has_familiar_unit = any(known_symbol(unit) or unit in ("°C", "°F", "k", "M") for unit in units)
    may_be_codes = text.str.fullmatch(r"\d+[A-Za-z]").all()  # 1A, 2B
    if may_be_codes or not (differ_only_in_case or has_familiar_unit):
        return
    cause = f"Column {text.name!r} mixes units that do not convert into each other ({', '.join(units[:4])})"
    cure = "Write them in one unit, or name the column in --categorical"
    if is_mostly_distinct(text):
        raise InputError(f"{cause}. {cure} or --ignore.")
    warnings.warn(f"{cause}, so its cells are taken as categories. {cure}.", stacklevel=1)


def _kind_of_numbers(cells: pd.Series) -> Kind:
    """Only its name can tell a column of codes, or of dates stored as numbers, from one of quantities."""
    name = str(cells.name)
    is_named_as_dates = DATE_NAME.search(name) or has_other_date_name(name)
    if not (POSTCODE_NAME.search(name) or is_named_as_dates or smallest_code(name) is not None):
        return "number"
    numbers = to_numbers(cells, ".").dropna().rename(name)
    if POSTCODE_NAME.search(name) and (numbers % 1 == 0).all():
        return "category"
    if is_named_as_dates and from_numbers(numbers).notna().mean() >= 0.9:
        return "date"
    if are_codes(numbers) and (are_categories(numbers) or _has_other_text(cells)):
        return "category"
    return "number"  # The encoder leaves out the codes that remain.


def _has_other_text(cells: pd.Series) -> bool:
    """Such as 555-0142 among phone numbers, which is no mistake."""
    if not is_text(cells):
        return False
    text = as_text(cells).dropna()
    return not (looks_numeric(text) | is_spreadsheet_error(text)).all()
