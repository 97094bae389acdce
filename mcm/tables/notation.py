"""Finds how a table writes its cells: the decimal mark, the order of dates, units, currencies and zones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mcm.tables.currencies import currency_of
from mcm.tables.dates import shown_order, zones_in
from mcm.tables.home_zones import is_home_name, learn_style, refuse_doubtful_names
from mcm.tables.names import select_columns
from mcm.tables.numbers import decimal_mark, unit_of
from mcm.tables.options import Kind, Notation, NumberStyle, TableOptions
from mcm.tables.percentages import are_percentages, typical_size
from mcm.tables.rounding import is_too_fine_for_float32
from mcm.tables.text import as_text, in_own_type, is_text, sample
from mcm.tables.zones import holds_times


def find_notation(
    table: pd.DataFrame,
    kinds: dict[str, Kind],
    options: TableOptions,
    usual: Notation,
    *,
    binding: bool = False,
) -> Notation:
    """What the user says, else what the table shows, else what is `usual`.

    Usual units, currencies and zones always hold, as they say what the values mean. With `binding`, so does
    all else that is usual.
    """
    table = select_columns(table, kinds)
    numbers = [in_own_type(table[name]) for name, kind in kinds.items() if kind == "number"]
    dates = [in_own_type(table[name]) for name, kind in kinds.items() if kind == "date"]
    written_numbers = [cells for cells in numbers if is_text(cells)]

    if options.decimal or (binding and usual.decimal):
        decimal = options.decimal or usual.decimal
    else:
        decimal = decimal_mark(written_numbers, usual.decimal)
    day_first = usual.day_first | _shown_orders(dates)
    if binding:
        day_first |= usual.day_first
    zones = set().union(*map(zones_in, dates))
    zones = set(usual.written_zones) | {
        zone for zone in zones if not is_home_name(zone, usual.times.values())
    }
    if usual.former_format is None:
        refuse_doubtful_names(zones)
    return replace(
        usual,
        decimal=decimal,
        date_format=options.date_format or usual.date_format,
        day_first=day_first,
        # Of bare numbers that a model has learnt from, no later table can tell the unit.
        units=_shown_units([cells for cells in numbers if cells.name not in usual.numbers]) | usual.units,
        currencies=usual.currencies | _shown_currencies(written_numbers, usual.currencies),
        written_zones=sorted(zones),
    )


def with_styles(notation: Notation, cells: pd.DataFrame, values: pd.DataFrame) -> Notation:
    """With what only the parsed `values` of a training table's `cells` show."""
    numbers, times = {}, {}
    for name, column in values.items():
        if column.dtype.kind == "f":
            numbers[name] = NumberStyle(
                typical_size(column),
                are_percentages(cells[name], column),
                is_too_fine_for_float32(column.to_numpy(na_value=np.nan)),
            )
        elif holds_times(column) and (style := learn_style(column)):
            times[name] = style
    return replace(notation, numbers=numbers, times=times)


def _shown_units(columns: list[pd.Series]) -> dict[str, str]:
    units = {str(cells.name): "s" for cells in columns if cells.dtype.kind == "m"}
    for cells in filter(is_text, columns):
        if unit := unit_of(sample(cells)):
            units[str(cells.name)] = unit
    return units


def _shown_currencies(columns: list[pd.Series], usual: dict[str, str]) -> dict[str, str]:
    currencies = {}
    for cells in columns:
        name = str(cells.name)
        if currency := currency_of(as_text(cells), usual.get(name)):
            currencies[name] = currency
    return currencies


def _shown_orders(columns: list[pd.Series]) -> dict[str, bool]:
    """Whether the day comes first. Columns that show it, and agree, show it for the others too."""
    written = [cells for cells in columns if is_text(cells) and not holds_times(cells)]
    orders = {str(cells.name): shown_order(as_text(cells)) for cells in written}
    shown = {name: order for name, order in orders.items() if order is not None}
    distinct = set(shown.values())
    if len(distinct) == 1:
        return dict.fromkeys(orders, distinct.pop())
    return shown
