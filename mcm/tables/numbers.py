"""Numbers as people write them: grouped, with either decimal mark, a currency, a percent sign or a unit."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.text import as_text, is_text, sample

_SECONDS = {"ms": 1e-3, "d": 86_400, "day": 86_400, "days": 86_400}
_SECONDS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
_SECONDS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60)
_SECONDS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600)
# Within a family, a cell is converted to its column's unit. Any other unit must be the same throughout.
_FAMILIES: tuple[dict[str, float], ...] = (
    _SECONDS,
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237, "lbs": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1_609.344},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
)
KNOWN_UNITS = frozenset(unit for family in _FAMILIES for unit in family)
_UNIT = r"[A-Za-z°µμ℃℉Ω][A-Za-z°µμ/²³]{0,11}"
_CURRENCY = r" ?([$€£¥₹]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY) ?"
_CLOCK = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_DURATION = (
    rf"-?(\d+ days?,? \+?)?{_CLOCK}"  # 26:30:00, 1 day, 2:30:00
    r"|(\d+ ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?),? ?){2,4}"  # 1h 30m
    r"|P(\d+D)?T(\d+(\.\d+)?[HMS])+"  # PT1H30M
)


def _pattern(decimal: str) -> str:
    point, group = (r"\.", "[, ']") if decimal == "." else (",", "[. ']")
    digits = rf"([1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d+)"  # Also 1,00,000
    return rf"(?i)[+-]?({digits}({point}\d*)?|{point}\d+)(e[+-]?\d+)?"


def _split(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each cell's bare number with a leading minus, and what follows it: a unit, % or nothing."""
    if not text.str.contains(r"[^\d.,+-]|-$").any():
        return text, pd.Series("", text.index, dtype="str")
    text = text.str.replace(_CURRENCY, "", regex=True)
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    suffixed = rf"^(.*\d) ?(%|{_UNIT})$"
    suffixes = text.str.replace(suffixed, r"\2", regex=True).where(text.str.match(suffixed), "")
    return text.str.replace(suffixed, r"\1", regex=True), suffixes


def _is_bare_number(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_pattern(".")) | text.str.fullmatch(_pattern(","))


def _factor(unit: str, wanted: str | None) -> float:
    """NaN if one cannot be turned into the other. A single capital is no unit that we know: 5M, 4G."""
    if unit in ("", "%") or unit.lower() == (wanted or "").lower():
        return 1.0
    source, target = (name.lower() if len(name) > 1 else name for name in (unit, wanted or ""))
    return next(
        (sizes[source] / sizes[target] for sizes in _FAMILIES if {source, target} <= {*sizes}), np.nan
    )


def unit_of(text: pd.Series) -> str | None:
    """The unit that most cells carry, if they agree. Codes such as 1A, 2B and 3rd do not."""
    bare, suffixes = _split(text)
    counts = suffixes[_is_bare_number(bare) & ~suffixes.isin(("", "%"))].value_counts()
    n_durations = text.str.fullmatch(_DURATION).sum()
    if 2 * (counts.sum() + n_durations) < max(1, len(text)):
        return None
    if n_durations:
        return next((unit for unit in counts.index if unit in _SECONDS), "s")
    unit = min(counts.index[counts == counts.max()])
    agreeing = sum(count for other, count in counts.items() if _factor(str(other), unit) > 0)
    return unit if agreeing >= 0.9 * counts.sum() else None


def looks_numeric(text: pd.Series, unit: str | None = None) -> pd.Series:
    return to_numbers(text, ".", unit).notna() | to_numbers(text, ",", unit).notna()


def decimal_mark(columns: Iterable[pd.Series], usual: str | None) -> str | None:
    """The mark that a table's columns of numbers use. `usual` stands if they do not show it."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for cells in filter(is_text, columns):
        text = _split(sample(cells))[0]
        has_bare_hundreds = text.str.fullmatch(r"[+-]?\d{3}").any()
        text = _split(sample(cells[cells.astype("str").str.contains("[.,]")]))[0]
        as_point, as_comma = (text.str.fullmatch(_pattern(mark)) for mark in votes)
        votes["."] += int((as_point & ~as_comma).sum())
        votes[","] += int((as_comma & ~as_point).sum())
        # 1.234 is an ordinary decimal, unless it stands among numbers like 987.
        either = text[as_point & as_comma & (text.str.contains(",") | has_bare_hundreds)]
        if len(either):
            doubtful = (cells.name, either.iloc[0])
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if doubtful is not None and usual is None:
        raise InputError(
            f"Column {doubtful[0]!r} holds {doubtful[1]!r}, where the mark may set off decimals or "
            "thousands. Name the decimal mark with --decimal . or --decimal ,"
        )
    return usual


def _floats(text: pd.Series) -> pd.Series:
    """Through Arrow, which rounds correctly."""
    return pd.Series(text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), text.index)


def to_numbers(cells: pd.Series, decimal: str, unit: str | None = None, *, percent: int = -2) -> pd.Series:
    """Amounts in `unit`, and NaN for all that is not a finite one. A % sign is 10 to the power `percent`."""
    if cells.dtype.kind == "m":
        numbers = cells.dt.total_seconds() * _factor("s", unit or "s")
    elif is_text(cells):
        numbers = _from_text(as_text(cells), decimal, unit, percent)
    else:
        numbers = cells.astype(float)
    return numbers.where(np.isfinite(numbers))


def _from_text(text: pd.Series, decimal: str, unit: str | None, percent: int) -> pd.Series:
    if decimal == ".":
        with suppress(ValueError):
            return _floats(text)  # Most columns need no more, and this is ten times as fast.
    bare, suffixes = _split(text)
    digits = bare.where(bare.str.fullmatch(_pattern(decimal)))
    digits = digits.str.replace("[, ']" if decimal == "." else "[. ']", "", regex=True).str.replace(",", ".")
    # As an exponent, so that 12.3% is the very float that 0.123 is.
    digits = digits.mask(suffixes == "%", (digits + f"e{percent}").mask(digits.str.contains("[eE]")))
    factors = suffixes.map({suffix: _factor(suffix, unit) for suffix in suffixes.unique()})
    numbers = _floats(digits) * factors.to_numpy(float)
    if unit is not None and (is_duration := text.str.fullmatch(_DURATION)).any():
        spans = text.where(is_duration).str.replace(r"^(-?\d+:\d\d)$", r"\1:00", regex=True)
        spans = spans.str.replace(r"(\d ?)d\b", r"\1D", regex=True).str.replace(
            r"(hr|min|sec)s", r"\1", regex=True
        )
        numbers = numbers.fillna(
            pd.to_timedelta(spans, errors="coerce").dt.total_seconds() * _factor("s", unit)
        )
    return numbers
