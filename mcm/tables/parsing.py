"""Tells what a column holds and parses it. Ambiguous or odd cells are errors, never guesses."""

import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TableOptions

Kind = Literal["number", "boolean", "date", "category"]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "?", "-")
_BOOLEANS = {"true": 1.0, "yes": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "no": 0.0, "0": 0.0, "0.0": 0.0}
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",  # 2024-05-31
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",  # 31.05.2024
    r"\d\d?[-/]\d\d?[-/]\d\d",  # 5/31/24
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}",  # 31 May 2024
    r"[A-Za-z]{3,9} \d\d?, \d{4}",  # May 31, 2024
)
_DATE = rf"({'|'.join(_DAYS)})([ T]\d\d?:\d\d.*)?"
_SAMPLE_CELLS = 5_000


def name_key(name: object) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_column(name: str, columns: Iterable[object]) -> object:
    by_key = {name_key(column): column for column in columns}
    if name_key(name) not in by_key:
        raise unknown_name("column", name, map(str, by_key.values()))
    return by_key[name_key(name)]


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", "[, ']") if decimal == "." else (",", "[. ']")
    digits = rf"([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)"
    return rf"(?i)[+-]?(({digits}({point}\d*)?|{point}\d+)(e[+-]?\d+)?|inf(inity)?)"


def _as_text(cells: pd.Series) -> pd.Series:
    try:
        text = cells.astype("str").str.strip()
    except UnicodeError:
        raise InputError(
            f"Column {cells.name!r} holds binary data. Drop it, or name it in --ignore."
        ) from None
    return text.where(~text.str.lower().isin(_MISSING))


def _bare_numbers(text: pd.Series) -> pd.Series:
    """With a plain leading minus and plain spaces, and without currency and percent signs."""
    if text.str.isascii().all() and not text.str.contains(r"[$%(]|-$").any():
        return text
    text = text.str.replace("\u2212", "-").str.replace("[\u00a0\u202f]", " ", regex=True)
    text = text.str.replace(r" ?[$€£¥%] ?", "", regex=True)
    return text.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)


def looks_numeric(text: pd.Series) -> pd.Series:
    text = _bare_numbers(text)
    return text.str.fullmatch(_number_pattern(".")) | text.str.fullmatch(_number_pattern(","))


def _is_text(cells: pd.Series) -> bool:
    return not (types.is_numeric_dtype(cells) or cells.dtype.kind in "mM")


def kind_of(cells: pd.Series, options: TableOptions) -> Kind:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    if not _is_text(cells):
        return "date" if cells.dtype.kind == "M" else "number"
    text = _as_text(cells).dropna()
    text = text.iloc[:: max(1, len(text) // _SAMPLE_CELLS)]
    if text.empty or looks_numeric(text).mean() >= 0.5:
        return "number"
    if text.str.lower().isin(_BOOLEANS).all():
        return "boolean"
    if options.date_format is None:
        is_date = text.str.fullmatch(_DATE)
    else:
        is_date = text.str.fullmatch(_DATE) | _dates(text, options.date_format).notna()
    return "date" if is_date.mean() >= 0.5 else "category"


def decimal_mark(columns: Iterable[pd.Series], options: TableOptions, usual: str | None = None) -> str:
    """The mark that a table's columns of numbers use. `usual` decides if they do not show it."""
    if options.decimal is not None:
        return options.decimal
    votes = {".": 0, ",": 0}
    doubtful = None
    for cells in filter(_is_text, columns):
        text = _bare_numbers(_as_text(cells).dropna())
        has_bare_hundreds = text.str.fullmatch(r"[+-]?\d{3}").any()
        text = text[text.str.contains("[.,]")].head(_SAMPLE_CELLS)
        as_point, as_comma = (text.str.fullmatch(_number_pattern(mark)) for mark in votes)
        votes["."] += int((as_point & ~as_comma).sum())
        votes[","] += int((as_comma & ~as_point).sum())
        # 1.234 is an ordinary decimal, unless it stands among numbers like 987.
        either = text[as_point & as_comma & (text.str.contains(",") | has_bare_hundreds)]
        if len(either):
            doubtful = (cells.name, either.iloc[0])
    if usual is not None and not any(votes.values()):
        return usual
    if doubtful is not None and not any(votes.values()):
        raise InputError(
            f"Column {doubtful[0]!r} holds {doubtful[1]!r}, where the mark may set off decimals or "
            "thousands. Name the decimal mark with --decimal . or --decimal ,"
        )
    return "," if votes[","] > votes["."] else "."


def _refuse_odd(cells: pd.Series, odd: pd.Series, holds: str, cure: str) -> None:
    if odd.any():
        at = int(odd.to_numpy().argmax())
        cure += ". If that row is the header, give --skip-rows" * bool(cells.index[at] == 1 and at == 0)
        others = f" and {odd.sum() - 1:,} more like it" if odd.sum() > 1 else ""
        raise InputError(
            f"Column {cells.name!r} should hold {holds}, but row {cells.index[at]} has "
            f"{str(cells.iloc[at])!r}{others}. Correct or empty such cells{cure}."
        )


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    if cells.dtype.kind == "m":
        numbers = cells.dt.total_seconds()
    elif types.is_numeric_dtype(cells):
        numbers = cells.astype(float)
    else:
        text = _bare_numbers(_as_text(cells))
        odd = text.notna() & ~text.str.fullmatch(_number_pattern(decimal))
        cure = ", set --decimal, or name the column in --categorical or --ignore"
        _refuse_odd(cells, odd, f"numbers with the decimal mark {decimal!r}", cure)
        text = text.str.replace("[, ']" if decimal == "." else "[. ']", "", regex=True)
        exact = text.str.replace(",", ".").astype("float64[pyarrow]")
        numbers = pd.Series(exact.to_numpy(float, na_value=np.nan), cells.index, name=cells.name)
    _refuse_odd(cells, np.isinf(numbers), "finite numbers", "")
    return numbers


def parse_booleans(cells: pd.Series) -> pd.Series:
    text = _as_text(cells).str.lower()
    _refuse_odd(cells, text.notna() & ~text.isin(_BOOLEANS), "true or false", "")
    return text.map(_BOOLEANS).astype("boolean")


def _dates(text: pd.Series, date_format: str, *, day_first: bool = False) -> pd.Series:
    try:
        parsed = pd.to_datetime(text, format=date_format, dayfirst=day_first, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"--date-format {date_format!r} is no format like %d/%m/%Y: {error}") from error
    return parsed.dt.tz_localize(None)


def parse_dates(cells: pd.Series, date_format: str | None) -> pd.Series:
    if types.is_datetime64_any_dtype(cells):
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    text = _as_text(cells)
    dates = _dates(text, "ISO8601")
    rest = text.where(dates.isna())
    if rest.notna().any():
        dates = dates.fillna(_dates(rest, date_format) if date_format else _local_dates(rest))
    _refuse_odd(cells, text.notna() & dates.isna(), "dates", ", or give --date-format")
    return dates


def _local_dates(text: pd.Series) -> pd.Series:
    """Dates that do not begin with the year. The column as a whole must show what comes first."""
    text = text.where(text.str.fullmatch(_DATE))
    fields = text.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]")
    first, second = fields[0].astype(float), fields[2].astype(float)
    day_first = bool(((first > 12) | (fields[1] == ".")).any())
    unclear = first.notna() & (first != second)
    if day_first == bool((second > 12).any()) and unclear.any():
        raise InputError(
            f"Column {text.name!r} holds {text[unclear].iloc[0]!r}, where the day or the month may come "
            "first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y."
        )
    return _dates(text, "mixed", day_first=day_first)


def parse_categories(cells: pd.Series) -> pd.Series:
    if types.is_float_dtype(cells):  # Codes become floats when one is missing.
        cells = cells.astype("str").str.removesuffix(".0")
    text = cells.astype("str").str.strip()
    return text.where(text != "").astype("category")


def parse_labels(cells: pd.Series) -> np.ndarray:
    """1 for an anomaly and 0 for a normal row."""
    meanings = {**_BOOLEANS, "1,0": 1, "0,0": 0, "anomaly": 1, "outlier": 1, "normal": 0, "inlier": 0}
    labels = _as_text(cells).str.lower().map(meanings)
    if labels.isna().any():
        at = int(labels.isna().to_numpy().argmax())
        raise InputError(
            f"The label column {cells.name!r} has {str(cells.iloc[at])!r} in row {cells.index[at]}. Mark "
            "anomalies with 1, true, yes or anomaly, and normal rows with 0, false, no or normal."
        )
    return labels.to_numpy(dtype=np.int8)


def infer_kinds(table: pd.DataFrame, options: TableOptions) -> dict[str, Kind]:
    """The kind of each column that is not ignored."""
    ignored = {find_column(name, table) for name in options.ignore}
    categorical = {find_column(name, table) for name in options.categorical}
    return {
        str(name): "category" if name in categorical else kind_of(table[name], options)
        for name in table
        if name not in ignored
    }


def select_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Those columns, under those names, whatever the table's order and letter case."""
    by_key = {name_key(column): column for column in table}
    if len(by_key) < table.shape[1]:
        raise InputError("Two columns have the same name, apart from letter case. Rename one of them.")
    wanted = list(names)
    missing = [name for name in wanted if name_key(name) not in by_key]
    if missing:
        raise InputError(
            f"The table lacks {', '.join(map(repr, missing[:5]))}, which the model was fitted on. "
            "Add or rename the column, or fit again without it."
        )
    return table[[by_key[name_key(name)] for name in wanted]].set_axis(wanted, axis=1)


def parse_table(table: pd.DataFrame, kinds: dict[str, Kind], options: TableOptions) -> pd.DataFrame:
    """The columns named in `kinds`, typed. Parsing a parsed table changes nothing."""
    table = select_columns(table, kinds)
    decimal = decimal_mark((table[name] for name in kinds if kinds[name] == "number"), options)
    parsers = {
        "number": lambda cells: parse_numbers(cells, decimal),
        "boolean": parse_booleans,
        "date": lambda cells: parse_dates(cells, options.date_format),
        "category": parse_categories,
    }
    parsed = {name: parsers[kind](table[name]).array for name, kind in kinds.items()}
    return pd.DataFrame(parsed, index=table.index)
