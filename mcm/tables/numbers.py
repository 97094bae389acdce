"""Numbers as people write them: grouped, with either decimal mark, a currency, a percent sign or a unit."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.currencies import without_currency
from mcm.tables.rounding import widened
from mcm.tables.text import as_text, is_text, sample
from mcm.tables.units import UNIT_PATTERN, factor, measures_time

_CLOCK = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_DURATION = (
    rf"-?(\d+ days?,? \+?)?{_CLOCK}"  # 26:30:00, 1 day, 2:30:00
    r"|(\d+ ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)\.?,? ?){2,4}"  # 1h 30m
    r"|P(\d+D)?T(\d+(\.\d+)?[HMS])+"  # PT1H30M
)
_GROUP_MARKS = {".": "[, ']", ",": "[. ']"}  # By decimal mark
_LEAST_AGREEING_SHARE = 0.9


def _pattern(decimal: str) -> str:
    point, group = f"[{decimal}]", _GROUP_MARKS[decimal]
    in_threes = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    in_lakhs = rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}"  # 1,00,000
    return rf"(?i)[+-]?(({in_threes}|{in_lakhs}|\d+)({point}\d*)?|{point}\d+)(e[+-]?\d+)?"


def _split(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each cell's bare number with a leading minus, and what follows it: a unit, % or nothing."""
    if not text.str.contains(r"[^\d.,+-]|-$").any():
        return text, pd.Series("", text.index, dtype="str")
    text = without_currency(text)
    for negative in (r"^\((.+)\)$", r"^(.+)-$"):  # As accountants write it
        text = text.str.replace(negative, r"-\1", regex=True)
    suffixed = rf"^(.*\d) ?(%|{UNIT_PATTERN})$"
    suffixes = text.str.replace(suffixed, r"\2", regex=True).where(text.str.match(suffixed), "")
    return text.str.replace(suffixed, r"\1", regex=True), suffixes


def is_percentage(text: pd.Series) -> pd.Series:
    return _split(text)[1] == "%"


def unit_counts(text: pd.Series) -> pd.Series:
    """How many cells are a number followed by each unit, the commonest first."""
    bare, suffixes = _split(text)
    is_number = bare.str.fullmatch(_pattern(".")) | bare.str.fullmatch(_pattern(","))
    units = suffixes[is_number & ~suffixes.isin(("", "%"))].str.removesuffix(".")
    return units.value_counts().sort_index().sort_values(ascending=False, kind="stable")


def unit_of(text: pd.Series) -> str | None:
    """The unit that most cells carry, if they agree. Codes such as 1A, 2B and 3rd do not."""
    if not text.str.contains(r"[^\d.,+-]").any():
        return None
    counts = unit_counts(text)
    n_durations = text.str.fullmatch(_DURATION).sum()
    if counts.sum() + n_durations < len(text) / 2:
        return None
    if n_durations:
        return next(filter(measures_time, counts.index), "s")
    commonest = counts.index[0]
    converts = [factor(unit, commonest) > 0 for unit in counts.index]
    if counts[converts].sum() < _LEAST_AGREEING_SHARE * counts.sum():
        return None
    return commonest


def looks_numeric(text: pd.Series, unit: str | None = None) -> pd.Series:
    is_number = to_numbers(text, ".", unit).notna()
    if is_number.all():
        return is_number
    return is_number | to_numbers(text, ",", unit).notna()


def decimal_mark(columns: Iterable[pd.Series], usual: str | None) -> str | None:
    """The mark that a table's columns of numbers use. `usual` stands if they do not show it."""
    n_points = n_commas = 0
    doubtful = None
    for cells in columns:
        marked = _split(sample(cells[cells.astype("str").str.contains(r"\d[.,]|[.,]\d")]))[0]
        as_point = marked.str.fullmatch(_pattern(".")).to_numpy()
        as_comma = marked.str.fullmatch(_pattern(",")).to_numpy()
        n_points += (as_point & ~as_comma).sum()
        n_commas += (as_comma & ~as_point).sum()
        if n_points or n_commas:
            continue
        either = marked[as_point & as_comma]
        # 1.234 is an ordinary decimal, unless it stands among numbers like 987.
        if not _split(sample(cells))[0].str.fullmatch(r"[+-]?\d{3}").any():
            either = either[either.str.contains(",")]
        if len(either):
            doubtful = (cells.name, either.iloc[0])
    if n_points or n_commas:
        return "," if n_commas > n_points else "."
    if doubtful is not None and usual is None:
        raise InputError(
            f"Column {doubtful[0]!r} holds {doubtful[1]!r}, where the mark may set off decimals or "
            "thousands. Name the decimal mark with --decimal . or --decimal ,"
        )
    return usual


def to_numbers(cells: pd.Series, decimal: str, unit: str | None = None) -> pd.Series:
    """Amounts in `unit`, and NaN for all that is not a finite one."""
    if cells.dtype.kind == "m":
        numbers = cells.dt.total_seconds() * _suffix_factor("s", unit)
    elif is_text(cells):
        numbers = _from_text(cells, decimal, unit)
    elif is_narrow_float(cells):
        numbers = pd.Series(widened(cells.to_numpy(na_value=np.nan)), cells.index, name=cells.name)
    else:
        numbers = cells.astype(float)
    return numbers.where(np.isfinite(numbers))


def is_narrow_float(cells: pd.Series) -> bool:
    return cells.dtype.kind == "f" and cells.dtype.itemsize < 8


def _from_text(cells: pd.Series, decimal: str, unit: str | None) -> pd.Series:
    text = as_text(cells)
    if decimal == ".":
        with suppress(ValueError):
            return _floats(text)  # Most columns need no more, and this is ten times as fast.
    bare, suffixes = _split(text)
    digits = bare.where(bare.str.fullmatch(_pattern(decimal)))
    digits = digits.str.replace(_GROUP_MARKS[decimal], "", regex=True).str.replace(",", ".")
    # As an exponent, so that 12.3% is the very float that 0.123 is.
    hundredths = (digits + "e-2").mask(digits.str.contains("[eE]"))
    digits = digits.mask(suffixes == "%", hundredths)

    factors = {suffix: _suffix_factor(suffix, unit) for suffix in suffixes.unique()}
    numbers = _floats(digits) * suffixes.map(factors).to_numpy(float)
    if unit is None:
        return numbers
    return numbers.fillna(_duration_seconds(text) * factor("s", unit))


def _suffix_factor(suffix: str, unit: str | None) -> float:
    if suffix == "" or (suffix == "%" and unit is None):
        return 1.0
    return np.nan if unit is None else factor(suffix, unit)


def _duration_seconds(text: pd.Series) -> pd.Series:
    """NaN for all that is not written like 26:30:00 or 1h 30m."""
    spans = text.where(text.str.fullmatch(_DURATION))
    as_pandas_writes_them = {
        r"^(-?\d+:\d\d)$": r"\1:00",
        r"([a-z])\.": r"\1",
        r"(\d ?)d\b": r"\1D",
        r"(hr|min|sec)s": r"\1",
    }
    for pattern, replacement in as_pandas_writes_them.items():
        spans = spans.str.replace(pattern, replacement, regex=True)
    return pd.to_timedelta(spans, errors="coerce").dt.total_seconds()


def _floats(text: pd.Series) -> pd.Series:
    """Through Arrow, which rounds correctly."""
    return pd.Series(text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), text.index)
