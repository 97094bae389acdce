"""Finds columns by name, in any letter case and with any mark between the words."""

import re
from collections.abc import Iterable

import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.tables.text import name_key


def _without_marks(name: object) -> str:
    return re.sub(r"[ _-]", "", name_key(name))


def _matching(name: object, columns: Iterable[object]) -> list[object]:
    """The columns of that name in any letter case or, failing that, with other marks between its words."""
    same = [column for column in columns if name_key(column) == name_key(name)]
    return same or [column for column in columns if _without_marks(column) == _without_marks(name)]


def find_column(name: str, columns: Iterable[object]) -> object:
    """The column that a user means by `name`."""
    known = list(columns)
    found = _matching(name, known)
    if not found:
        raise unknown_name("column", name, map(str, known))
    return found[0]


def select_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Those columns, under those names, whatever the table's order and letter case."""
    by_key = {name_key(column): column for column in table}
    if len(by_key) < table.shape[1]:
        raise InputError("Two columns have the same name, apart from letter case. Rename one of them.")
    found = {name: by_key.get(name_key(name)) for name in names}
    spare = set(table.columns) - set(found.values())
    missing = []
    for name, column in found.items():
        if column is not None:
            continue
        near = _matching(name, spare)
        if len(near) == 1:
            found[name] = near[0]
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"The table lacks {', '.join(map(repr, missing[:5]))}, which the model was fitted on. "
            "Add or rename the column, or fit again without it."
        )
    return table[list(found.values())].set_axis(list(found), axis=1)
