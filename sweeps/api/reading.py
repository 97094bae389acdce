"""Reading a store from Python."""

import os
import warnings
from collections.abc import Sequence

import pandas as pd

from mcm.errors import InputError
from sweeps.reports.comparison.two_sides import changes, previous_version
from sweeps.reports.output import Table
from sweeps.reports.results import Results, join_runs, results_of
from sweeps.reports.results.frames import as_frame
from sweeps.store.damage import damage_notes
from sweeps.store.schema import BLEND, has_scores
from sweeps.store.store import Contents, Store

PathText = str | os.PathLike[str]


def load(out: PathText) -> pd.DataFrame:
    """Every stored fit, one row per key. docs/store.md lists the columns. `results` has the blends."""
    fits = _read(Store(out)).fits
    return fits[fits["method"] != BLEND].reset_index(drop=True)


def load_scores(out: PathText, key: str) -> pd.DataFrame:
    """One fit's scores, with each row's position in the dataset, its label and its role."""
    store = Store(out)
    contents = _read(store)
    fit = contents.fits[contents.fits["key"] == key]
    if not (has_scores(fit) | fit["shipped"]).any():
        raise InputError(
            f"{out} has no scores under the key {key!r}. Take one from sweeps.load whose status is ok."
        )
    if fit["shipped"].item():
        raise InputError(
            f"The fit {key} was shipped without its scores. Run its study with another --out to get them."
        )
    return store.scores(key, contents.parts[key], fit["split_key"].item())


def results(out: PathText, study: PathText | None = None, *, run: str | None = None) -> pd.DataFrame:
    """A study's selected fits: a row per column, dataset and seed, with parameters and metrics."""
    return as_frame(_results(_read(Store(out)), _text(study), run))


def _results(contents: Contents, study: str | None, run: str | None) -> Results:
    (found,) = results_of([join_runs(contents.runs, contents.fits, run).named(study)], contents.fits)
    return found


def compare(
    out: PathText,
    other: PathText | None = None,
    *,
    study: PathText | None = None,
    runs: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    metric: str | None = None,
) -> pd.DataFrame:
    """`mcm compare`, with one row per column and dataset."""
    sides = _two_sides(out, other, _text(study), _listed(runs), _listed(columns))
    found = changes(*sides, metric, _listed(columns))
    return pd.concat([change.cells for change in found], ignore_index=True)


def comparison_tables(
    out: PathText,
    other: PathText | None,
    study: str | None,
    runs: list[str],
    columns: list[str],
    metric: str | None,
) -> list[Table]:
    """What `mcm compare` prints."""
    from sweeps.reports.kinds.two_sides import change_table

    sides = _two_sides(out, other, study, runs, columns)
    return [change_table(change, *sides) for change in changes(*sides, metric, columns)]


def _two_sides(
    out: PathText, other: PathText | None, study: str | None, runs: list[str], columns: list[str]
) -> tuple[Results, Results]:
    for flag, values in (("--run", runs), ("--column", columns)):
        if len(values) > 2:
            raise InputError(f"{flag} is given {len(values)} times. Give it once for each side at most.")
    stores = [_read(Store(place)) for place in (out, other) if place is not None]
    first_run, second_run, *_ = (*runs, None, None)
    first = _results(stores[0], study, first_run)
    second = _results(stores[-1], study or first.study.name, second_run)
    if other is None and not runs and len(columns) < 2:
        first = previous_version(second.only(columns), stores[0])
    return first, second


def report(out: PathText, *, run: str | None = None, metrics: str | Sequence[str] = ()) -> str:
    """`mcm report`. Returns the address of the page."""
    from sweeps.reports.build import write_report

    store = Store(out)
    for fault in write_report(store, _read(store), run, _listed(metrics)):
        warnings.warn(fault, stacklevel=2)
    return store.location.describe("report/index.html")


def _read(store: Store) -> Contents:
    contents = store.read()
    for note in damage_notes(contents.damaged, store.location.describe("")):
        warnings.warn(note, stacklevel=3)
    return contents


def _text(path: PathText | None) -> str | None:
    return None if path is None else os.fspath(path)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
