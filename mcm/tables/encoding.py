"""Turns a table's columns into numeric features, and features back into the user's units."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.columns import (
    MAX_CATEGORIES,
    Blanks,
    BooleanColumn,
    CategoryColumn,
    Column,
    NumberColumn,
    UsedColumn,
)
from mcm.tables.date_column import DateColumn
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.parsing import (
    DATE_NAME,
    POSTCODE_NAME,
    find_notation,
    kind_of_parsed,
    parse_new_table,
    parse_table,
)

VERSION = 2  # Raise it when any table but one of complete, plain numbers gets other features.
_MIN_ROWS_TO_JUDGE = 20
_IDENTIFIER_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key)$|[a-z](Id|ID)$")
_CLASSES: dict[str | None, type[Column]] = {
    "number": NumberColumn,
    "boolean": BooleanColumn,
    "date": DateColumn,
    "category": CategoryColumn,
    None: Column,
}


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
    """What training showed of a table. `parse` turns cells into values, and `encode` those to features."""

    columns: list[Column]
    notation: Notation

    @classmethod
    def fit(cls, table: pd.DataFrame, positions: np.ndarray | None = None) -> Self:
        """`fit_parsed` for a table whose cells may still be text."""
        parsed, notation = parse_new_table(table, TableOptions())
        return cls.fit_parsed(parsed, notation, positions)

    @classmethod
    def fit_parsed(
        cls, parsed: pd.DataFrame, notation: Notation, positions: np.ndarray | None = None
    ) -> Self:
        """Choose the columns to use, and fit them.

        Args:
            parsed: The training rows.
            notation: How their cells were written, which later tables are taken to share.
            positions: Where the rows stood, if they sample a longer table. It shows which columns count rows.
        """
        if positions is None:
            positions = np.arange(len(parsed))
        in_order = parsed.set_axis(positions).sort_index()
        columns: list[Column] = []
        for name, cells in in_order.items():
            kind = kind_of_parsed(cells)
            if cells.isna().all():
                columns.append(Column(name, "left out: empty"))
            elif _is_identifier(name, kind, cells.dropna()):
                columns.append(Column(name, "left out: looks like an identifier"))
            else:
                columns.append(_fit_column(name, kind, parsed, columns))
        encoder = cls(columns, notation)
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
            if isinstance(column, UsedColumn) and parsed[column.name].notna().any():
                column = _fit_column(column.name, column.kind, parsed, columns)
            columns.append(column)
        return replace(self, columns=columns)

    def to_json(self) -> dict[str, Any]:
        columns = []
        for column in self.columns:
            kind = column.kind if isinstance(column, UsedColumn) else None
            columns.append({"kind": kind, **asdict(column)})
        return {"columns": columns, "notation": asdict(self.notation)}

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> Self:
        columns = []
        for stored in facts["columns"]:
            fields = dict(stored)
            column_class = _CLASSES[fields.pop("kind")]
            if "blanks" in fields:
                fields["blanks"] = Blanks(**fields["blanks"])
            columns.append(column_class(**fields))
        return cls(columns, Notation(**facts["notation"]))

    @property
    def used(self) -> list[UsedColumn]:
        return [column for column in self.columns if isinstance(column, UsedColumn)]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.used}

    @property
    def starts(self) -> np.ndarray:
        """Where each used column's features begin."""
        return np.cumsum([0] + [column.width for column in self.used[:-1]])

    def parse(self, table: pd.DataFrame) -> pd.DataFrame:
        """The used columns of a table, whatever their order, with cells read as in training."""
        notation = find_notation(table, self.kinds, TableOptions(), self.notation)
        return parse_table(table, self.kinds, TableOptions(), notation)

    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        """(rows, features)"""
        return np.hstack([column.encode(parsed) for column in self.used])

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        """`encode` for a table whose cells may still be text."""
        return self.encode(self.parse(table))

    def inverse(self, features: np.ndarray, observed: np.ndarray) -> pd.DataFrame:
        """The cells that `features` stand for, as expectations of the rows with the features `observed`."""
        cells = {}
        for column, start in zip(self.used, self.starts, strict=True):
            own = slice(start, start + column.width)
            cells[column.name] = column.decode(features[:, own], observed[:, own])
        return pd.DataFrame(cells)


def _fit_column(name: str, kind: Kind, parsed: pd.DataFrame, earlier: list[Column]) -> UsedColumn:
    """The column has at least one filled cell."""
    if kind == "date":
        earlier_dates = [column.name for column in earlier if isinstance(column, DateColumn)]
        return DateColumn.fit(name, parsed, earlier_dates)
    if kind == "category":
        return CategoryColumn.fit(name, parsed)
    if kind == "boolean":
        return BooleanColumn.fit(name, parsed)
    return NumberColumn.fit(name, parsed)
