"""Fitting, scoring and checking table files, as `mcm fit`, `mcm score` and `mcm check` do."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from mcm.detectors.base import CONTAMINATION, Detector
from mcm.detectors.checking import check_rows
from mcm.detectors.copies import fit_encoder
from mcm.detectors.reasons import Reasons, explained_rows
from mcm.errors import InputError
from mcm.tables.columns import Blanks, Column, NumberColumn
from mcm.tables.encoding import TableEncoder
from mcm.tables.kinds import infer_kinds
from mcm.tables.limits import refuse_oversized_cells
from mcm.tables.names import find_column, select_columns
from mcm.tables.notation import find_notation
from mcm.tables.options import Notation, NumberStyle, TableOptions
from mcm.tables.parsing import (
    ParsedCells,
    parse_labels,
    parse_new_cells,
    parse_new_table,
    parse_table,
    wanted_cell,
)
from mcm.tables.percentages import are_percentages
from mcm.tables.reading import read_chunks, read_table
from mcm.tables.text import is_text
from mcm.writing import csv_text

_MOST_SCORED_IN_FIT = 20_000
_FEWEST_CHECKED_ROWS = 10
_FORMULA_START = r"\s*[-=+@]|[\t\r]"
_SIGNED_NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?%?"


@dataclass
class Table:
    """A file's cells, without the identifier and the label."""

    cells: pd.DataFrame
    id_column: str | None
    is_known_anomaly: np.ndarray
    notes: dict[str, str]  # On every column of the file

    @classmethod
    def of(cls, whole: pd.DataFrame, id_column: str | None, label: str | None) -> "Table":
        table = cls(whole, None, np.zeros(len(whole), bool), dict.fromkeys(whole, "left out: --ignore"))
        if id_column is not None:
            table.id_column = str(find_column(id_column, whole))
            table.cells = whole.drop(columns=table.id_column)
            table.notes[table.id_column] = "identifier, carried through to the scores"
        if label is not None:
            label = str(find_column(label, table.cells))
            table.is_known_anomaly = parse_labels(whole[label], allow_unknown=True) == 1
            table.cells = table.cells.drop(columns=label)
            table.notes[label] = f"label: {table.is_known_anomaly.sum():,} anomalies kept out of training"
        return table

    def noted(self, encoder: TableEncoder, notation: Notation) -> dict[str, str]:
        notes = self.notes | {column.name: column.note for column in encoder.columns}
        for name, unit in notation.units.items():
            notes[name] = notes[name].replace("number", f"number, in {unit}", 1)
        return notes


def _warn_of_idle_options(options: TableOptions, encoder: TableEncoder, cells: pd.DataFrame) -> None:
    """Of the options that say how cells are read. Those for the file itself are judged as it is read."""
    text_kinds = {
        encoder.kinds[name]
        for name, column in select_columns(cells, encoder.kinds).items()
        if is_text(column)
    }
    if options.date_format is not None and "date" not in encoder.kinds.values():
        warnings.warn(
            "--date-format has no effect, since no column holds dates in that format.", stacklevel=1
        )
    if options.decimal is not None and "number" not in text_kinds:
        warnings.warn("--decimal has no effect, since no column holds numbers as text.", stacklevel=1)
    notes = {column.name: column.note for column in encoder.columns}
    for wanted in options.categorical:
        name = str(find_column(wanted, cells))
        if name not in encoder.kinds:
            note = notes.get(name, "left out: --ignore")
            warnings.warn(f"--categorical {wanted} has no effect, since that column is {note}.", stacklevel=1)


def read_for_fitting(
    path: Path, options: TableOptions, *, id_column: str | None, label: str | None, fewest_rows: int = 2
) -> Table:
    table = Table.of(read_table(path, options), id_column, label)
    n_rows = (~table.is_known_anomaly).sum()
    if n_rows < fewest_rows:
        raise InputError(
            f"Fitting needs at least {fewest_rows} normal rows, but {path} has {n_rows}. Give it more rows."
        )
    return table


def parse_for_sweeping(table: Table, options: TableOptions) -> tuple[pd.DataFrame, Notation, int]:
    """Every row, in the columns that a model of the normal ones would use. Also their number of features."""
    parsed, notation = parse_new_table(table.cells[~table.is_known_anomaly], options)
    encoder = fit_encoder(parsed, notation)
    return encoder.parse(table.cells), notation, sum(column.width for column in encoder.used)


def fit_table(model: Detector, table: Table, options: TableOptions) -> tuple[dict[str, str], int]:
    """Fit the model. Returns what was done with each of the file's columns, and the number of rows used."""
    cells = table.cells[~table.is_known_anomaly]
    parsed, notation = parse_new_table(cells, options)
    model.fit_parsed(parsed, notation, max_scored=_MOST_SCORED_IN_FIT)
    encoder = model.encoder_
    assert encoder is not None  # A file's columns have names.
    _warn_of_idle_options(options, encoder, cells)
    model.extras_["id_column"] = table.id_column
    return table.noted(encoder, notation), len(cells)


def _by_position(model: Detector, cells: pd.DataFrame, options: TableOptions) -> TableEncoder:
    """A model that was fitted on an array knows no names, and takes the columns of numbers as they come."""
    names = [name for name, kind in infer_kinds(cells, options).items() if kind == "number"]
    if len(names) != model.n_features_in_:
        raise InputError(
            f"This model was fitted on an array of {model.n_features_in_} columns without names, but the "
            f"table has {len(names)} columns of numbers. Give it those columns, in order, and name an "
            "identifier in --id."
        )
    unfilled = Blanks(median=[np.nan], stand_in=[np.nan], were_seen=False)
    columns: list[Column] = [NumberColumn(name, "number", unfilled, is_constant=False) for name in names]
    return TableEncoder(columns, Notation(numbers=dict.fromkeys(names, NumberStyle())))


def score_file(
    model: Detector, path: Path, options: TableOptions, *, id_column: str | None, explain: int
) -> Iterator[pd.DataFrame]:
    """One output row per row of the file, in order, a chunk at a time."""
    id_column = id_column or model.extras_.get("id_column")
    chunks = read_chunks(path, options)
    first = next(chunks)
    encoder = model.encoder_ or _by_position(model, Table.of(first, id_column, None).cells, options)
    _warn_of_idle_options(options, encoder, first)
    notation = encoder.notation
    for position, chunk in enumerate(chain([first], chunks)):
        refuse_oversized_cells(select_columns(chunk, encoder.kinds), path)
        # The first chunk binds the others, so that one file is never read in two ways.
        notation = find_notation(chunk, encoder.kinds, options, notation, binding=position > 0)
        rows = parse_table(chunk, encoder.kinds, notation)
        if model.encoder_ is None:
            _refuse_blanks(rows)
        names = _row_names(chunk, id_column)
        size = explained_rows(encoder) if explain else len(rows)
        for start in range(0, len(rows), size):
            block = rows.iloc[start : start + size]
            yield _scored(model, encoder, block, names[block.index], explain)


def _refuse_blanks(rows: pd.DataFrame) -> None:
    has_blank = rows.isna().any(axis=1)
    if has_blank.any():
        raise InputError(
            f"Row {has_blank.idxmax()} has a blank, which a model of an array cannot score. Fill it."
        )


def _scored(
    model: Detector, encoder: TableEncoder, rows: pd.DataFrame, names: pd.Series, explain: int
) -> pd.DataFrame:
    penalties = model.penalties(rows)
    if not explain:
        features = model.ensemble_.restored(encoder.encode(rows))
        scores = model.ensemble_.score(features) + penalties.sum(axis=1)
        return _result(names, scores, scores > model.threshold_)
    reasons = Reasons.find(model.ensemble_, encoder, rows)
    reasons.contributions = reasons.contributions + penalties
    result = _result(names, reasons.scores, reasons.scores > model.threshold_)
    return result.assign(**reasons.as_columns(explain))


def _row_names(table: pd.DataFrame, id_column: str | None) -> pd.Series:
    if id_column is None:
        return pd.Series(table.index, table.index, name="row")
    clashes = id_column in ("score", "anomaly", "reason")
    return select_columns(table, [id_column])[id_column].rename("id" if clashes else id_column)


def _result(names: pd.Series, scores: np.ndarray, is_flagged: np.ndarray) -> pd.DataFrame:
    return names.to_frame().assign(score=scores.astype(np.float32), anomaly=is_flagged.astype(int))


@dataclass
class Findings:
    rows: pd.DataFrame  # `score`'s columns, `reason`, then the table's own, in the table's order
    unreadable: dict[str, pd.Series]  # The cells that could not be read, by column
    notes: dict[str, str]


def check_file(
    model: Detector,
    path: Path,
    options: TableOptions,
    *,
    id_column: str | None,
    label: str | None,
    explain: int,
) -> Findings:
    """Score each row with a model like `model` that did not train on it, and flag the top share."""
    share = CONTAMINATION.check("contamination", model.contamination)
    whole = read_table(path, options)
    table = Table.of(whole, id_column, label)
    n_rows = (~table.is_known_anomaly).sum()
    if n_rows < _FEWEST_CHECKED_ROWS:
        raise InputError(
            f"Checking needs at least {_FEWEST_CHECKED_ROWS} rows to compare with each other, but {path} has "
            f"{n_rows}. Give it more rows."
        )
    parsed, notation = parse_new_cells(table.cells, options)
    for mixture in parsed.mixtures.values():
        warnings.warn(
            f"{mixture.description}, and their sizes disagree if 5% is 0.05. The cells in the rarer form "
            "count as unreadable. Write them all in one way.",
            stacklevel=1,
        )
    encoder = fit_encoder(parsed.values, notation)
    _warn_of_idle_options(options, encoder, table.cells)
    used = list(encoder.kinds)
    is_unreadable = parsed.is_unreadable[used].to_numpy()

    reasons = check_rows(model, encoder, parsed.values[used], table.is_known_anomaly, is_unreadable)
    reasons.observed[is_unreadable] = whole[used].astype("str").to_numpy()[is_unreadable]
    is_flagged = (reasons.scores > np.quantile(reasons.scores, 1 - share)) | is_unreadable.any(axis=1)
    result = _result(_row_names(whole, table.id_column), reasons.scores, is_flagged)
    result = result.assign(**reasons.as_columns(explain), reason=_sentences(reasons, encoder, whole, parsed))
    own = whole.drop(columns=table.id_column or [])
    return Findings(
        result.join(own, rsuffix=" (table)"),
        {name: whole[name][cells] for name, cells in parsed.is_unreadable.items() if cells.any()},
        table.noted(encoder, notation),
    )


def _sentences(
    reasons: Reasons, encoder: TableEncoder, cells: pd.DataFrame, parsed: ParsedCells
) -> list[str]:
    wanted = {name: wanted_cell(name, kind, encoder.notation) for name, kind in encoder.kinds.items()}
    units = dict(encoder.notation.units)
    for name, kind in encoder.kinds.items():
        if name in parsed.mixtures:
            wanted[name] = f"{parsed.mixtures[name].commoner_form} like most of its column"
        if kind == "number" and are_percentages(cells[name], parsed.values[name]):
            units[name] = "%"
    unreadable_as = np.where(parsed.is_unreadable[list(wanted)], list(wanted.values()), "")
    return reasons.in_words(unreadable_as, units, encoder.gaps(parsed.values))


def write_csv(chunks: Iterable[pd.DataFrame], file: IO[str]) -> None:
    """Text that a spreadsheet would run as a formula is written so that it is only shown."""
    for position, chunk in enumerate(chunks):
        chunk = chunk.copy(deep=False)
        for name in chunk.select_dtypes(exclude="number"):
            text = chunk[name].astype("str")
            is_risky = text.str.match(_FORMULA_START) & ~text.str.fullmatch(_SIGNED_NUMBER)
            chunk[name] = text.mask(is_risky, text[is_risky].map(csv_text))
        chunk.rename(columns=csv_text).to_csv(file, index=False, header=position == 0, lineterminator="\n")
