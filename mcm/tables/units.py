"""Units of measure: which spellings mean one unit, and how units convert into each other."""

import re
from functools import cache

import numpy as np

_PREFIXES = {"µ": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9}
_PREFIXED_SYMBOLS = ("W", "Wh", "V", "A", "Ah", "Hz", "J", "Pa", "N", "Ω")
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3_600, "d": 86_400, "wk": 604_800}
# Units convert within a family. Any other unit must be the same throughout its column.
_FAMILIES: list[dict[str, float]] = [
    _SECONDS,
    {"mo": 1, "yr": 12},
    {"µg": 1e-6, "mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "yd": 0.9144, "mi": 1_609.344},
    {"µl": 1e-6, "ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
]
for _base in _PREFIXED_SYMBOLS:
    _FAMILIES.append({prefix + _base: size for prefix, size in _PREFIXES.items()})
_SYMBOLS = {symbol for family in _FAMILIES for symbol in family}

# In lower case. Each may have a plural s.
_OTHER_NAMES = {
    "ms": "msec millisecond",
    "s": "sec second",
    "min": "min minute",
    "h": "hr hour",
    "d": "day",
    "wk": "wk week",
    "mo": "mo month",
    "yr": "yr year",
    "µg": "ug mcg microgram",
    "mg": "milligram",
    "g": "gram gramme gm",
    "kg": "kg kilo kilogram",
    "t": "tonne",
    "oz": "oz ounce",
    "lb": "lb pound",
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre",
    "m": "meter metre",
    "km": "km kilometer kilometre",
    "in": "inch inches",
    "ft": "foot feet",
    "yd": "yd yard",
    "mi": "mile",
    "ml": "milliliter millilitre",
    "l": "l liter litre ltr",
    "W": "watt",
    "kW": "kilowatt",
    "MW": "megawatt",
    "V": "volt",
    "A": "amp ampere",
    "Ω": "ohm",
}
_SYMBOL_BY_NAME = {name: symbol for symbol, names in _OTHER_NAMES.items() for name in names.split()}

# What may follow a number: kg, oz., km/h, fl. oz.
UNIT_PATTERN = r"(?:(?i:fl|sq|cu)\.? )?[A-Za-z°µμ℃℉Ω][A-Za-z°µμΩ/²³]{0,11}\.?"
_BITS = re.compile(r"[KMGT]b(ps)?")
_LONGEST_PREFIXED_SYMBOL = 4


def _plain(unit: str) -> str:
    """Without periods and spaces, and with one of the two characters for micro."""
    return re.sub(r"[. ]", "", unit).replace("μ", "µ")


def _may_be_mega(unit: str) -> bool:
    """Whether its first letter is a capital M on purpose, as in Mg and MeV but not in MPH."""
    if not unit.startswith("M") or len(unit) > _LONGEST_PREFIXED_SYMBOL:
        return False
    return len(unit) == 1 or not unit.isupper()


@cache
def known_symbol(unit: str) -> str | None:
    """The symbol of a unit that converts. Letter case counts only where it could change the meaning."""
    unit = _plain(unit)
    if unit in _SYMBOLS:
        return unit
    for name in (unit.lower(), unit.lower().removesuffix("s")):
        if name in _SYMBOL_BY_NAME:
            return _SYMBOL_BY_NAME[name]
    if _may_be_mega(unit) or (len(unit) == 1 and unit.isupper()):  # 4G is no mass.
        return None
    alike = [symbol for symbol in _SYMBOLS if symbol.lower() == unit.lower()]
    return alike[0] if len(alike) == 1 else None


def _key(unit: str) -> str:
    """What two spellings of one unit have in common, be it known or not."""
    symbol = known_symbol(unit)
    if symbol is not None:
        return symbol
    unit = _plain(unit)
    if "/" in unit:
        return "/".join(_key(part) for part in unit.split("/"))
    if _BITS.fullmatch(unit):
        return f"{unit} in bits"
    if _may_be_mega(unit):
        return unit.capitalize()
    if len(unit) > _LONGEST_PREFIXED_SYMBOL:  # A word, which may be in the plural
        return unit.lower().removesuffix("s")
    return unit.lower()


def factor(unit: str, wanted: str) -> float:
    """What an amount in `unit` is multiplied by to be in `wanted`, or NaN if the two do not convert."""
    if _key(unit) == _key(wanted):
        return 1.0
    source, target = known_symbol(unit), known_symbol(wanted)
    for sizes in _FAMILIES:
        if source in sizes and target in sizes:
            return sizes[source] / sizes[target]
    return np.nan


def measures_time(unit: str) -> bool:
    return known_symbol(unit) in _SECONDS
