"""Numbers and lists as words. The templates use these as filters."""

from collections.abc import Iterable
from typing import Any


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{max(1, round(1_000 * seconds))} ms"
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3_600, 48)):
        amount = seconds / size
        if amount < below:
            decimals = 1 if 0 < amount < 10 else 0
            return f"{amount:.{decimals}f} {unit}"
    return f"{seconds / 86_400:.1f} days"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def signed(number: float) -> str:
    return f"{number:+z.3f}"


def p_text(p: float) -> str:
    """Rounding never carries it across 0.05."""
    if p < 0.0001:
        return "< 0.0001"
    return "< 0.05" if p < 0.05 and f"{p:.2g}" == "0.05" else f"{p:.2g}"


def span(counts: Iterable[int]) -> str:
    fewest, *others = sorted(set(counts))
    return f"{fewest:,} to {others[-1]:,}" if others else f"{fewest:,}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def sentences(*parts: str) -> str:
    """Those that are not empty, as one text."""
    return " ".join(part for part in parts if part)


def some(names: Iterable[Any], most: int = 10, separator: str = ", ") -> str:
    """A list for a sentence, which stays short with a hundred datasets."""
    distinct = list(dict.fromkeys(map(str, names)))
    if len(distinct) == most + 1:  # Its name is no longer than "and 1 more".
        most += 1
    if any(separator in name for name in distinct):  # Such as "wine, 1% contaminated"
        separator = "; "
    listed = separator.join(distinct[:most])
    return f"{listed} and {len(distinct) - most:,} more" if len(distinct) > most else listed


def in_a_row(parts: Iterable[str], word: str = "and") -> str:
    """Such as `a, b and c`."""
    *first, last = parts
    return f"{', '.join(first)} {word} {last}" if first else last


def plain(value: Any) -> str:
    """A part of a study file."""
    if isinstance(value, dict):
        return " ".join(f"{key}={plain(item)}" for key, item in value.items()) or "none"
    return some(value, separator=",") if isinstance(value, list) else str(value)


FILTERS = (capitalised, counted, duration, in_a_row, p_text, percent, plain, signed, some, span)
