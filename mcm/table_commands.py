"""Fitting and scoring table files, as `mcm fit` and `mcm score` do."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from mcm.detectors.base import Detector
from mcm.errors import InputError
from mcm.tables.options import TableOptions
from mcm.tables.parsing import (
    Kind,
    decimal_mark,
    find_column,
    infer_kinds,
    parse_labels,
    parse_table,
    select_columns,
)
from mcm.tables.reading import read_chunks, read_table
from mcm.writing import csv_text

_EXPLAINED_CELLS = 2**19  # Per block; explaining holds every member's shares at once.


def fit_file(
    model: Detector, path: Path, options: TableOptions, *, id_column: str | None, label: str | None
) -> dict[str, str]:
    """Fit the model. Returns what was done with each of the file's columns."""
    table = read_table(path, options)
    notes = dict.fromkeys(map(str, table), "left out: --ignore")
    if id_column is not None:
        id_column = str(find_column(id_column, table))
        table, notes[id_column] = table.drop(columns=id_column), "identifier, carried through to the scores"
    if label is not None:
        label = str(find_column(label, table))
        is_normal = parse_labels(table.pop(label)) == 0
        table, notes[label] = (
            table[is_normal],
            f"label: {(~is_normal).sum():,} anomalies kept out of training",
        )
    if len(table) < 2:
        raise InputError(
            f"Fitting needs at least 2 normal rows, but {path} has {len(table)}. Give it more rows."
        )
    kinds = infer_kinds(table, options)
    model.fit(parse_table(table, kinds, options))
    # A short file to score may not show its conventions, so the model remembers unusual ones.
    decimal = _decimal_of(select_columns(table, kinds), kinds, options)
    model.extras_ |= {
        "id_column": id_column,
        "decimal": decimal if decimal == "," else options.decimal,
        "date_format": options.date_format,
    }
    return notes | model.columns_


def _decimal_of(
    table: pd.DataFrame, kinds: dict[str, Kind], options: TableOptions, usual: str | None = None
) -> str:
    return decimal_mark((table[name] for name, kind in kinds.items() if kind == "number"), options, usual)


def score_file(
    model: Detector, path: Path, options: TableOptions, *, id_column: str | None, explain: int
) -> Iterator[pd.DataFrame]:
    """One output row per row of the file, in order, a chunk at a time."""
    if model.encoder_ is None:
        raise InputError(
            "This model was fitted on an array, so it knows no column names. Fit it on a DataFrame or a file."
        )
    kinds = model.encoder_.kinds
    id_column = id_column or model.extras_.get("id_column")
    options = replace(options, date_format=options.date_format or model.extras_.get("date_format"))
    for chunk in read_chunks(path, options):
        cells = select_columns(chunk, kinds)
        # Settled by the first chunk, as a short last one might not show it.
        options = replace(options, decimal=_decimal_of(cells, kinds, options, model.extras_.get("decimal")))
        rows = parse_table(cells, kinds, options)
        if id_column is None:
            names = pd.Series(chunk.index, chunk.index, name="row")
        else:
            clashes = id_column in ("score", "anomaly")
            names = select_columns(chunk, [id_column])[id_column].rename("id" if clashes else id_column)
        size = (
            max(1, _EXPLAINED_CELLS // sum(column.width for column in model.encoder_.used))
            if explain
            else len(rows)
        )
        for start in range(0, len(rows), size):
            yield _scored(model, rows.iloc[start : start + size], names.iloc[start : start + size], explain)


def _scored(model: Detector, rows: pd.DataFrame, names: pd.Series, explain: int) -> pd.DataFrame:
    explanation = model.explain(rows) if explain else None
    scores = model.decision_function(rows) if explanation is None else explanation.scores.to_numpy()
    result = {
        names.name: names,
        "score": scores.astype(np.float32),
        "anomaly": (scores > model.threshold_).astype(int),
    }
    if explanation is not None:
        contributions = explanation.features.to_numpy()
        observed, expected = _as_shown(rows, 15), _as_shown(explanation.expected, 6)
        positions = np.arange(len(rows))
        for place, columns in enumerate(np.argsort(-contributions, axis=1, kind="stable").T[:explain], 1):
            result[f"column_{place}"] = rows.columns.to_numpy()[columns]
            result[f"share_{place}"] = (contributions[positions, columns] / scores).round(4)
            result[f"observed_{place}"] = observed[positions, columns]
            result[f"expected_{place}"] = expected[positions, columns]
    return pd.DataFrame(result, index=rows.index)


def _as_shown(table: pd.DataFrame, digits: int) -> np.ndarray:
    """Every cell as text, since one output column holds values from columns of any kind."""

    def shown(cells: pd.Series) -> pd.Series:
        text = cells.map(f"{{:.{digits}g}}".format) if cells.dtype.kind == "f" else cells.astype("str")
        return text.where(cells.notna(), "")

    return np.column_stack([shown(cells).to_numpy(dtype=object) for _, cells in table.items()])


def write_csv(chunks: Iterator[pd.DataFrame], file: IO[str]) -> None:
    for position, chunk in enumerate(chunks):
        for name in chunk.select_dtypes(exclude="number"):
            text = chunk[name].astype("str")
            risky = text.str.match(r"\s*[-=+@]|[\t\r]") & ~text.str.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?")
            chunk[name] = text.mask(risky, text[risky].map(csv_text))
        chunk.rename(columns=csv_text).to_csv(file, index=False, header=position == 0, lineterminator="\n")
