"""How one column becomes numeric features, and features become its cells again."""

import calendar
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mcm.tables.dates import EPOCH
from mcm.tables.parsing import Kind
from mcm.tables.text import category_key, name_key

MAX_CATEGORIES = 30
# What training never saw lands on a feature that was constant, which no scaling stretches.
# This value makes it stand out as a rare category does once z-scored.
_UNSEEN = 5.0
_DAY, _YEAR_DAYS = pd.Timedelta(days=1), 365.2425
# Time moves on, so a date is not odd for being later, unless by more than any model is kept in use.
_ERA_MARGIN_YEARS = 20


@dataclass
class Column:
    """What was learnt about one column. Every field is plain JSON.

    The defaults from `blank` on give the features of format 1, which lacks those fields.
    """

    name: str
    kind: Kind
    note: str = ""
    parts: list[str] = field(default_factory=list)  # Its features; none if it is left out
    fill: list[float] = field(default_factory=list)  # Stands in for a missing cell
    marks_missing: bool = False
    marks_change: bool = False  # Of a constant, which has no spread to measure a change against
    categories: list[str] = field(default_factory=list)
    pools_rare: bool = False
    blank: list[float] | None = None  # Out of range; takes the place of `fill` if training had no blank
    pooled: list[str] | None = None  # The keys of the categories that share the last feature
    unseen: float = _UNSEEN  # That feature's value for a category that training never saw
    years: list[int] | None = None  # A date's first and last
    since: str | None = None  # The date that this one closely follows

    @property
    def width(self) -> int:
        return len(self.parts) + self.marks_missing + self.marks_change

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        cells = table[self.name]
        if self.kind == "category":
            return self._one_hot(cells)
        stand_in = np.where(cells.isna().to_numpy()[:, None], self.blank or self.fill, self.fill)
        values = self.values(table)
        values = np.where(np.isnan(values), stand_in, values)
        changed = ~np.isclose(values, self.fill, rtol=1e-9, atol=0).all(axis=1)
        return np.column_stack(
            [values, *[cells.isna()] * self.marks_missing, *[_UNSEEN * changed] * self.marks_change]
        )

    def values(self, table: pd.DataFrame) -> np.ndarray:
        """(rows, parts), with NaN where a cell is missing."""
        cells = table[self.name]
        if self.kind != "date":
            return cells.to_numpy(dtype=float, na_value=np.nan)[:, None]
        days = _days(cells)
        clock, season = 2 * np.pi * (days % 1), 2 * np.pi * days / _YEAR_DAYS
        values = {
            "day": np.floor(days),
            "weekend": np.where(np.isnan(days), np.nan, cells.dt.day_of_week >= 5),
            "sine": np.sin(clock),
            "cosine": np.cos(clock),
            "season sine": np.sin(season),
            "season cosine": np.cos(season),
        }
        if self.years:
            years_outside = (cells.dt.year - cells.dt.year.clip(*self.years)).abs().to_numpy(float)
            values["era"] = _UNSEEN * np.sign((years_outside - _ERA_MARGIN_YEARS).clip(0))
        if self.since:
            values["gap"] = ((cells - table[self.since]) / _DAY).to_numpy(float)
        return np.column_stack([values[part] for part in self.parts])

    def decode(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        """The cells that features (rows, width) stand for. A date is put in terms that bear on `observed`."""
        if self.kind == "category":
            # The last feature counts only where it is exact. A network's is merely the least wrong.
            names = np.array([*self.categories, "a rarer value", "a new value"], dtype=object)
            other = features[:, -1]
            last = len(self.categories) + (other > 1)
            return pd.Series(
                names[np.where(np.isin(other, (1, self.unseen)), last, features[:, :-1].argmax(1))]
            )
        if self.kind == "date":
            cells = self._in_words(features, observed)
        else:
            cells = pd.Series(features[:, 0] > 0.5 if self.kind == "boolean" else features[:, 0])
        return cells.mask(features[:, len(self.parts)] == 1) if self.marks_missing else cells

    def _in_words(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        part = {name: pd.Series(values) for name, values in zip(self.parts, features.T, strict=False)}

        def turn(prefix: str) -> pd.Series:
            return np.arctan2(part[f"{prefix}sine"], part[f"{prefix}cosine"]) / (2 * np.pi) % 1

        text = pd.Series("", range(len(features)))
        if "day" in part:
            text += (EPOCH + part["day"].clip(-1e5, 1e5).round() * _DAY).dt.strftime("%Y-%m-%d")
        elif "weekend" in part:
            text += np.where(part["weekend"] > 0.5, "a weekend day", "a weekday")
        if "season sine" in part:
            text += (turn("season ") * 12).map(
                lambda month: f" in {calendar.month_name[int(month) % 12 + 1]}"
            )
        if "sine" in part:
            text += (EPOCH + turn("") * _DAY).dt.round("s").dt.strftime(" %H:%M")
        if "gap" in part:
            text += part["gap"].map(lambda days: f"{_span_in_words(days)} after {self.since}")
        if self.years:
            era = self.parts.index("era")
            usual = "a time" if self.years == [EPOCH.year] * 2 else f"a date near {self.years[1]}"
            text = text.mask((observed[:, era] > 0) | (text == ""), usual)
            text = text.mask(features[:, era] == _UNSEEN, "none, or a far date")
        return text.str.strip()

    def _one_hot(self, cells: pd.Series) -> np.ndarray:
        key = name_key if self.pooled is None else category_key
        other = len(self.categories)
        known = dict.fromkeys(self.pooled or (), other) | {key(c): at for at, c in enumerate(self.categories)}
        # The last entry serves code -1, a missing cell, which is the category "" if training had one.
        positions = np.array([known.get(key(level), other + 1) for level in [*cells.cat.categories, ""]])
        codes = np.eye(other + 2, other + 1)
        codes[-1, -1] = 1 if self.pooled is None and self.pools_rare else self.unseen
        return codes[positions[cells.cat.codes.to_numpy()]]


def _days(dates: pd.Series) -> np.ndarray:
    return ((dates - EPOCH) / _DAY).to_numpy(dtype=float)


def _span_in_words(days: float) -> str:
    if abs(days) >= 1:
        return f"{days:,.0f} days"
    return f"{days * 24:.1f} h" if abs(days) >= 1 / 12 else f"{days * 1_440:.0f} min"


def fit_column(name: str, kind: Kind, table: pd.DataFrame, earlier_dates: list[str]) -> Column:
    """`table` is parsed, and the column has at least one filled cell."""
    cells = table[name]
    if kind == "category":
        return _fit_category(name, cells)
    if kind == "date":
        column = _date_column(name, table, earlier_dates)
    else:
        column = Column(name, kind, "true or false" if kind == "boolean" else "number", ["value"])
        column.marks_change = cells.nunique() == 1
        column.note += "; constant, so any other value stands out" * column.marks_change
    values = column.values(table)
    column.fill = np.nanmedian(values, axis=0).tolist()
    if n_missing := int(cells.isna().sum()):
        column.note += f"; {n_missing:,} missing, marked and filled with the median"
        column.marks_missing = True
    else:
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        column.blank = (high + np.where(high > low, high - low, _UNSEEN + np.abs(high))).tolist()
    return column


def _fit_category(name: str, cells: pd.Series) -> Column:
    counts = cells.astype("str").fillna("").value_counts(sort=False).rename_axis("spelling").reset_index()
    by_key = counts.groupby(counts["spelling"].map(category_key)).agg({"spelling": "first", "count": "sum"})
    by_key = by_key.sort_values("count", ascending=False, kind="stable")
    kept, pooled = by_key["spelling"].tolist()[:MAX_CATEGORIES], by_key.index.tolist()[MAX_CATEGORIES:]
    note = f"{len(kept)} categories, one-hot" + (f"; {len(pooled)} rarer ones pooled" if pooled else "")
    # The more categories were seen just once, the less of a surprise a new one is.
    unseen = 1 + (_UNSEEN - 1) / (1 + int((by_key["count"] == 1).sum()))
    parts = [*kept, "other"]
    return Column(name, "category", note, parts, [], False, False, kept, bool(pooled), None, pooled, unseen)


def _date_column(name: str, table: pd.DataFrame, earlier_dates: list[str]) -> Column:
    """Only cycles that training saw in full are learnt. The rest of one would look odd for being new."""
    dates = table[name].dropna()
    span = dates.max() - dates.min()
    is_time = bool((dates.dt.normalize() == EPOCH).all())
    aspects = {}
    if span >= 6 * _DAY:
        aspects["weekend or not"] = ["weekend"]
    if dates.dt.month.nunique() == 12 and span >= 330 * _DAY:
        aspects["season"] = ["season sine", "season cosine"]
    if (dates != dates.dt.normalize()).any() and (is_time or span >= 0.9 * _DAY):
        aspects["time of day"] = ["sine", "cosine"]
    since = next((other for other in earlier_dates if _follows(table[name], table[other])), None)
    if since is not None:
        aspects = {f"time since {since}": ["gap"]}  # The other column has the cycles.
    note = "time of day" if is_time and not since else f"date: {', '.join(aspects) or 'only if far off'}"
    parts = [part for group in aspects.values() for part in group]
    return Column(
        name, "date", note, [*parts, "era"], years=[dates.min().year, dates.max().year], since=since
    )


def _follows(dates: pd.Series, others: pd.Series) -> bool:
    """Whether the time between them varies far less than the dates do, as with an order and its delivery."""
    days = pd.Series(_days(dates))
    gap_spread, spread = ((each - each.median()).abs().median() for each in (days - _days(others), days))
    return bool(gap_spread < spread / 3)
