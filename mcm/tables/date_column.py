"""How a column of dates or times of day becomes features, and how features are put in words."""

import calendar
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from mcm.tables.columns import UNSEEN, Blanks, UsedColumn, note_on_blanks
from mcm.tables.dates import EPOCH
from mcm.tables.options import Kind
from mcm.tables.zones import clock_times, time_between

_DAY = pd.Timedelta(days=1)
_YEAR_DAYS = 365.2425
# Time moves on, so a date is not odd for being later, unless by more than any model is kept in use.
_ERA_MARGIN_YEARS = 20


@dataclass
class DateColumn(UsedColumn):
    """Features: those named in `parts`, and a mark for a blank if training had any."""

    kind: ClassVar[Kind] = "date"

    parts: list[str]  # Names from `_part_values`
    years: list[int]  # The first and the last, for the part "era"
    since: str | None  # The column of dates that this one closely follows, for the part "gap"
    blanks: Blanks

    @classmethod
    def fit(cls, name: str, parsed: pd.DataFrame, earlier_columns: list[str]) -> Self:
        """`earlier_columns` names the columns of dates that this one may follow."""
        cells = parsed[name]
        dates = clock_times(cells).dropna()
        since = next((other for other in earlier_columns if _follows(cells, parsed[other])), None)
        if since is not None:  # The other column has the cycles.
            note, parts = f"date: time since {since}", ["gap"]
        else:
            note, parts = _cycles(dates)
        parts.append("era")
        years = [dates.min().year, dates.max().year]
        blanks = Blanks.fit(_part_values(parsed, name, parts, years, since), cells.isna())
        return cls(name, note + note_on_blanks(cells), parts, years, since, blanks)

    @property
    def width(self) -> int:
        return len(self.parts) + 1 if self.had_blanks else len(self.parts)

    @property
    def had_blanks(self) -> bool:
        return self.blanks.were_seen

    def encode(self, parsed: pd.DataFrame) -> np.ndarray:
        values = _part_values(parsed, self.name, self.parts, self.years, self.since)
        return self.blanks.fill(values, parsed[self.name].isna())

    def decode(self, features: np.ndarray, observed: np.ndarray) -> pd.Series:
        text = self._in_words(pd.DataFrame(features[:, : len(self.parts)], columns=self.parts))
        if "era" in self.parts:
            era = self.parts.index("era")
            is_time_of_day = self.years == [EPOCH.year, EPOCH.year]
            any_usual = "a time" if is_time_of_day else f"a date near {self.years[1]}"
            # Beside a date in a far year, a weekday or a season would be no answer.
            text = text.mask((observed[:, era] > 0) | (text == ""), any_usual)
            text = text.mask(features[:, era] == UNSEEN, "none, or a far date")
        if self.had_blanks:
            return text.mask(features[:, -1] == 1)
        return text

    def gaps(self, parsed: pd.DataFrame) -> list[str]:
        """How long after the column that it follows each date is, in words."""
        days = _days_between(parsed[self.name], parsed[self.since])
        return [f"{self.since} is blank" if np.isnan(gap) else self._gap_in_words(gap) for gap in days]

    def _gap_in_words(self, days: float) -> str:
        side = "before" if days < 0 else "after"
        return f"{_span_in_words(abs(days))} {side} {self.since}"

    def _in_words(self, parts: pd.DataFrame) -> pd.Series:
        text = pd.Series("", parts.index)
        if "day" in parts:
            text += (EPOCH + parts["day"].clip(-1e5, 1e5).round() * _DAY).dt.strftime("%Y-%m-%d")
        elif "weekend" in parts:
            text += np.where(parts["weekend"] > 0.5, "a weekend day", "a weekday")
        if "season sine" in parts:
            months = 12 * _share_of_cycle(parts["season sine"], parts["season cosine"])
            text += months.map(lambda month: f" in {calendar.month_name[int(month) % 12 + 1]}")
        if "sine" in parts:
            times = EPOCH + _share_of_cycle(parts["sine"], parts["cosine"]) * _DAY
            text += times.dt.round("s").dt.strftime(" %H:%M")
        if "gap" in parts:
            text += parts["gap"].map(self._gap_in_words)
        return text.str.strip()


def _cycles(dates: pd.Series) -> tuple[str, list[str]]:
    """A note and the parts of each cycle that training saw in full. The rest of one would look odd."""
    span = dates.max() - dates.min()
    midnights = dates.dt.normalize()
    is_time_of_day = (midnights == EPOCH).all()
    cycles, parts = [], []
    if span >= 6 * _DAY:
        cycles.append("weekend or not")
        parts.append("weekend")
    if dates.dt.month.nunique() == 12 and span >= 330 * _DAY:
        cycles.append("season")
        parts += ["season sine", "season cosine"]
    if (dates != midnights).any() and (is_time_of_day or span >= 0.9 * _DAY):
        cycles.append("time of day")
        parts += ["sine", "cosine"]
    if is_time_of_day:
        return "time of day", parts
    return f"date: {', '.join(cycles) or 'only if far off'}", parts


def _part_values(
    parsed: pd.DataFrame, name: str, parts: list[str], years: list[int], since: str | None
) -> np.ndarray:
    """(rows, parts), with NaN where a date is blank."""
    dates = clock_times(parsed[name])
    days = _days(dates)
    clock_angle = 2 * np.pi * (days % 1)
    season_angle = 2 * np.pi * days / _YEAR_DAYS
    values = {
        "day": np.floor(days),
        "weekend": np.where(np.isnan(days), np.nan, dates.dt.day_of_week >= 5),
        "sine": np.sin(clock_angle),
        "cosine": np.cos(clock_angle),
        "season sine": np.sin(season_angle),
        "season cosine": np.cos(season_angle),
    }
    if "era" in parts:
        years_outside = (dates.dt.year - dates.dt.year.clip(*years)).abs().to_numpy(float)
        era = np.where(years_outside > _ERA_MARGIN_YEARS, UNSEEN, 0.0)
        values["era"] = np.where(np.isnan(days), np.nan, era)
    if "gap" in parts:
        values["gap"] = _days_between(parsed[name], parsed[since])
    return np.column_stack([values[part] for part in parts])


def _days(dates: pd.Series) -> np.ndarray:
    return ((dates - EPOCH) / _DAY).to_numpy(dtype=float)


def _days_between(dates: pd.Series, earlier: pd.Series) -> np.ndarray:
    return (time_between(dates, earlier) / _DAY).to_numpy(dtype=float)


def _follows(dates: pd.Series, others: pd.Series) -> bool:
    """Whether the time between them varies far less than the dates do, as with an order and its delivery."""
    return _spread(_days_between(dates, others)) < _spread(_days(clock_times(dates))) / 3


def _spread(values: np.ndarray) -> float:
    """The median distance from the median."""
    series = pd.Series(values)
    return float((series - series.median()).abs().median())


def _share_of_cycle(sine: pd.Series, cosine: pd.Series) -> pd.Series:
    return np.arctan2(sine, cosine) / (2 * np.pi) % 1


def _span_in_words(days: float) -> str:
    hours = 24 * days
    if days == 1:
        return "1 day"
    if days >= 2:
        return f"{days:,.0f} days"
    if hours >= 2:
        return f"{hours:.1f} h"
    return f"{60 * hours:.0f} min"
