"""Turns a table's columns into numeric features, and features back into the user's units."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.columns import MAX_CATEGORIES, Column, fit_column
from mcm.tables.options import Notation, TableOptions
from mcm.tables.parsing import DATE_NAME, POSTCODE_NAME, Kind, find_notation, infer_kinds, parse_table

VERSION = 2  # Raise it when any table but one of complete, plain numbers gets other features.
_MIN_ROWS_TO_JUDGE = 20
_IDENTIFIER_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key)$|[a-z](Id|ID)$")
_FORMAT_1 = Notation(format_1=True)


def name_hints(names: Iterable[object]) -> list[tuple[int, str]]:
    """The positions of the columns whose names can change how they are encoded, and what each suggests."""
    patterns = {"identifier": _IDENTIFIER_NAME, "postcode": POSTCODE_NAME, "date": DATE_NAME}
    return [
        (position, hint)
        for position, name in enumerate(names)
        for hint, pattern in patterns.items()
        if pattern.search(str(name))
    ]


def _is_identifier(name: str, kind: Kind, present: pd.Series) -> bool:
    if len(present) < _MIN_ROWS_TO_JUDGE or kind not in ("number", "category"):
        return False
    if kind == "category":
        return present.nunique() > max(0.5 * len(present), MAX_CATEGORIES / 2)
    if not (present % 1 == 0).all() or not present.is_unique:
        return False
    counts_rows = (
        present.is_monotonic_increasing and np.median(np.diff(present) / np.diff(present.index)) == 1
    )
    return bool(counts_rows or _IDENTIFIER_NAME.search(name))


@dataclass
class TableEncoder:
    columns: list[Column]
    notation: Notation = _FORMAT_1  # Pickles from before this field find the default on the class.

    @classmethod
    def fit(cls, table: pd.DataFrame, positions: np.ndarray | None = None) -> Self:
        """If `table` samples a file, `positions` says where its rows stood, to show which columns count."""
        kinds = infer_kinds(table.loc[:, ~table.columns.duplicated()], TableOptions())
        notation = find_notation(table, kinds, TableOptions())
        parsed = parse_table(table, kinds, TableOptions(), notation)
        in_order = parsed.set_axis(np.arange(len(parsed)) if positions is None else positions).sort_index()
        columns = []
        for name, kind in kinds.items():
            if (present := in_order[name].dropna()).empty:
                columns.append(Column(name, kind, "left out: empty"))
            elif _is_identifier(name, kind, present):
                columns.append(Column(name, kind, "left out: looks like an identifier"))
            else:
                columns.append(Column(name, kind, parts=["to be fitted"]))
        encoder = cls(columns, notation).refit(parsed)
        if not encoder.used:
            raise InputError(
                "No column is left to learn from: each is empty or looks like an identifier. "
                "Add columns of measurements, or check --sep and --ignore."
            )
        return encoder

    def refit(self, parsed: pd.DataFrame) -> Self:
        """An encoder of the same columns that knows only those rows."""
        columns: list[Column] = []
        for column in self.columns:
            if column.parts and parsed[column.name].notna().any():
                dates = [c.name for c in columns if c.kind == "date" and c.parts]
                column = fit_column(column.name, column.kind, parsed, dates)
            columns.append(column)
        return replace(self, columns=columns)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> Self:
        remembered = {name: facts["extras"].get(name) for name in ("decimal", "date_format")}  # By format 1
        notation = Notation(**facts.get("notation", remembered | {"format_1": True}))
        return cls([Column(**column) for column in facts["columns"]], notation)

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.parts]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.used}

    @property
    def starts(self) -> np.ndarray:
        """Where each used column's features begin."""
        return np.cumsum([0] + [column.width for column in self.used[:-1]])

    def parse(self, table: pd.DataFrame) -> pd.DataFrame:
        notation = find_notation(table, self.kinds, TableOptions(), self.notation)
        return parse_table(table, self.kinds, TableOptions(), notation)

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        parsed = self.parse(table)
        return np.hstack([column.encode(parsed) for column in self.used])

    def inverse(self, features: np.ndarray, observed: np.ndarray) -> pd.DataFrame:
        """The cells that `features` stand for, as expectations of the rows with the features `observed`."""
        blocks = zip(
            self.used, *(np.split(f, self.starts[1:], axis=1) for f in (features, observed)), strict=True
        )
        return pd.DataFrame({column.name: column.decode(block, seen) for column, block, seen in blocks})
