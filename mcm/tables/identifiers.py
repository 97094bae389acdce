"""Tells columns that name or count rows from columns that measure something.

Whole numbers look the same either way, so this goes by the column's name, and the numbers must bear it out.
"""

import re

import numpy as np
import pandas as pd

from mcm.tables.columns import MAX_CATEGORIES

MIN_ROWS_TO_JUDGE = 20

# These patterns match a name's words, in lower case and joined by spaces.
_NUMBERED_THING = (
    "account|acct|application|badge|batch|booking|card|case|claim|client|contract|customer|cust|document|"
    "employee|emp|flight|id|invoice|item|licen[cs]e|lot|member|model|order|part|passport|patient|policy|"
    "product|provider|receipt|record|reference|registration|row|serial|store|student|supplier|ticket|"
    "tracking|transaction|user|vendor"
)
_CODE_NAME = re.compile(
    rf"(.* )?(id|uuid|guid|key|code|sku|({_NUMBERED_THING}) ?(id|no|nr|num|number|code))|.+ (no|nr)"
)
_LONG_CODE_NAME = re.compile(
    r"(.* )?((tele|cell|home|work)?phone|tel|telefono?|fax|ssn|isbn|ean|upc|gtin|imei|msisdn|barcode)"
    r"( ?(number|num|no|nr|home|work|office|mobile))?"
)
# A Reynolds number, or an account's balance, is a quantity. Unlike codes, those differ in length.
_DOUBTFUL_NAME = re.compile(
    r"(.* )?(\w*(number|nummer)|num|mobile|cell|contact|account|card|customer|member|patient|user|ref|"
    r"reference|serial|ticket)|id .+"
)
_ROW_NAME = re.compile(r"index|idx|row|unnamed")
_COUNT_NAME = re.compile(r"\b(of|per)\b")  # lines_of_code, calls_per_phone
_SMALLEST_LONG_CODE = 100_000


def name_words(name: object) -> str:
    """`customerID` and `Customer-Id 2` both give "customer id", and `Order #` gives "order no"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).replace("#", " no ")
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def smallest_code(name: object) -> float | None:
    """The least that a typical number under this name must be to be a code. None if none would be."""
    words = name_words(name)
    if _COUNT_NAME.search(words):
        return None
    if _CODE_NAME.fullmatch(words) or _ROW_NAME.fullmatch(words):
        return -np.inf
    if _LONG_CODE_NAME.fullmatch(words) or _DOUBTFUL_NAME.fullmatch(words):
        return _SMALLEST_LONG_CODE
    return None


def are_codes(numbers: pd.Series) -> bool:
    """Whether a column's numbers are ids, phone numbers or the like. It has no blanks."""
    smallest = smallest_code(numbers.name)
    if smallest is None or not (numbers % 1 == 0).all() or numbers.isin((0, 1)).all():
        return False
    if numbers.median() < smallest:
        return False
    words = name_words(numbers.name)
    if _CODE_NAME.fullmatch(words) or _LONG_CODE_NAME.fullmatch(words):
        return True
    if _ROW_NAME.fullmatch(words):
        return numbers.is_unique
    lengths = np.floor(np.log10(numbers.clip(lower=1)))
    return bool(lengths.value_counts(normalize=True).max() >= 0.9)


def are_categories(codes: pd.Series) -> bool:
    """Whether codes repeat and are few enough to learn from, as the numbers of a chain's stores are."""
    return codes.nunique() <= MAX_CATEGORIES and not codes.is_unique


def counts_rows(numbers: pd.Series) -> bool:
    """Whether the numbers rise by one from each row to the next. The index holds the rows' positions."""
    if len(numbers) < MIN_ROWS_TO_JUDGE or not (numbers % 1 == 0).all() or not numbers.is_unique:
        return False
    numbers = numbers.sort_index()
    steps = np.diff(numbers) / np.diff(numbers.index)
    return bool(numbers.is_monotonic_increasing and np.median(steps) == 1)


def is_mostly_distinct(categories: pd.Series) -> bool:
    """Whether text names its rows, as order numbers and people's names do. It has no blanks."""
    if len(categories) < MIN_ROWS_TO_JUDGE:
        return False
    return categories.nunique() > max(len(categories), MAX_CATEGORIES) / 2
