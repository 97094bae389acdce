"""How a column of numbers, truth values or categories becomes features, and features its cells again.

Every field of a column is plain JSON, since the model file stores it. Dates are in `date_column.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from mcm.tables.options import Kind
from mcm.tables.rounding import are_twins
from mcm.tables.text import category_key, loose_key, name_key

MAX_CATEGORIES = 30
POOLED = f"none of the {MAX_CATEGORIES} commonest values"
# What training never saw lands on a feature that was constant, which no scaling stretches.
# This value makes it stand out as a rare category does once z-scored.
UNSEEN = 5.0


@dataclass
class Column:
    """A column of the training table. One that is no `UsedColumn` is left out, and `note` says why."""

    name: str
    note: str  # What is done with it, for the user


@dataclass
class UsedColumn(Column, ABC):
    kind: ClassVar[Kind]

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of its features."""

    @property
    @abstractmethod
    def had_blanks(self) -> bool:
        """Whether a training row was blank here."""

    @abstractmethod
    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        """This column's features (rows, width)."""

    @abstractmethod
    def decode(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        """The cells that `features` stand for, as expected of rows whose own features are `observed`."""


@dataclass
class Blanks:
    """What takes the place of a blank among numbers or dates. Each list has one value per feature."""

    median: list[float]
    stand_in: list[float]  # The median if training had blanks, and otherwise out of range
    were_seen: bool  # Then one more feature marks them.

    @classmethod
    def fit(cls, values: np.ndarray, is_blank: pd.Series) -> Self:
        median = np.nanmedian(values, axis=0).tolist()
        if is_blank.any():
            return cls(median, stand_in=median, were_seen=True)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        step = np.where(high > low, high - low, UNSEEN + np.abs(high))
        return cls(median, stand_in=(high + step).tolist(), were_seen=False)

    def fill(self, values: np.ndarray, is_blank: pd.Series) -> np.ndarray:
        """(rows, features) with NaN -> the same without, followed by the mark if there is one."""
        # A filled date also lacks a value if the date that it follows is blank.
        filled = np.where(np.isnan(values), self.median, values)
        filled[is_blank.to_numpy()] = self.stand_in
        if self.were_seen:
            return np.column_stack([filled, is_blank])
        return filled


def note_on_blanks(cells: pd.Series) -> str:
    n_blanks = cells.isna().sum()
    if not n_blanks:
        return ""
    return f"; {n_blanks:,} missing, marked and filled with the median"


@dataclass
class NumberColumn(UsedColumn):
    """Features: the value, a mark for a blank if training had any, and one for a change if constant."""

    kind: ClassVar[Kind] = "number"
    description: ClassVar[str] = "number"

    blanks: Blanks
    is_constant: bool  # Then it has no spread to measure a change against.

    @classmethod
    def fit(cls, name: str, parsed: pd.DataFrame) -> Self:
        cells = parsed[name]
        is_constant = cells.nunique() == 1
        note = cls.description
        if is_constant:
            note += "; constant, so any other value stands out"
        note += note_on_blanks(cells)
        return cls(name, note, Blanks.fit(_as_floats(cells), cells.isna()), is_constant)

    @property
    def width(self) -> int:
        n_marks = [self.had_blanks, self.is_constant].count(True)
        return 1 + n_marks

    @property
    def had_blanks(self) -> bool:
        return self.blanks.were_seen

    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        cells = parsed[self.name]
        features = self.blanks.fill(_as_floats(cells), cells.isna())
        if not self.is_constant:
            return features
        values, constant = features[:, 0], np.full(len(features), self.blanks.median)
        is_unchanged = np.isclose(values, constant, rtol=1e-9, atol=0) | are_twins(values, constant)
        return np.column_stack([features, np.where(is_unchanged, 0, UNSEEN)])

    def decode(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        cells = self._cells(features[:, 0])
        if self.had_blanks:
            return cells.mask(features[:, 1] == 1)
        return cells

    def _cells(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values)


def _as_floats(cells: pd.Series) -> np.ndarray:
    """(rows, 1), with NaN for a blank."""
    return cells.to_numpy(dtype=float, na_value=np.nan)[:, None]


class BooleanColumn(NumberColumn):
    kind = "boolean"
    description = "true or false"

    def _cells(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values > 0.5)


@dataclass
class CategoryColumn(UsedColumn):
    """Features: one for each of the commonest categories, and a last one for all others. A blank is ""."""

    kind: ClassVar[Kind] = "category"

    categories: list[str]
    pooled: list[str]  # The keys of the training categories that share the last feature, with the value 1
    unseen: float  # That feature's value for a category that training never saw

    @classmethod
    def fit(cls, name: str, parsed: pd.DataFrame) -> Self:
        counts = parsed[name].astype("str").fillna("").value_counts(sort=False)
        spellings = counts.rename_axis("spelling").reset_index()
        by_key = spellings.groupby(spellings["spelling"].map(category_key))
        ranked = by_key.agg({"spelling": "first", "count": "sum"})
        ranked = ranked.sort_values("count", ascending=False, kind="stable")
        categories = ranked["spelling"].tolist()[:MAX_CATEGORIES]
        pooled = ranked.index.tolist()[MAX_CATEGORIES:]

        note = "1 category" if len(categories) == 1 else f"{len(categories)} categories, one-hot"
        if pooled:
            note += f"; {len(pooled)} rarer ones pooled"
        # The more categories were seen just once, the less of a surprise a new one is.
        n_seen_once = int((ranked["count"] == 1).sum())
        return cls(name, note, categories, pooled, unseen=1 + (UNSEEN - 1) / (1 + n_seen_once))

    @property
    def width(self) -> int:
        return len(self.categories) + 1

    @property
    def had_blanks(self) -> bool:
        return "" in map(loose_key, [*self.categories, *self.pooled])

    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        cells = parsed[self.name]
        levels = pd.Series([*cells.cat.categories, ""])  # pandas gives a blank the code -1: the last.
        pooled_position, unseen_position = self.width - 1, self.width
        known = dict.fromkeys(self.pooled, pooled_position)
        known |= {category: position for position, category in enumerate(self.categories)}
        positions = np.full(len(levels), unseen_position)
        for key in (name_key, category_key, loose_key):  # The closest spelling wins.
            is_unseen = positions == unseen_position
            by_key = {key(category): position for category, position in known.items()}
            positions[is_unseen] = [by_key.get(key(level), unseen_position) for level in levels[is_unseen]]

        features_by_position = np.eye(self.width + 1, self.width)
        features_by_position[unseen_position, -1] = self.unseen
        return features_by_position[positions[cells.cat.codes.to_numpy()]]

    def decode(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        cells = pd.Series(np.array(self.categories, dtype=object)[features[:, :-1].argmax(axis=1)])
        # The last feature counts only where it is exact. A network's is merely the least wrong.
        last = features[:, -1]
        cells = cells.mask(last == self.unseen, "a new value")
        return cells.mask(last == 1, POOLED)
