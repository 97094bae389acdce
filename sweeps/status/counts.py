"""How many fits each study has stored, and what became of those that failed."""

from collections import Counter
from collections.abc import Iterable
from textwrap import indent

import pandas as pd

from sweeps.reports.output import Row, Table, Value
from sweeps.reports.wording import counted, some
from sweeps.store.records import StudyRecord

_STATES = ("ok", "diverged", "skipped", "failed", "missing")
_MOST_ERRORS = 5
_MOST_PRINTED_LINES = 5
_MOST_LINE_CHARACTERS = 200


def counts_table(
    studies: Iterable[StudyRecord], fits: pd.DataFrame, *, is_live: bool = False
) -> tuple[Table, bool]:
    """The counts, and whether everything is done. `is_live` says that a run is going."""
    statuses = dict(zip(fits["key"].tolist(), fits["status"].tolist(), strict=True))

    def tally(keys: set[str], waiting: int) -> Counter[str]:
        return Counter(statuses.get(key, "missing") for key in keys) + Counter(missing=waiting)

    studies = list(studies)
    planned = {study.name: study.keys() for study in studies}
    counts = {study.name: tally(planned[study.name], study.waiting) for study in studies}
    everything = set().union(*planned.values()) if studies else set(statuses)
    total = tally(everything, sum(study.waiting for study in studies))
    if len(counts) != 1:
        counts["All (each fit once)"] = total

    notes = _failure_notes(fits[(fits["status"] == "failed") & fits["key"].isin(everything)])
    complete = not (total["failed"] or total["missing"])
    if not (complete or is_live):
        notes.append("Run the same command again to train the failed and missing fits.")
    notes += [f"{s.name} ran without {some(s.missing_datasets)}." for s in studies if s.missing_datasets]
    rows: list[Row] = [
        [name, Value.count(tallied.total()), *(Value.count(tallied[state]) for state in _STATES)]
        for name, tallied in counts.items()
    ]
    return Table("status", "Fits", "", ["Study", "planned", *_STATES], rows, notes), complete


def _failure_notes(failed: pd.DataFrame) -> list[str]:
    notes = []
    groups = list(failed.groupby(["method", "dataset", "error"]))
    for (method, dataset, error), group in groups[:_MOST_ERRORS]:
        notes.append(f"{len(group)} failed: {method} on {dataset}: {' '.join(error.split())}")
        if lines := _printed(group).splitlines()[-_MOST_PRINTED_LINES:]:
            notes += ["  It last printed:", *(f"    {line[:_MOST_LINE_CHARACTERS]}" for line in lines)]
    if failed["traceback"].notna().any():
        notes.append("For their tracebacks: mcm status OUT --traceback")
    return notes


def tracebacks(studies: Iterable[StudyRecord], fits: pd.DataFrame) -> list[str]:
    """Each distinct traceback of a failed fit, under a line that says where it arose, and with its output."""
    planned = set().union(*(study.keys() for study in studies))
    failed = fits[(fits["status"] == "failed") & fits["key"].isin(planned or fits["key"])]
    texts = []
    for (method, trace), group in failed.groupby(["method", failed["traceback"].fillna(failed["error"])]):
        text = f"{method} on {some(group['dataset'])} ({counted(len(group), 'fit')}):\n{trace.rstrip()}"
        if printed := _printed(group):
            text += f"\n{'It' if len(group) == 1 else 'One of them'} printed:\n{indent(printed, '    ')}"
        texts.append(text)
    return texts


def _printed(fits: pd.DataFrame) -> str:
    """By the first of these that printed anything."""
    return next(iter(fits["printed"].dropna()), "").rstrip()
