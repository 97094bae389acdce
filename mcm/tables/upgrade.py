"""Reads cells for models of formats 1 and 2, whose stored numbers mean what the rules of their day made them.

- Both took mW for MW, did not look for mixed percentages, and tried ISO 8601 before a stated date format.
- Format 2 dropped offsets from UTC.
- Format 1 converted times to UTC, read 12% as 12, and took #DIV/0! for a category.
"""

from dataclasses import replace

import pandas as pd

from mcm.tables.cells import category_text, parse_column
from mcm.tables.numbers import unit_counts
from mcm.tables.options import Kind, Notation
from mcm.tables.text import as_text, in_own_type, is_text
from mcm.tables.units import factor
from mcm.tables.zones import as_span, clock_times, utc_offsets


def parse_as_formerly(cells: pd.Series, kind: Kind, notation: Notation) -> pd.Series:
    if kind == "date":
        return _dates(cells, notation)
    if kind == "category" and notation.former_format == 1:
        return category_text(cells).astype("category")
    if kind == "number" and is_text(in_own_type(cells)):
        cells = _as_written_today(as_text(cells), notation)
    return parse_column(cells, kind, notation)


def _as_written_today(text: pd.Series, notation: Notation) -> pd.Series:
    if notation.former_format == 1:
        text = text.str.replace(" ?%", "", regex=True)
    unit = notation.units.get(str(text.name))
    if unit is None:
        return text
    for written in unit_counts(text).index:
        if written.lower() == unit.lower():
            text = text.str.replace(written, unit)
        elif len(written) > 1 and factor(written.lower(), unit) > 0:
            text = text.str.replace(written, written.lower())
    return text


def _dates(cells: pd.Series, notation: Notation) -> pd.Series:
    def without_offsets(date_format: str | None) -> pd.Series:
        times = parse_column(cells, "date", replace(notation, date_format=date_format))
        if notation.former_format == 1:
            return clock_times(times) - as_span(utc_offsets(times))
        return clock_times(times)

    if notation.date_format is None:
        return without_offsets(None)
    return without_offsets("ISO8601").fillna(without_offsets(notation.date_format))
