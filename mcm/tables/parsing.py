"""Turns a table's cells into values. Ambiguous or odd cells are errors, never guesses."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from mcm.errors import InputError
from mcm.tables.dates import shown_order, to_dates
from mcm.tables.kinds import BOOLEANS, infer_kinds
from mcm.tables.names import select_columns
from mcm.tables.numbers import decimal_mark, to_numbers, unit_of
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.text import as_text, is_spreadsheet_error, is_text, sample
from mcm.tables.zones import holds_times

KIND_WORDS = {"number": "a number", "boolean": "true or false", "date": "a date"}
_LABELS = {**BOOLEANS, "1,0": 1, "0,0": 0, "anomaly": 1, "outlier": 1, "normal": 0, "inlier": 0}


def find_notation(
    table: pd.DataFrame,
    kinds: dict[str, Kind],
    options: TableOptions,
    usual: Notation | None = None,
    *,
    binding: bool = False,
) -> Notation:
    """What the user says, else what the table shows, else what is `usual`.

    A usual unit always holds, as amounts are converted to it. With `binding`, so does all else that is usual.
    """
    usual, table = usual or Notation(), select_columns(table, kinds)
    texts = {name: cells for name, cells in table.items() if is_text(cells) and not holds_times(cells)}
    numbers = {name: cells for name, cells in texts.items() if kinds[name] == "number"}
    units = {name: unit for name, cells in numbers.items() if (unit := unit_of(sample(cells)))}
    orders = {name: shown_order(as_text(cells)) for name, cells in texts.items() if kinds[name] == "date"}
    shown = {name: order for name, order in orders.items() if order is not None}
    if len(agreed := set(shown.values())) == 1:  # One column shows it for the others.
        shown = dict.fromkeys(orders, *agreed)
    decimal = options.decimal or (usual.decimal if binding else None)
    return replace(
        usual,
        decimal=decimal or decimal_mark(numbers.values(), usual.decimal),
        date_format=options.date_format or usual.date_format,
        day_first=shown | usual.day_first if binding else usual.day_first | shown,
        units=units | usual.units,
    )


def _parse_column(cells: pd.Series, kind: Kind, notation: Notation) -> pd.Series:
    name = str(cells.name)
    if kind == "number":
        unit = notation.units.get(name)
        return to_numbers(cells, notation.decimal or ".", unit, percent=notation.percent_exponent)
    if kind == "date":
        return to_dates(cells, notation.date_format, notation.day_first.get(name), notation.offsets)
    if kind == "boolean":
        return as_text(cells).str.lower().map(BOOLEANS).astype("boolean")
    if types.is_float_dtype(cells):  # Codes become floats when one is missing.
        cells = cells.astype("str").str.removesuffix(".0")
    text = cells.astype("str").str.strip()
    is_blank = text == ""
    if notation.errors_are_blank and text.str.startswith("#").any():
        is_blank |= is_spreadsheet_error(text)
    return text.mask(is_blank).astype("category")


def parse_cells(
    table: pd.DataFrame, kinds: dict[str, Kind], notation: Notation
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns named in `kinds`, typed, and which cells are blank there because they could not be read."""
    table = select_columns(table, kinds)
    numbered = table.reset_index(drop=True)  # A user's index may have duplicates.
    parsed = {name: _parse_column(numbered[name], kind, notation) for name, kind in kinds.items()}
    unreadable = np.zeros(table.shape, dtype=bool)
    for position, (name, values) in enumerate(parsed.items()):
        if (is_blank := values.isna().to_numpy()).any():
            unreadable[is_blank, position] = as_text(table[name][is_blank]).notna()
    return pd.DataFrame(parsed, numbered.index).set_axis(table.index), pd.DataFrame(
        unreadable, table.index, table.columns
    )


def parse_table(
    table: pd.DataFrame, kinds: dict[str, Kind], options: TableOptions, notation: Notation | None = None
) -> pd.DataFrame:
    """The columns named in `kinds`, typed. Parsing a parsed table changes nothing."""
    notation = notation or find_notation(table, kinds, options)
    parsed, unreadable = parse_cells(table, kinds, notation)
    for name in unreadable.columns[unreadable.any()]:
        odd = select_columns(table, kinds)[name][unreadable[name].to_numpy()]
        odd = odd[~is_spreadsheet_error(odd)]  # From a workbook they arrive as blanks, so here too.
        if len(odd):
            raise _refusal(odd, kinds[name], notation)
    return parsed


def parse_new_table(table: pd.DataFrame, options: TableOptions) -> tuple[pd.DataFrame, Notation]:
    """A table of which nothing is known yet, parsed, and how its cells were written."""
    kinds = infer_kinds(table.loc[:, ~table.columns.duplicated()], options)  # Parsing refuses the twins.
    notation = find_notation(table, kinds, options)
    return parse_table(table, kinds, options, notation), notation


def _refusal(odd: pd.Series, kind: Kind, notation: Notation) -> InputError:
    holds, cure = KIND_WORDS[kind], ", or give --date-format" * (kind == "date")
    if kind == "number":
        unit = notation.units.get(str(odd.name))
        holds = (
            f"finite numbers{f' in {unit}' if unit else ''} with the decimal mark {notation.decimal or '.'!r}"
        )
        cure = ", set --decimal, or name the column in --categorical or --ignore"
    cure += ". If that row is the header, give --skip-rows" * bool(odd.index[0] == 1)
    others = f" and {len(odd) - 1:,} more like it" if len(odd) > 1 else ""
    return InputError(
        f"Column {odd.name!r} should hold {holds}, but row {odd.index[0]} has {str(odd.iloc[0])!r}{others}. "
        f"Correct or empty such cells{cure}."
    )


def parse_labels(cells: pd.Series, *, allow_unknown: bool = False) -> np.ndarray:
    """1 for an anomaly and 0 for a normal row. If only the anomalies are marked, any one mark will do.

    A blank beside rows that are marked normal is unknown. It is refused, or with `allow_unknown` taken as 0.
    """
    text = as_text(cells).str.lower()
    labels = text.map(_LABELS).astype(float)
    if text.nunique() == 1 and text.isna().mean() > 0.5:
        labels = labels.mask(labels.isna() & text.notna(), 1)
    if allow_unknown or (labels.dropna() == 1).all():
        labels = labels.mask(text.isna(), 0)
    if labels.isna().any():
        at = int(labels.isna().to_numpy().argmax())
        found = "a blank" if pd.isna(text.iloc[at]) else repr(str(cells.iloc[at]))
        raise InputError(
            f"The label column {cells.name!r} has {found} in row {cells.index[at]}. Mark anomalies with "
            "1, true, yes or anomaly, and normal rows all with 0, false, no or normal, or all with a blank."
        )
    return labels.to_numpy(dtype=np.int8)
