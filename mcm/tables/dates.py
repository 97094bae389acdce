"""Dates and times of day as people write them."""

import re

import pandas as pd

from mcm.errors import InputError
from mcm.tables.options import Notation
from mcm.tables.text import as_text, is_text
from mcm.tables.zones import (
    clock_times,
    holds_times,
    offset_name,
    utc_offsets,
    with_offsets,
    without_zone,
    written_offsets,
    written_zones,
)

EPOCH = pd.Timestamp("1970-01-01")  # A time of day without a date falls on this day.
_STRPTIME_EPOCH = pd.Timestamp("1900-01-01")
_UNIX_SECONDS = (3e8, 5e9)
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-05-31
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",  # 31.05.2024
    r"\d\d?[-/]\d\d?[-/]\d\d|[0-3]\d\.[01]\d\.\d\d",  # 5/31/24, 31.05.24
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}",  # 31 May 2024
    r"[A-Za-z]{3,9} \d\d?, \d{4}",  # May 31, 2024
)
_DATE = rf"({'|'.join(_DAYS)})(,?[ T]\d\d?:\d\d.*)?"
_TIME = r"(?i)([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
_DAY_AND_TIME = r"^(.*?),?[ T](\d\d?:\d\d.*)$"
_YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b,?(.*)"
_FORMAT_OF_A_TIME = re.compile(r"[^%]*(%[HIMSfpzZ][^%]*)+")
_LONGER_THAN_A_DAY = r"(2[4-9]|[3-9]\d|\d{3,}):[0-5]\d|\d+ days?\b"
# Applied in order, these turn the ways to write a twelve-hour time into one: 9:30 am.
_TWELVE_HOUR_FORMS = {
    r"(?i)(\d) ?([ap])\.? ?m\b\.?": r"\1 \2m",  # 9:30 a.m.
    r"(?i)(\d:\d\d) ?([ap])$": r"\1 \2m",  # 9:30a
    r"(?i)(^| )(\d\d?)\.(\d\d [ap]m)": r"\1\2:\3",  # 9.30 am
    r"(?i)(^| )(\d\d?) ([ap]m)": r"\1\2:00 \3",  # 9 am
    r"(?i)^(12(:00)? )?noon$": "12:00 pm",
    r"(?i)^(12(:00)? )?midnight$": "12:00 am",
}


def looks_dated(text: pd.Series, date_format: str | None) -> pd.Series:
    plain = _with_plain_times(text)
    found = plain.str.fullmatch(_DATE)
    if date_format is not None:
        found |= _as_stated(without_zone(plain), date_format).notna()
    if text.str.match(_LONGER_THAN_A_DAY).any():  # Then the other times are durations too.
        return found
    return found | without_zone(plain).str.fullmatch(_TIME)


def are_packed_dates(text: pd.Series, date_format: str) -> bool:
    """Whether numbers are dates in a stated format such as %d%m%Y. Few quantities pass for a month."""
    if "%m" not in date_format:
        return False
    text = _with_leading_zero(text, date_format)
    return bool((_parse(text, date_format).dt.strftime(date_format) == text).mean() >= 0.9)


def shown_order(text: pd.Series) -> bool | None:
    """Whether the day comes first, if any of the dates shows it."""
    n_day_first = text.str.match(r"(1[3-9]|[23]\d)[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d\d").sum()
    n_month_first = text.str.match(r"\d\d?[-/.](1[3-9]|[23]\d)[-/.]\d\d").sum()
    if n_day_first == n_month_first:
        return None
    return bool(n_day_first > n_month_first)


def from_numbers(numbers: pd.Series) -> pd.Series:
    """A spreadsheet's serial days, 20240531, and Unix seconds. For our times, their ranges do not overlap."""
    serial = pd.to_datetime(numbers.where(numbers.between(20_000, 80_000)), unit="D", origin="1899-12-30")
    digits = numbers.where(numbers.between(1900_00_00, 2200_00_00) & (numbers % 1 == 0))
    packed = _parse(digits.astype("Int64").astype("str"), "%Y%m%d")
    unix = pd.to_datetime(numbers.where(numbers.between(*_UNIX_SECONDS)), unit="s")
    return _to_the_second(serial).fillna(packed).fillna(_to_the_second(unix))


def _to_the_second(dates: pd.Series) -> pd.Series:
    return dates.dt.round("s").dt.as_unit("us")


def to_dates(cells: pd.Series, notation: Notation) -> pd.Series:
    """A parsed column of dates, as `zones.py` describes it, with NaT for all that is not a date."""
    if cells.dtype.kind == "M":
        return cells
    if holds_times(cells):
        return with_offsets(clock_times(cells), utc_offsets(cells))
    name, text = str(cells.name), _with_plain_times(as_text(cells))
    minutes = written_offsets(text)
    if notation.date_format is not None:
        return with_offsets(_with_format(without_zone(text), notation.date_format), minutes)
    clock = _recognised(without_zone(text), notation.day_first.get(name), was_text=is_text(cells))
    # Unix seconds count in UTC. A model whose times had no zone can only take them as its own clock.
    if name not in notation.times or notation.times[name].offsets:
        digits = text.where(text.str.fullmatch(r"\d{9,10}([.,]\d*)?")).str.replace(",", ".")
        minutes = minutes.mask(digits.astype(float).between(*_UNIX_SECONDS), 0)
    return with_offsets(clock, minutes)


def zones_in(cells: pd.Series) -> set[str]:
    """The names and offsets that a column's times come with."""
    if holds_times(cells):
        return {offset_name(minutes) for minutes in utc_offsets(cells).dropna().unique()}
    if not is_text(cells):
        return set()
    return set(written_zones(_with_plain_times(as_text(cells))).dropna())


def _with_plain_times(text: pd.Series) -> pd.Series:
    if not text.str.contains(r"(?i)\d ?[ap]|noon|midnight").any():
        return text
    for pattern, replacement in _TWELVE_HOUR_FORMS.items():
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def _recognised(text: pd.Series, day_first: bool | None, *, was_text: bool) -> pd.Series:
    """Dates in any of the usual forms."""
    dates = _iso_or_time_of_day(text)
    rest = text.where(dates.isna())
    if rest.isna().all():
        return dates
    if was_text:
        dates = dates.fillna(_parse(_year_first(rest, day_first), "mixed"))
    return dates.fillna(from_numbers(pd.to_numeric(rest.str.replace(",", "."), errors="coerce")))


def _with_format(text: pd.Series, date_format: str) -> pd.Series:
    """Dates in the stated format. A workbook's own dates, and other columns, may be in ISO 8601 beside it."""
    dates = _as_stated(text, date_format)
    if _FORMAT_OF_A_TIME.fullmatch(date_format):
        dates += EPOCH - _STRPTIME_EPOCH
    rest = text.where(dates.isna())
    if rest.isna().all():
        return dates
    if re.search("%Y.*%d.*%m", date_format):
        # Then 2024/01/13 is a mistake. Only with dashes, where the format has none, is it surely ISO 8601.
        if "-" not in date_format:
            dates = dates.fillna(_parse(rest.where(rest.str.match(r"\d{4}-")), "ISO8601"))
        return dates.fillna(_times_of_day(rest))
    return dates.fillna(_iso_or_time_of_day(rest))


def _as_stated(text: pd.Series, date_format: str) -> pd.Series:
    """The cells in that format. If it is a format of days, a time of day may follow."""
    date_format = _for_plain_text(date_format)
    dates = _parse(_with_leading_zero(text, date_format), date_format)
    rest = text.where(dates.isna() & text.str.match(_DAY_AND_TIME))
    if rest.isna().all() or "%M" in date_format:
        return dates
    days = _parse(rest.str.replace(_DAY_AND_TIME, r"\1", regex=True), date_format)
    times = _times_of_day(rest.str.replace(_DAY_AND_TIME, r"\2", regex=True))
    return dates.fillna(days + (times - EPOCH))


def _for_plain_text(date_format: str) -> str:
    """The format of cells that have lost their zone, and whose times `_with_plain_times` has rewritten."""
    date_format = date_format.replace("%z", "").replace("%Z", "").strip()
    return re.sub(r"%I(?:[:.]%M)?(:%S)? ?%p", r"%I:%M\1 %p", date_format)


def _with_leading_zero(text: pd.Series, date_format: str) -> pd.Series:
    """Stored as a number, 01022024 has become 1022024, or 1022024.0."""
    if not re.fullmatch("(%[dmYy])+", date_format):
        return text
    return text.str.removesuffix(".0").str.zfill(len(EPOCH.strftime(date_format)))


def _iso_or_time_of_day(text: pd.Series) -> pd.Series:
    # A bare 2024 would pass for ISO 8601, but among dates it is more likely a slip.
    dates = _parse(text.mask(text.str.fullmatch(r"\d{1,7}(\.\d*)?")), "ISO8601")
    return dates.fillna(_times_of_day(text))


def _times_of_day(text: pd.Series) -> pd.Series:
    return _parse(f"{EPOCH:%Y-%m-%d} " + text.where(text.str.fullmatch(_TIME)), "mixed")


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    try:
        parsed = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {date_format!r} is no format like %d/%m/%Y: {error}") from error
    return parsed.dt.tz_localize(None).dt.as_unit("us")


def _year_first(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Left to itself, the parser would swap day and month cell by cell, wherever that makes a date."""
    text = text.where(text.str.fullmatch(_DATE))
    pieces = text.str.extract(_YEAR_LAST)
    first, second, year, time = pieces[0], pieces[2], pieces[3], pieces[4]
    is_unclear = first.notna() & (first.astype(float) != second.astype(float))
    if day_first is None and is_unclear.any():
        raise InputError(
            f"Column {text.name!r} holds {text[is_unclear].iloc[0]!r}, where the day or the month may come "
            "first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y."
        )
    day, month = (first, second) if day_first else (second, first)
    with_century = ("20" + year).where(year < "69", "19" + year)
    year = year.mask(year.str.len() == 2, with_century)
    text = text.mask(first.notna(), year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + time)
    has_no_such_month = text.str.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)")
    return text.mask(has_no_such_month)
