"""Tells what a column holds and parses it. Ambiguous or odd cells are errors, never guesses."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from mcm.errors import InputError, unknown_name
from mcm.tables.dates import from_numbers, looks_dated, shown_order, to_dates
from mcm.tables.numbers import decimal_mark, looks_numeric, to_numbers, unit_of
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.text import as_text, is_spreadsheet_error, is_text, name_key, sample

KIND_WORDS = {"number": "a number", "boolean": "true or false", "date": "a date"}
POSTCODE_NAME = re.compile(r"(?i)(^|[^a-z])(zip|plz)($|[^a-z])|(zip|post|postal)[ _-]?code")
DATE_NAME = re.compile(r"(^|[^A-Za-z])(?i:date|datetime|timestamp)($|[^a-z])|[a-z](Date|Timestamp)$")
_BOOLEANS = {"true": 1.0, "yes": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "no": 0.0, "0": 0.0, "0.0": 0.0}
_LABELS = {**_BOOLEANS, "1,0": 1, "0,0": 0, "anomaly": 1, "outlier": 1, "normal": 0, "inlier": 0}


def _matching(name: object, columns: Iterable[object]) -> list[object]:
    """The columns of that name in any letter case or, failing that, with other marks between its words."""
    for key in (name_key, lambda text: re.sub(r"[ _-]", "", name_key(text))):
        if found := [column for column in columns if key(column) == key(name)]:
            return found
    return []


def find_column(name: str, columns: Iterable[object]) -> object:
    known = list(columns)
    if not (found := _matching(name, known)):
        raise unknown_name("column", name, map(str, known))
    return found[0]


def select_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Those columns, under those names, whatever the table's order and letter case."""
    by_key = {name_key(column): column for column in table}
    if len(by_key) < table.shape[1]:
        raise InputError("Two columns have the same name, apart from letter case. Rename one of them.")
    found = {name: by_key.get(name_key(name)) for name in names}
    spare = set(table.columns) - set(found.values())
    missing = []
    for name in [name for name, column in found.items() if column is None]:
        if len(near := _matching(name, spare)) == 1:
            found[name] = near[0]
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"The table lacks {', '.join(map(repr, missing[:5]))}, which the model was fitted on. "
            "Add or rename the column, or fit again without it."
        )
    return table[list(found.values())].set_axis(list(found), axis=1)


def kind_of(cells: pd.Series, options: TableOptions) -> Kind:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    if not is_text(cells):
        return "date" if cells.dtype.kind == "M" else _kind_of_numbers(cells)
    text = sample(cells)
    text = text[~is_spreadsheet_error(text)]
    if text.empty:
        return "number"
    if text.str.fullmatch(r"\d{5,}").all() and text.str.len().nunique() == 1 and text.str.match("0").any():
        return "category"  # Quantities are not padded with zeros.
    if looks_numeric(text).mean() >= 0.5:
        return _kind_of_numbers(text)
    if text.str.lower().isin(_BOOLEANS).all():
        return "boolean"
    if looks_dated(text, options.date_format).mean() >= 0.5:
        return "date"
    return "number" if looks_numeric(text, unit_of(text)).mean() >= 0.5 else "category"


def kind_of_parsed(cells: pd.Series) -> Kind:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    return "number" if types.is_float_dtype(cells) else "date"


def _kind_of_numbers(cells: pd.Series) -> Kind:
    """Only its name can tell a column of postcodes, or of dates stored as numbers, from one of quantities."""
    name = str(cells.name)
    if POSTCODE_NAME.search(name) and not (to_numbers(cells, ".") % 1 > 0).any():
        return "category"
    if DATE_NAME.search(name) and from_numbers(to_numbers(cells, ".").dropna()).notna().mean() >= 0.9:
        return "date"
    return "number"


def infer_kinds(table: pd.DataFrame, options: TableOptions) -> dict[str, Kind]:
    """The kind of each column that is not ignored."""
    ignored = {find_column(name, table) for name in options.ignore}
    categorical = {find_column(name, table) for name in options.categorical}
    return {
        str(name): "category" if name in categorical else kind_of(table[name], options)
        for name in table
        if name not in ignored
    }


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
    texts = {name: cells for name, cells in table.items() if is_text(cells)}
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
        utc = notation.offsets == "converted"
        return to_dates(cells, notation.date_format, notation.day_first.get(name), utc=utc)
    if kind == "boolean":
        return as_text(cells).str.lower().map(_BOOLEANS).astype("boolean")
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
    parsed = {name: _parse_column(table[name], kind, notation).array for name, kind in kinds.items()}
    unreadable = np.zeros(table.shape, dtype=bool)
    for position, (name, values) in enumerate(parsed.items()):
        if (is_blank := pd.isna(values)).any():
            unreadable[is_blank, position] = as_text(table[name][is_blank]).notna()
    return pd.DataFrame(parsed, table.index), pd.DataFrame(unreadable, table.index, table.columns)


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
