"""The zone that a column's times were in when a model learnt from it, to which all its times are converted.

Text gives only offsets, so the zone is worked out from them: Denver's times show -07:00 and -06:00, and
change on Denver's days.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.dates import EPOCH
from mcm.tables.options import TimeStyle
from mcm.tables.zones import (
    as_span,
    clock_times,
    doubtful_names,
    has_zone_rules,
    offset_minutes,
    offset_name,
    utc_offsets,
    with_offsets,
)

_REGIONS = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/")
# Each Ramadan they keep UTC, which would let times in UTC pass for those of Central Europe.
_LEFT_OUT = ("Africa/Casablanca", "Africa/El_Aaiun")
_JUDGED_TIMES = 200
_ALL_SEASONS = pd.Timedelta(days=300)
_YEAR = pd.Timedelta(days=365)
_HORIZON = pd.Timestamp("2037", tz="UTC")  # Zones that agree today may have announced that they will part.


def learn_style(times: pd.Series) -> TimeStyle | None:
    """Of a parsed column. None if it holds plain days, which are the same everywhere."""
    clock = clock_times(times)
    offsets = utc_offsets(times).where(has_zone_rules(clock))
    seen = sorted(offsets.dropna().unique().tolist())
    if not seen:
        has_time_of_day = (clock.dropna() != clock.dropna().dt.normalize()).any()
        return TimeStyle([], []) if has_time_of_day else None
    if seen == [0]:
        return TimeStyle(["UTC"], seen)
    if times.dtype.kind == "M" and isinstance(times.dt.tz, ZoneInfo) and times.dt.tz.key:
        return TimeStyle([times.dt.tz.key], seen)

    by_instant = offsets.set_axis(_instants(clock, offsets)).dropna().sort_index()
    # Beside local times, UTC is mostly another way to write them. In London it is the local time.
    zones = _zones_that_fit(by_instant) or _zones_that_fit(by_instant[by_instant != 0])
    return TimeStyle(zones, seen)


def _zones_that_fit(offsets: pd.Series) -> list[str]:
    """`offsets` are indexed by instant, in order. Of zones that keep the same time, one is named."""
    first, last = offsets.index[0], offsets.index[-1]
    is_steady = offsets.nunique() == 1
    fixed = [offset_name(offsets.iloc[0])] if is_steady else []
    has_no_days = last < EPOCH.tz_localize("UTC") + pd.Timedelta(days=2)
    if has_no_days or (is_steady and last - first >= _ALL_SEASONS):
        return fixed

    changes = np.flatnonzero(np.diff(offsets))[:_JUDGED_TIMES]
    spread = np.linspace(0, len(offsets) - 1, _JUDGED_TIMES).astype(int)
    judged = offsets.iloc[np.unique([*changes, *changes + 1, *spread])]
    pairs = list(zip(judged.index.floor("s").to_pydatetime(), judged, strict=True))
    fitting = [zone for zone in _named_zones() if all(_offset(zone, at) == offset for at, offset in pairs)]

    weeks = pd.date_range(last.floor("D") - _YEAR, max(last + _YEAR, _HORIZON), freq="7D").to_pydatetime()
    calendars = {zone: tuple(_offset(zone, week) for week in weeks) for zone in fitting}
    named = {calendar: zone for zone, calendar in calendars.items()}
    counts = Counter(calendars.values())
    # A few months at one offset leave open whether the clocks change. After a change, rare zones are dropped.
    fewest = 0 if is_steady else max(counts.values(), default=0) / 4
    return [named[calendar] for calendar, count in counts.most_common() if count > fewest] or fixed


@cache
def _named_zones() -> tuple[str, ...]:
    zones = (zone for zone in available_timezones() if zone.startswith(_REGIONS))
    return tuple(sorted(zone for zone in zones if zone not in _LEFT_OUT))


@cache
def _rules(zone: str) -> ZoneInfo:
    return ZoneInfo(zone)  # Its own cache holds only eight.


def _offset(zone: str, instant: datetime) -> float:
    local = instant.astimezone(_rules(zone))
    return (local.replace(tzinfo=None) - instant.replace(tzinfo=None)).total_seconds() / 60


def _instants(clock: pd.Series, offsets: pd.Series) -> pd.Series:
    return (clock - as_span(offsets)).where(offsets.notna()).dt.tz_localize("UTC")


def in_home_zone(times: pd.Series, style: TimeStyle, name: str) -> pd.Series:
    """The parsed column `name`, on the clock of its training. A time without an offset is on it already."""
    if len(style.zones) == 1 and times.dtype.kind == "M" and str(times.dt.tz) == style.zones[0]:
        return times
    clock = clock_times(times)
    usual = clock.where(has_zone_rules(clock))
    offsets = utc_offsets(times).where(usual.notna())
    if not style.zones:
        _refuse_foreign_offsets(times, offsets, style, name)
        return times

    possible = pd.DataFrame({zone: _offsets_in(zone, usual, offsets) for zone in style.zones})
    likeliest = possible[style.zones[0]]
    agreed = likeliest.where(possible.eq(likeliest, axis=0).all(axis=1))
    home = offsets.where(possible.eq(offsets, axis=0).any(axis=1), agreed)
    is_unclear = offsets.notna() & home.isna()
    if is_unclear.any():
        raise InputError(
            f"Column {name!r} has {_first(times, is_unclear)}, but the training times do not show whether "
            f"their clocks have changed by then, as they fit both {' and '.join(style.zones[:2])}. Give it "
            "in local time, or fit on times that span a year or have a named zone."
        )
    moved = clock + as_span(home - offsets)
    # A time of day without a date stays without one when it is moved across midnight.
    moved = moved.mask(usual.dt.normalize() == EPOCH, EPOCH + (moved - moved.dt.normalize()))
    if (home == likeliest)[clock.notna()].all():  # Far faster than times that each have their own zone
        return _instants(moved, home).dt.tz_convert(style.zones[0])
    return with_offsets(moved, home)


def _offsets_in(zone: str, clock: pd.Series, written: pd.Series) -> pd.Series:
    """That zone's offset at each instant or, for a time without an offset, when its clocks showed that."""
    on_its_clock = clock.mask(written.notna()).dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    return utc_offsets(_instants(clock, written).dt.tz_convert(zone)).fillna(utc_offsets(on_its_clock))


def _refuse_foreign_offsets(times: pd.Series, offsets: pd.Series, style: TimeStyle, name: str) -> None:
    """Without a zone to convert to, each time counts by its own clock, which must be the local one."""
    is_new = offsets.notna() & ~offsets.isin(style.offsets)
    is_one_place = bool(style.offsets) and max(style.offsets) - min(style.offsets) <= 60
    is_foreign = is_new if is_one_place else is_new & (offsets == 0)
    if is_foreign.any():
        cause = "are in no one zone" if style.offsets else "name no zone"
        raise InputError(
            f"Column {name!r} has {_first(times, is_foreign)}, which cannot be put on the clock of the "
            f"training times, as those {cause}. Give the local time, or fit on times in one zone."
        )


def _first(times: pd.Series, is_meant: pd.Series) -> str:
    return f"{times[is_meant].iloc[0]} in row {times[is_meant].index[0]}"


def refuse_doubtful_names(zones: set[str]) -> None:
    """A name such as IST does no harm only if all times have it, in training and since."""
    meanings = {zone if offset_minutes(zone) is None else offset_minutes(zone) for zone in zones}
    if len(meanings) > 1 and (doubtful := doubtful_names(zones)):
        name = min(doubtful)
        raise InputError(
            f"The time zone {name!r} may mean several offsets, so its times cannot be compared with those in "
            f"{min(zones - {name})}, of this table or of training. Write offsets such as +05:30 in its place."
        )


def is_home_name(name: str, styles: Iterable[TimeStyle]) -> bool:
    """Whether a doubtful name is what a zone of training calls itself, as Kolkata's does IST."""
    if not doubtful_names({name}):
        return False
    homes = [zone for style in styles for zone in style.zones]
    seasons = [pd.Timestamp(day, tz=zone) for zone in homes for day in ("2024-01-15", "2024-07-15")]
    return any(
        time.tzname() == name and offset_minutes(name) in (None, time.utcoffset().total_seconds() / 60)
        for time in seasons
    )
