"""Dates and times of day as people write them."""

import pandas as pd

from mcm.errors import InputError
from mcm.tables.options import Offsets
from mcm.tables.text import as_text, is_text
from mcm.tables.zones import (
    clock_times,
    holds_times,
    utc_offsets,
    with_offsets,
    without_zone,
    written_offsets,
)

EPOCH = pd.Timestamp("1970-01-01")  # A time of day without a date falls on this day.
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-05-31
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",  # 31.05.2024
    r"\d\d?[-/]\d\d?[-/]\d\d|[0-3]\d\.[01]\d\.\d\d",  # 5/31/24, 31.05.24
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}",  # 31 May 2024
    r"[A-Za-z]{3,9} \d\d?, \d{4}",  # May 31, 2024
)
_DATE = rf"({'|'.join(_DAYS)})(,?[ T]\d\d?:\d\d.*)?"
_TIME = r"(?i)([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
_YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b,?(.*)"


def looks_dated(text: pd.Series, date_format: str | None) -> pd.Series:
    found = text.str.fullmatch(_DATE)
    if date_format is not None:
        found |= _parse(text, date_format).notna()
    if text.str.match(
        r"(2[4-9]|[3-9]\d|\d{3,}):[0-5]\d|\d+ days?\b"
    ).any():  # Then the rest are durations too.
        return found
    return found | without_zone(text).str.fullmatch(_TIME)


def shown_order(text: pd.Series) -> bool | None:
    """Whether the day comes first, if any of the dates shows it."""
    day_first = text.str.match(r"(1[3-9]|[23]\d)[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d\d").sum()
    month_first = text.str.match(r"\d\d?[-/.](1[3-9]|[23]\d)[-/.]\d\d").sum()
    return None if day_first == month_first else bool(day_first > month_first)


def from_numbers(numbers: pd.Series) -> pd.Series:
    """A spreadsheet's serial days, 20240531, and Unix seconds. For our times, their ranges do not overlap."""
    serial = pd.to_datetime(numbers.where(numbers.between(20_000, 80_000)), unit="D", origin="1899-12-30")
    packed = numbers.where(numbers.between(1900_00_00, 2200_00_00) & (numbers % 1 == 0))
    unix = pd.to_datetime(numbers.where(numbers.between(3e8, 5e9)), unit="s")
    forms = [serial, _parse(packed.astype("Int64").astype("str"), "%Y%m%d"), unix]
    first, second, third = (dates.dt.round("s").dt.as_unit("us") for dates in forms)
    return first.fillna(second).fillna(third)


def to_dates(
    cells: pd.Series, date_format: str | None, day_first: bool | None, offsets: Offsets
) -> pd.Series:
    """A parsed column of dates, as `zones.py` describes it, with NaT for all that is not a date."""
    if cells.dtype.kind == "M" and offsets == "kept":
        return cells
    if holds_times(cells):
        clock, minutes = clock_times(cells), utc_offsets(cells)
    else:
        text = as_text(cells)
        if date_format is not None:
            date_format = date_format.replace("%z", "").replace("%Z", "").strip()
        clock = _from_text(without_zone(text), date_format, day_first, is_text(cells))
        minutes = written_offsets(text)
    if offsets == "dropped":
        return clock
    if offsets == "converted":
        return clock - pd.to_timedelta(minutes.fillna(0), "min")
    return with_offsets(clock, minutes)


def _from_text(text: pd.Series, date_format: str | None, day_first: bool | None, was_text: bool) -> pd.Series:
    text = text.mask(text.str.fullmatch(_TIME), f"{EPOCH:%Y-%m-%d} " + text)
    # A bare 2024 would pass for ISO 8601, but among dates it is more likely a slip.
    dates = _parse(text.mask(text.str.fullmatch(r"\d{1,7}(\.\d*)?")), "ISO8601")
    rest = text.where(dates.isna())
    if rest.notna().any() and date_format:
        dates = dates.fillna(_parse(rest, date_format))
    elif rest.notna().any():
        if was_text:
            dates = dates.fillna(_parse(_year_first(rest, day_first), "mixed"))
        dates = dates.fillna(from_numbers(pd.to_numeric(rest.str.replace(",", "."), errors="coerce")))
    return dates


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    try:
        parsed = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"--date-format {date_format!r} is no format like %d/%m/%Y: {error}") from error
    return parsed.dt.tz_localize(None).dt.as_unit("us")


def _year_first(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Left to itself, the parser would swap day and month cell by cell, wherever that makes a date."""
    text = text.where(text.str.fullmatch(_DATE))
    first, _, second, year, time = (cells for _, cells in text.str.extract(_YEAR_LAST).items())
    unclear = first.notna() & (first.astype(float) != second.astype(float))
    if day_first is None and unclear.any():
        raise InputError(
            f"Column {text.name!r} holds {text[unclear].iloc[0]!r}, where the day or the month may come "
            "first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y."
        )
    day, month = (first, second) if day_first else (second, first)
    year = year.mask(year.str.len() == 2, ("20" + year).where(year < "69", "19" + year))
    text = text.mask(first.notna(), year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + time)
    return text.mask(text.str.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)"))
