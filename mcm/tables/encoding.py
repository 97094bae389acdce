"""Turns a table's columns into numeric features, and features back into the user's units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from mcm.errors import InputError
from mcm.tables.options import TableOptions
from mcm.tables.parsing import Kind, infer_kinds, name_key, parse_table

VERSION = 2  # Raise it when any table but one of complete, plain numbers gets other features.
MAX_CATEGORIES = 30
# A category that training never saw lands on a feature that was constant, which no scaling
# stretches. This value makes it stand out as a rare category does once z-scored.
_UNSEEN = 5.0
_MIN_ROWS_TO_JUDGE = 20
_IDENTIFIER_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key)$|[a-z](Id|ID)$")
_POSTCODE_NAME = re.compile(r"(?i)(^|[^a-z])(zip|plz|post(al)?[ _-]?code|zip[ _-]?code)($|[^a-z])")
_EPOCH = pd.Timestamp("1970-01-01")
_DAY = pd.Timedelta(days=1)


def name_hints(names: Iterable[object]) -> list[tuple[int, str]]:
    """The positions of the columns whose names can change how they are encoded, and what each suggests."""
    patterns = {"identifier": _IDENTIFIER_NAME, "postcode": _POSTCODE_NAME}
    return [
        (position, hint)
        for position, name in enumerate(names)
        for hint, pattern in patterns.items()
        if pattern.search(str(name))
    ]


@dataclass
class Column:
    """What was learnt about one column. Every field is plain JSON."""

    name: str
    kind: Kind
    note: str = ""
    parts: list[str] = field(default_factory=list)  # Its features; none if it is left out
    fill: list[float] = field(default_factory=list)  # Stands in for a missing cell
    marks_missing: bool = False
    marks_change: bool = False  # Of a constant, which has no spread to measure a change against
    categories: list[str] = field(default_factory=list)
    pools_rare: bool = False

    @property
    def width(self) -> int:
        return len(self.parts) + self.marks_missing + self.marks_change

    def encode(self, cells: pd.Series) -> np.ndarray:
        if self.kind == "category":
            return self._one_hot(cells)
        values = _numeric_parts(cells, self.parts)
        values = np.where(np.isnan(values), self.fill, values)
        changed = ~np.isclose(values, self.fill, rtol=1e-9, atol=0).all(axis=1)
        return np.column_stack(
            [values, *[cells.isna()] * self.marks_missing, *[_UNSEEN * changed] * self.marks_change]
        )

    def decode(self, features: np.ndarray) -> pd.Series:
        """The cells that features (rows, width) stand for."""
        if self.kind == "category":
            return pd.Series(np.array(self.categories, dtype=object)[features[:, :-1].argmax(axis=1)])
        if self.kind != "date":
            return pd.Series(features[:, 0] > 0.5 if self.kind == "boolean" else features[:, 0])
        part = dict(zip(self.parts, features.T, strict=False))
        if "day" in part:
            text = (_EPOCH + pd.Series(part["day"].clip(-1e5, 1e5).round()) * _DAY).dt.strftime("%Y-%m-%d")
        else:
            text = pd.Series(np.where(part["weekend"] > 0.5, "weekend", "weekday"))
        if "sine" in part:
            time = pd.Series(np.arctan2(part["sine"], part["cosine"]) / (2 * np.pi) % 1) * _DAY
            text += (_EPOCH + time).dt.strftime(" %H:%M")
        return text

    def _one_hot(self, cells: pd.Series) -> np.ndarray:
        known = {name_key(category): position for position, category in enumerate(self.categories)}
        other = len(self.categories)
        # The last entry serves code -1, a missing cell, which is the category "" if training had one.
        positions = [known.get(name_key(level), other) for level in [*cells.cat.categories, ""]]
        encoder = OneHotEncoder(categories=[list(range(other + 1))], sparse_output=False)
        features = encoder.fit_transform(np.array(positions)[cells.cat.codes.to_numpy(), None])
        features[:, other] *= 1 if self.pools_rare else _UNSEEN
        return features


def _numeric_parts(cells: pd.Series, parts: list[str]) -> np.ndarray:
    if parts == ["value"]:
        return cells.to_numpy(dtype=float, na_value=np.nan)[:, None]
    days = ((cells - _EPOCH) / _DAY).to_numpy(dtype=float)
    angle = 2 * np.pi * (days % 1)
    weekend = np.where(np.isnan(days), np.nan, cells.dt.day_of_week >= 5)
    values = {"day": np.floor(days), "weekend": weekend, "sine": np.sin(angle), "cosine": np.cos(angle)}
    return np.column_stack([values[part] for part in parts])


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


def _fit_category(name: str, cells: pd.Series) -> Column:
    text = cells.astype("str").fillna("")
    spellings = text.groupby(text.map(name_key).to_numpy()).agg(["first", "size"])
    common = spellings.sort_values("size", ascending=False, kind="stable")["first"].tolist()
    kept, n_rare = common[:MAX_CATEGORIES], max(0, len(common) - MAX_CATEGORIES)
    note = f"{len(kept)} categories, one-hot" + (f"; {n_rare} rarer ones pooled" if n_rare else "")
    return Column(name, "category", note, [*kept, "other"], categories=kept, pools_rare=n_rare > 0)


def _fit_column(name: str, kind: Kind, cells: pd.Series, in_file_order: pd.Series) -> Column:
    present = cells.dropna()
    if present.empty:
        return Column(name, kind, "left out: empty")
    if _is_identifier(name, kind, in_file_order):
        return Column(name, kind, "left out: looks like an identifier")
    if kind == "category":
        return _fit_category(name, cells)
    parts, note = ["value"], "true or false" if kind == "boolean" else "number"
    if kind == "date":
        # In a log, every new row is later than all training rows, which is no anomaly.
        is_log = in_file_order.is_monotonic_increasing or in_file_order.is_monotonic_decreasing
        timed = bool((present != present.dt.normalize()).any())
        parts = ["day"] * (not is_log) + ["weekend"] + ["sine", "cosine"] * timed
        note = "date in running order: weekend or not" if is_log else "date: day, weekend or not"
        note += ", time of day" * timed
    constant = kind != "date" and present.nunique() == 1
    if constant:
        note += "; constant, so any other value stands out"
    n_missing = len(cells) - len(present)
    if n_missing:
        note += f"; {n_missing:,} missing, marked and filled with the median"
    medians = SimpleImputer(strategy="median").fit(_numeric_parts(cells, parts)).statistics_
    return Column(
        name, kind, note, parts, medians.tolist(), marks_missing=n_missing > 0, marks_change=constant
    )


@dataclass
class TableEncoder:
    columns: list[Column]

    @classmethod
    def fit(cls, table: pd.DataFrame, positions: np.ndarray | None = None) -> Self:
        """If `table` samples a file, `positions` says where its rows stood, to show which columns count them."""
        kinds = infer_kinds(table.loc[:, ~table.columns.duplicated()], TableOptions())
        parsed = parse_table(table, kinds, TableOptions())
        in_order = parsed.set_axis(np.arange(len(parsed)) if positions is None else positions).sort_index()
        encoder = cls(
            [_fit_column(name, kind, parsed[name], in_order[name].dropna()) for name, kind in kinds.items()]
        )
        if not encoder.used:
            raise InputError(
                "No column is left to learn from: each is empty or looks like an identifier. "
                "Add columns of measurements, or check --sep and --ignore."
            )
        return encoder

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

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        parsed = parse_table(table, self.kinds, TableOptions())
        return np.hstack([column.encode(parsed[column.name]) for column in self.used])

    def inverse(self, features: np.ndarray) -> pd.DataFrame:
        blocks = np.split(features, self.starts[1:], axis=1)
        return pd.DataFrame({c.name: c.decode(block) for c, block in zip(self.used, blocks, strict=True)})
