"""How far each study has got."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from sweeps.reports.table import Row, Table, Value, counted, some
from sweeps.store.records import StudyRecord

STATES = ("ok", "diverged", "skipped", "failed", "missing")
_MOST_ERRORS = 5


def status_table(studies: Iterable[StudyRecord], fits: pd.DataFrame) -> tuple[Table, bool]:
    """The counts, and whether everything is done."""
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

    failed = fits[(fits["status"] == "failed") & fits["key"].isin(everything)]
    errors = failed.groupby(["method", "dataset", "error"]).size().head(_MOST_ERRORS)
    notes = [
        f"{n} failed: {method} on {dataset}: {' '.join(error.split())}"
        for (method, dataset, error), n in errors.items()
    ]
    if failed["traceback"].notna().any():
        notes.append("For their tracebacks: mcm status OUT --traceback")
    complete = not (total["failed"] or total["missing"])
    if not complete:
        notes.append("Run the same command again to train the failed and missing fits.")
    notes += [f"{s.name} ran without {some(s.missing_datasets)}." for s in studies if s.missing_datasets]
    rows: list[Row] = [
        [name, Value.count(tallied.total()), *(Value.count(tallied[s]) for s in STATES)]
        for name, tallied in counts.items()
    ]
    return Table("status", "Fits", "", ["Study", "planned", *STATES], rows, notes), complete


def tracebacks(studies: Iterable[StudyRecord], fits: pd.DataFrame) -> list[str]:
    """Each distinct traceback of a failed fit, under a line that says where it arose."""
    planned = set().union(*(study.keys() for study in studies))
    failed = fits[(fits["status"] == "failed") & fits["key"].isin(planned or fits["key"])]
    return [
        f"{method} on {some(group['dataset'])} ({counted(len(group), 'fit')}):\n{text.rstrip()}"
        for (method, text), group in failed.groupby(["method", failed["traceback"].fillna(failed["error"])])
    ]
