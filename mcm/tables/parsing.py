"""Turns a table's cells into values. Ambiguous or odd cells are errors, never guesses."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from mcm.errors import InputError
from mcm.tables.dates import shown_order, to_dates
from mcm.tables.kinds import BOOLEANS, infer_kinds
from mcm.tables.names import select_columns
from mcm.tables.numbers import decimal_mark, to_numbers, unit_of
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.percentages import Mixture, percent_mixture
from mcm.tables.text import as_text, is_spreadsheet_error, is_text, sample, shortened
from mcm.tables.zones import holds_times

_LABELS = {**BOOLEANS, "1,0": 1, "0,0": 0, "anomaly": 1, "outlier": 1, "normal": 0, "inlier": 0}


@dataclass(frozen=True)
class ParsedCells:
    values: pd.DataFrame
    is_unreadable: pd.DataFrame  # Those cells are blank among the values.
    mixtures: dict[str, Mixture]  # The columns whose rarer form of percentages counts as unreadable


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
    usual = usual or Notation()
    numbers, dates = [], []
    for name, cells in select_columns(table, kinds).items():
        if not is_text(cells) or holds_times(cells):
            continue
        if kinds[name] == "number":
            numbers.append(cells)
        elif kinds[name] == "date":
            dates.append(cells)

    if options.decimal or (binding and usual.decimal):
        decimal = options.decimal or usual.decimal
    else:
        decimal = decimal_mark(numbers, usual.decimal)
    day_first = usual.day_first | _shown_orders(dates)
    if binding:
        day_first |= usual.day_first
    return replace(
        usual,
        decimal=decimal,
        date_format=options.date_format or usual.date_format,
        day_first=day_first,
        units=_shown_units(numbers) | usual.units,
    )


def _shown_units(columns: list[pd.Series]) -> dict[str, str]:
    units = {str(cells.name): unit_of(sample(cells)) for cells in columns}
    return {name: unit for name, unit in units.items() if unit is not None}


def _shown_orders(columns: list[pd.Series]) -> dict[str, bool]:
    """Whether the day comes first. Columns that show it, and agree, show it for the others too."""
    orders = {str(cells.name): shown_order(as_text(cells)) for cells in columns}
    shown = {name: order for name, order in orders.items() if order is not None}
    distinct = set(shown.values())
    if len(distinct) == 1:
        return dict.fromkeys(orders, distinct.pop())
    return shown


def _parse_column(cells: pd.Series, kind: Kind, notation: Notation) -> pd.Series:
    if kind == "number":
        return to_numbers(
            cells,
            notation.decimal or ".",
            notation.units.get(str(cells.name)),
            percent_exponent=notation.percent_exponent,
            unit_case_counts=notation.unit_case_counts,
        )
    if kind == "date":
        return to_dates(cells, notation)
    if kind == "boolean":
        return as_text(cells).str.lower().map(BOOLEANS).astype("boolean")
    if types.is_float_dtype(cells):  # Codes become floats when one is missing.
        cells = cells.astype("str").str.removesuffix(".0")
    text = cells.astype("str").str.strip()
    is_blank = text == ""
    if notation.errors_are_blank and text.str.startswith("#").any():
        is_blank |= is_spreadsheet_error(text)
    return text.mask(is_blank).astype("category")


def parse_cells(table: pd.DataFrame, kinds: dict[str, Kind], notation: Notation) -> ParsedCells:
    """The columns named in `kinds`, typed, and which of their cells could not be read."""
    table = select_columns(table, kinds)
    numbered = table if table.index.is_unique else table.reset_index(drop=True)
    columns, mixtures = {}, {}
    is_unreadable = np.zeros(table.shape, dtype=bool)
    for position, (name, kind) in enumerate(kinds.items()):
        cells = numbered[name]
        values = _parse_column(cells, kind, notation)
        mixture = percent_mixture(cells, values) if kind == "number" else None
        if mixture is not None and notation.checks_percentages:
            if mixture.forms_agree:
                warnings.warn(f"{mixture.description}. 5% is read as 0.05.", stacklevel=1)
            else:
                mixtures[name] = mixture
                values = values.mask(mixture.is_in_rarer_form)
        is_blank = values.isna().to_numpy()
        if is_blank.any():
            is_unreadable[is_blank, position] = as_text(cells[is_blank]).notna()
        columns[name] = values
    return ParsedCells(
        pd.DataFrame(columns, numbered.index).set_axis(table.index),
        pd.DataFrame(is_unreadable, table.index, table.columns),
        mixtures,
    )


def parse_table(table: pd.DataFrame, kinds: dict[str, Kind], notation: Notation) -> pd.DataFrame:
    """The columns named in `kinds`, typed, or an error for a cell that cannot be read.

    Parsing a parsed table changes nothing.
    """
    parsed = parse_cells(table, kinds, notation)
    if parsed.mixtures:
        mixture = next(iter(parsed.mixtures.values()))
        raise InputError(
            f"{mixture.description}, and their sizes disagree if 5% is 0.05. Write them all in one way."
        )
    for name in parsed.is_unreadable.columns[parsed.is_unreadable.any()]:
        odd = select_columns(table, kinds)[name][parsed.is_unreadable[name].to_numpy()]
        odd = odd[~is_spreadsheet_error(odd)]  # From a workbook they arrive as blanks, so here too.
        if len(odd):
            raise _refusal(odd, kinds[name], notation)
    return parsed.values


def parse_new_table(
    table: pd.DataFrame, options: TableOptions, notation: Notation | None = None
) -> tuple[pd.DataFrame, Notation]:
    """A table to learn from, parsed, and how its cells were written, unless that is known already."""
    kinds = infer_kinds(table.loc[:, ~table.columns.duplicated()], options)  # Parsing refuses the twins.
    notation = notation or find_notation(table, kinds, options)
    return parse_table(table, kinds, notation), notation


def wanted_cell(name: str, kind: Kind, notation: Notation) -> str:
    """What a cell of that column must be to be read, such as "a number in kg"."""
    if kind == "number" and name in notation.units:
        return f"a number in {notation.units[name]}"
    if kind == "date" and notation.date_format is not None:
        return f"a date like {notation.date_format}"
    return {"number": "a number", "boolean": "true or false", "date": "a date", "category": "a value"}[kind]


def _refusal(odd: pd.Series, kind: Kind, notation: Notation) -> InputError:
    """`odd` holds the cells of one column that cannot be read."""
    wanted = wanted_cell(str(odd.name), kind, notation)
    cure = "Correct or empty such cells"
    if kind == "number":
        wanted += f", finite and with the decimal mark {notation.decimal or '.'!r}"
        cure += ", set --decimal, or name the column in --categorical or --ignore"
    elif kind == "date":
        cure += ", or give their format with --date-format"
    if odd.index[0] == 1:
        cure += ". If that row is the header, give --skip-rows"
    found = f"row {odd.index[0]} has {shortened(odd.iloc[0])!r}"
    if len(odd) > 1:
        found += f" and {len(odd) - 1:,} more like it"
    return InputError(f"Each cell of column {odd.name!r} should be {wanted}, but {found}. {cure}.")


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
