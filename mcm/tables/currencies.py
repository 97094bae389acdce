"""Currency signs and codes. Amounts are never converted, so a column keeps to one currency."""

import pandas as pd

_CODES_BY_SIGN = {
    "$": ("USD", "CAD", "AUD"),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY"),
    "₹": ("INR",),
}
_MARKS = r"[$€£¥₹]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY"
_LAST_MARK = rf"^.*({_MARKS}).*$"


def without_currency(text: pd.Series) -> pd.Series:
    return text.str.replace(rf" ?({_MARKS}) ?", "", regex=True)


def _marks(text: pd.Series) -> pd.Series:
    """Each cell's sign or code, and NaN where it has none."""
    return text.where(text.str.contains(_MARKS)).str.replace(_LAST_MARK, r"\1", regex=True)


def _may_be_same(mark: str, other: str) -> bool:
    return mark == other or mark in _CODES_BY_SIGN.get(other, ()) or other in _CODES_BY_SIGN.get(mark, ())


def currency_of(text: pd.Series, usual: str | None) -> str | None:
    """The `usual` currency, or else the commonest. If that is a sign, a code beside it says more."""
    marks = _marks(text).value_counts().index.tolist()
    currency = usual or next(iter(marks), None)
    if currency not in _CODES_BY_SIGN:
        return currency
    return next((mark for mark in marks if mark in _CODES_BY_SIGN[currency]), currency)


def is_foreign(text: pd.Series, currency: str) -> pd.Series:
    """Which cells are in another currency than that."""
    marks = _marks(text)
    return marks.isin([mark for mark in marks.dropna().unique() if not _may_be_same(mark, currency)])
