"""The bytes that stand for a parsed table in the keys of stored fits.

Two tables must differ here if their features can differ. Keys outlive releases, so a new rule of encoding
adds bytes only for the tables that it bears on.
"""

import json
import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from mcm.tables.dates import from_numbers
from mcm.tables.identifiers import MIN_ROWS_TO_JUDGE, counts_rows, name_words, smallest_code
from mcm.tables.kinds import DATE_NAME, POSTCODE_NAME, has_other_date_name, kind_of_parsed
from mcm.tables.text import category_key, loose_key
from mcm.tables.zones import clock_change, clock_times

VERSION = 2  # Raise it when every table but those of complete, plain numbers gets other features.
_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key)$|[a-z](Id|ID)$")
_LEAST_TRAINING_SHARE = 0.4  # Of the normal rows, under any protocol


def fingerprint(parsed: pd.DataFrame, is_normal: np.ndarray) -> Iterator[bytes]:
    """Pieces to hash in order. They come from values, so a table that is saved another way gives the same."""
    kinds = {name: kind_of_parsed(cells) for name, cells in parsed.items()}
    for name, cells in parsed.items():
        if kinds[name] == "category":
            yield json.dumps(cells.astype("str").fillna("").tolist()).encode()
        elif kinds[name] == "date":
            yield clock_times(cells).to_numpy("datetime64[us]").tobytes()
        else:
            yield cells.to_numpy(dtype=float, na_value=np.nan).tobytes()

    hints = name_hints(parsed.columns)
    is_plain = set(kinds.values()) <= {"number"} and parsed.notna().all(axis=None)
    if hints or not is_plain:
        yield json.dumps([VERSION, hints]).encode()

    for position, (name, cells) in enumerate(parsed.items()):
        if kinds[name] == "category" and _has_loose_spellings(cells):
            yield f"loose spellings in {position}".encode()
        if kinds[name] != "number":
            continue
        if _may_be_codes(cells, is_normal):
            yield f"codes in {position}: {name_words(name)}".encode()
        if has_other_date_name(name) and from_numbers(cells.dropna()).notna().mean() >= 0.25:
            yield f"dates in {position}".encode()

    dates = [name for name in parsed if kinds[name] == "date"]
    for pair, (earlier, later) in enumerate(combinations(dates, 2)):
        changes = clock_change(parsed[later], parsed[earlier]).dt.total_seconds()
        if changes.any():
            yield f"clock changes {pair}".encode() + changes.to_numpy().tobytes()


def name_hints(names: pd.Index) -> list[tuple[int, str]]:
    """The positions of the columns whose names can change how they are encoded, and what each suggests."""
    patterns = {"identifier": _ID_NAME, "postcode": POSTCODE_NAME, "date": DATE_NAME}
    hints = []
    for position, name in enumerate(names):
        hints += [(position, hint) for hint, pattern in patterns.items() if pattern.search(str(name))]
    return hints


def _has_loose_spellings(cells: pd.Series) -> bool:
    """Whether one category can stand in for another that training did not see, as NA can for a blank."""
    keys = {category_key(category) for category in cells.astype("str").fillna("").unique()}
    return len(set(map(loose_key, keys))) < len(keys)


def _may_be_codes(cells: pd.Series, is_normal: np.ndarray) -> bool:
    """Whether some training rows could make the name count, in a way that the hints do not cover."""
    smallest = smallest_code(cells.name)
    numbers = cells.reset_index(drop=True).dropna()
    if smallest is None or numbers.isin((0, 1)).all():
        return False
    is_whole = numbers % 1 == 0
    if (is_whole & (numbers >= smallest)).mean() < 0.25:
        return False
    if _LEAST_TRAINING_SHARE * cells[is_normal].count() <= MIN_ROWS_TO_JUDGE:
        return True
    is_distinct_id = bool(_ID_NAME.search(str(cells.name))) and is_whole.all() and numbers.is_unique
    return not (is_distinct_id or counts_rows(numbers))
