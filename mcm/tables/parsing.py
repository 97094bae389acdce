"""Turns a table's cells into values. Ambiguous or odd cells are errors, never guesses."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.cells import parse_column
from mcm.tables.home_zones import in_home_zone
from mcm.tables.kinds import BOOLEANS, infer_kinds, kind_of_parsed
from mcm.tables.names import select_columns
from mcm.tables.notation import find_notation, with_styles
from mcm.tables.numbers import looks_numeric, unit_of
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.percentages import Mixture, percent_mixture, refuse_other_scale
from mcm.tables.rounding import without_twins
from mcm.tables.text import as_text, is_spreadsheet_error, shortened
from mcm.tables.upgrade import parse_as_formerly

_LABELS = {**BOOLEANS, "1,0": 1, "0,0": 0, "anomaly": 1, "outlier": 1, "normal": 0, "inlier": 0}


@dataclass(frozen=True)
class ParsedCells:
    values: pd.DataFrame
    is_unreadable: pd.DataFrame  # Those cells are blank among the values.
    mixtures: dict[str, Mixture]  # The columns whose rarer form of percentages counts as unreadable


def parse_cells(table: pd.DataFrame, kinds: dict[str, Kind], notation: Notation) -> ParsedCells:
    """The columns named in `kinds`, typed, and which of their cells could not be read."""
    table = select_columns(table, kinds)
    numbered = _numbered(table)
    columns, mixtures = {}, {}
    is_unreadable = np.zeros(table.shape, dtype=bool)
    for position, (name, kind) in enumerate(kinds.items()):
        cells = numbered[name]
        if notation.former_format is not None:
            values = parse_as_formerly(cells, kind, notation)
        else:
            values = parse_column(cells, kind, notation)
            if kind == "number" and (mixture := _disagreeing_percentages(cells, values, notation)):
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


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table if table.index.is_unique else table.reset_index(drop=True)


def _disagreeing_percentages(cells: pd.Series, numbers: pd.Series, notation: Notation) -> Mixture | None:
    mixture = percent_mixture(cells, numbers)
    if mixture is None and cells.name in notation.numbers:
        refuse_other_scale(cells, numbers, notation.numbers[cells.name])
    if mixture is not None and mixture.forms_agree:
        warnings.warn(f"{mixture.description}. 5% is read as 0.05.", stacklevel=1)
        return None
    return mixture


def parse_table(table: pd.DataFrame, kinds: dict[str, Kind], notation: Notation) -> pd.DataFrame:
    """The columns named in `kinds`, typed, or an error for a cell that cannot be read.

    Parsing a parsed table changes nothing.
    """
    return _all_read(parse_cells(table, kinds, notation), table, notation)


def parse_new_cells(table: pd.DataFrame, options: TableOptions) -> tuple[ParsedCells, Notation]:
    """A table to learn from, parsed, and how its cells were written.

    Each column is brought into one form: times into one zone, and numbers that differ by rounding together.
    """
    kinds = _kinds(table, options)
    notation = find_notation(table, kinds, options, Notation())
    numbered = _numbered(select_columns(table, kinds))
    parsed = parse_cells(numbered, kinds, notation)
    values = parsed.values
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    as_read = values[numbers].to_numpy(dtype=float)
    if (merged := without_twins(as_read)) is not as_read:
        values[numbers] = merged
    notation = with_styles(notation, numbered, values)
    for name, style in notation.times.items():
        values[name] = in_home_zone(values[name], style, name)
    is_unreadable = parsed.is_unreadable.set_axis(table.index)
    return ParsedCells(values.set_axis(table.index), is_unreadable, parsed.mixtures), notation


def parse_new_table(
    table: pd.DataFrame, options: TableOptions, notation: Notation | None = None
) -> tuple[pd.DataFrame, Notation]:
    """`parse_new_cells`, with an error for a cell that cannot be read.

    Rows of a table that was parsed before come with the `notation` that it showed then.
    """
    if notation is not None:
        return parse_table(table, _kinds(table, options), notation), notation
    parsed, notation = parse_new_cells(table, options)
    return _all_read(parsed, table, notation), notation


def _kinds(table: pd.DataFrame, options: TableOptions) -> dict[str, Kind]:
    return infer_kinds(table.loc[:, ~table.columns.duplicated()], options)  # Parsing refuses such names.


def _all_read(parsed: ParsedCells, table: pd.DataFrame, notation: Notation) -> pd.DataFrame:
    if parsed.mixtures:
        mixture = next(iter(parsed.mixtures.values()))
        raise InputError(
            f"{mixture.description}, and their sizes disagree if 5% is 0.05. Write them all in one way."
        )
    for name in parsed.is_unreadable.columns[parsed.is_unreadable.any()]:
        odd = select_columns(table, [name])[name][parsed.is_unreadable[name].to_numpy()]
        odd = odd[~is_spreadsheet_error(odd)]  # From a workbook they arrive as blanks, so here too.
        if len(odd):
            raise _refusal(odd, kind_of_parsed(parsed.values[name]), notation)
    return parsed.values


def wanted_cell(name: str, kind: Kind, notation: Notation) -> str:
    """What a cell of that column must be to be read, such as "a number in kg"."""
    if kind == "number" and name in notation.units:
        return f"a number in {notation.units[name]}"
    if kind == "number" and name in notation.currencies:
        return f"an amount in {notation.currencies[name]}"
    if kind == "date" and notation.date_format is not None:
        return f"a date like {notation.date_format}"
    return {"number": "a number", "boolean": "true or false", "date": "a date", "category": "a value"}[kind]


def _refusal(odd: pd.Series, kind: Kind, notation: Notation) -> InputError:
    """`odd` holds the cells of one column that cannot be read."""
    name = str(odd.name)
    wanted = wanted_cell(name, kind, notation)
    cure = "Correct or empty such cells"
    if kind == "number" and name in notation.currencies and looks_numeric(as_text(odd)).all():
        cure = "Convert the column to one currency, and write it with one decimal mark"
    elif kind == "number" and name not in notation.units and unit_of(as_text(odd)):
        wanted += " without a unit, like those that are learnt from"
        cure = "Their unit is not known, so write bare numbers, or name the unit in the training cells too"
    elif kind == "number":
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
