"""Reading a store from Python."""

import os
import warnings

import pandas as pd

from mcm.errors import InputError
from sweeps.store.store import Contents, Store

PathText = str | os.PathLike[str]


def load(out: PathText) -> pd.DataFrame:
    """Every stored fit, one row per key. docs/store.md lists the columns."""
    return _read(Store(out)).fits


def load_scores(out: PathText, key: str) -> pd.DataFrame:
    """One fit's scores, with each row's position in the dataset, its label and its role."""
    store = Store(out)
    contents = _read(store)
    fit = contents.fits[(contents.fits["key"] == key) & contents.fits["auc_pr"].notna()]
    if fit.empty:
        raise InputError(
            f"{out} has no scores under the key {key!r}. Take one from sweeps.load whose status is ok."
        )
    return store.scores(key, contents.parts[key], fit["split_key"].item())


def report(out: PathText, *, run: str | None = None) -> str:
    """`mcm report`. Returns the address of the page."""
    from sweeps.reports.build import write_report

    store = Store(out)
    write_report(store, _read(store), run)
    return store.location.describe("report/index.html")


def damage_notes(store: Store, contents: Contents) -> list[str]:
    return [
        f"{store.location.describe(name)} is damaged, so its fits count as missing. "
        "Run the study again to replace them."
        for name in contents.damaged
    ]


def _read(store: Store) -> Contents:
    contents = store.read()
    for note in damage_notes(store, contents):
        warnings.warn(note, stacklevel=3)
    return contents
