"""Turns a table's columns into numeric features, and features back into the user's units."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.columns import (
    Blanks,
    BooleanColumn,
    CategoryColumn,
    Column,
    NumberColumn,
    UsedColumn,
)
from mcm.tables.date_column import DateColumn
from mcm.tables.identifiers import are_codes, counts_rows, is_mostly_distinct
from mcm.tables.kinds import kind_of_parsed
from mcm.tables.notation import find_notation
from mcm.tables.options import Kind, Notation, TableOptions
from mcm.tables.parsing import parse_new_table, parse_table

_CLASSES: dict[str | None, type[Column]] = {
    "number": NumberColumn,
    "boolean": BooleanColumn,
    "date": DateColumn,
    "category": CategoryColumn,
    None: Column,
}


@dataclass
class TableEncoder:
    """What training showed of a table. `parse` turns cells into values, and `encode` those to features."""

    columns: list[Column]
    notation: Notation

    @classmethod
    def fit(
        cls, table: pd.DataFrame, positions: np.ndarray | None = None, notation: Notation | None = None
    ) -> Self:
        """`fit_parsed` for a table whose cells may still be text. By default they show the notation."""
        parsed, notation = parse_new_table(table, TableOptions(), notation)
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
        orders = _possible_orders(parsed) if positions is None else [positions]
        columns: list[Column] = []
        for name, cells in parsed.items():
            if cells.isna().all():
                columns.append(Column(name, "left out: empty"))
            elif _is_identifier(cells, orders):
                columns.append(Column(name, "left out: looks like an identifier"))
            else:
                columns.append(_fit_column(name, kind_of_parsed(cells), parsed, columns))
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
        return cls(columns, Notation.from_json(facts["notation"]))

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
        return parse_table(table, self.kinds, notation)

    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        """(rows, features)"""
        return np.hstack([column.encode(parsed) for column in self.used])

    def new_blanks(self, parsed: pd.DataFrame) -> np.ndarray:
        """(rows, used columns): which cells are blank in a column that training never saw blank."""
        is_blank = parsed[list(self.kinds)].isna().to_numpy()
        return is_blank & [not column.had_blanks for column in self.used]

    def gaps(self, parsed: pd.DataFrame) -> pd.DataFrame:
        """For each column of dates that follows another, the time between them in words."""
        followers = [column for column in self.used if isinstance(column, DateColumn) and column.since]
        return pd.DataFrame({column.name: column.gaps(parsed) for column in followers})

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


def _possible_orders(table: pd.DataFrame) -> list[np.ndarray]:
    """Where the rows stand and, since a sample or a shuffle keeps the index, where they may have stood."""
    orders = [np.arange(len(table))]
    if table.index.dtype.kind in "iu" and table.index.is_unique:
        orders.append(table.index.to_numpy())
    return orders


def _is_identifier(cells: pd.Series, orders: list[np.ndarray]) -> bool:
    kind = kind_of_parsed(cells)
    if kind == "category":
        return is_mostly_distinct(cells.dropna())
    if kind != "number":
        return False
    return are_codes(cells.dropna()) or any(counts_rows(cells.set_axis(order).dropna()) for order in orders)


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
