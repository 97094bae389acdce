"""Times with an offset from UTC. The clock says when in the day it was, and the offset how much time passed.

A parsed column of dates has no zone, or one zone, or else holds `datetime` objects that each have their own.
"""

import datetime

import pandas as pd
from pandas.api import types

# Names that mean several zones, such as IST, are absent. For CST, see `doubtful_names`.
_HOURS_BY_NAME = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "NZST": 12, "NZDT": 13},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_AMERICAN_NAMES = {"EST", "EDT", "CDT", "MST", "MDT", "PST", "PDT"}
_ZONE = r"Z|[A-Z]{3,4}|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|(?:UTC|GMT)[+-]\d(?::\d\d)?"
_TIME_AND_ZONE = rf"^(.*:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?) ?({_ZONE})$"


def without_zone(text: pd.Series) -> pd.Series:
    return text.str.replace(_TIME_AND_ZONE, r"\1", regex=True)


def written_zones(text: pd.Series) -> pd.Series:
    """The name or the offset that follows each time, and NaN where there is none."""
    return text.where(text.str.match(_TIME_AND_ZONE)).str.replace(_TIME_AND_ZONE, r"\2", regex=True)


def written_offsets(text: pd.Series) -> pd.Series:
    """The offset that follows each time, in minutes. NaN where there is none, or an unknown name."""
    zones = written_zones(text)
    return zones.map({zone: offset_minutes(zone) for zone in zones.dropna().unique()}).astype(float)


def doubtful_names(zones: set[str]) -> set[str]:
    """Those that do not say what offset they stand for. CST may be China's, unless beside American names."""
    doubtful = {zone for zone in zones if offset_minutes(zone) is None}
    if "CST" in zones and not zones & _AMERICAN_NAMES:
        doubtful.add("CST")
    return doubtful


def offset_name(minutes: float) -> str:
    """Such as UTC-07:00, which pandas takes as a zone."""
    return str(_zone(minutes))


def offset_minutes(zone: str) -> float | None:
    if zone.isalpha():
        return 60 * _HOURS_BY_NAME[zone] if zone in _HOURS_BY_NAME else None
    signed = zone.removeprefix("UTC").removeprefix("GMT").replace(":", "")
    digits = int(signed[1:])
    hours, minutes = divmod(digits, 100) if len(signed) > 3 else (digits, 0)
    if hours >= 24:
        return None
    size = 60 * hours + minutes
    return -size if signed.startswith("-") else size


def with_offsets(clock: pd.Series, offsets: pd.Series) -> pd.Series:
    """A parsed column, from times on the clock and their offsets in minutes."""
    offsets = offsets.where(has_zone_rules(clock))
    in_use = offsets.dropna().unique()
    if len(in_use) == 0:
        return clock
    if len(in_use) == 1 and offsets.count() == clock.count():
        return clock.dt.tz_localize(_zone(in_use[0]))
    times = clock.to_numpy(dtype=object, copy=True)
    for minutes in in_use:
        has_it = (offsets == minutes).to_numpy()
        times[has_it] = clock[has_it].dt.tz_localize(_zone(minutes)).to_numpy(dtype=object)
    return pd.Series(times, clock.index, dtype=object)


def has_zone_rules(clock: pd.Series) -> pd.Series:
    """False for a blank, and for a stand-in such as 9999-12-31, which an offset may push off the calendar."""
    return clock.dt.year.between(1700, 2200)


def as_span(minutes: pd.Series) -> pd.Series:
    """Zero for NaN. In seconds, as adding nanoseconds would fail for far dates."""
    return pd.to_timedelta((60 * minutes.fillna(0)).round().astype("int64"), "s")


def _zone(minutes: float) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(minutes=minutes))


def holds_times(cells: pd.Series) -> bool:
    """Whether the cells are in one of the forms of a parsed column of dates."""
    if cells.dtype.kind == "M":
        return True
    return types.is_object_dtype(cells) and types.infer_dtype(cells.dropna()) == "datetime"


def clock_times(times: pd.Series) -> pd.Series:
    """What the clock on the wall showed."""
    if times.dtype.kind == "M":
        return times.dt.tz_localize(None)
    offsets = as_span(utc_offsets(times))
    return (pd.to_datetime(times, utc=True).dt.tz_localize(None) + offsets).dt.as_unit("us")


def utc_offsets(times: pd.Series) -> pd.Series:
    """In minutes, and NaN where a time has none."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        offsets = times.dt.tz_localize(None) - times.dt.tz_convert(None)
    elif times.dtype.kind == "M":
        return pd.Series(float("nan"), times.index)
    else:
        offsets = pd.to_timedelta(times.map(lambda time: time.utcoffset(), na_action="ignore").astype(object))
    return offsets.dt.total_seconds() / 60


def clock_change(times: pd.Series, earlier: pd.Series) -> pd.Series:
    """How far the clock was put forward between two times of each row. Zero if either has no offset."""
    return as_span(utc_offsets(times) - utc_offsets(earlier))


def time_between(times: pd.Series, earlier: pd.Series) -> pd.Series:
    return clock_times(times) - clock_times(earlier) - clock_change(times, earlier)
