"""A study's selected fits as a DataFrame, for plots and tests of one's own."""

from pathlib import Path

import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.joining import join_runs
from sweeps.reports.stored import StoredFits
from sweeps.reports.view import StudyView
from sweeps.store.records import BUILT_IN_METRICS, RunRecord
from sweeps.studies.loading import built_in_studies

_BEFORE_PARAMETERS = (
    *("seed", "train_contamination", "anomaly_type"),
    *("key", "method", "method_version", "status"),
)
_AFTER_PARAMETERS = (
    *BUILT_IN_METRICS,
    "anomaly_rate",
    "validation_auc_pr",
    "probe_auc",
    "fit_seconds",
    "score_seconds",
)


def study_view(
    runs: list[RunRecord], stored: StoredFits, study: str | None, run_id: str | None = None
) -> StudyView:
    """`study` is a name or the file that was run, and may be left out where there is only one."""
    joined = join_runs(runs, stored, run_id)
    names = list(joined.studies)
    if not names:
        raise InputError(" ".join(joined.faults) or "No run is recorded there. Run a study with that --out.")
    if study is None and len(names) > 1:
        raise InputError(f"There are several studies, so name one: {', '.join(names)}.")
    name = study or names[0]
    if name not in names:
        name = Path(name).stem
        if name in built_in_studies():
            name += "-copy"
    if name not in names:
        raise unknown_name("study", study, names)
    return StudyView(joined.studies[name], stored)


def selected_fits(view: StudyView) -> pd.DataFrame:
    stored = view.stored
    chosen = [(item.cell, key) for item in view.measured() for key in item.keys if key in stored.results]
    places = pd.DataFrame([(cell.column, cell.dataset) for cell, _ in chosen], columns=["column", "dataset"])
    facts = pd.DataFrame({name: [stored.get(key, name) for _, key in chosen] for name in _BEFORE_PARAMETERS})
    own_metrics = {own.name: own.column for own in view.record.metrics if own.name not in BUILT_IN_METRICS}
    columns = {name: name for name in _AFTER_PARAMETERS} | own_metrics
    numbers = pd.DataFrame(
        {name: [stored.metric(key, column) for _, key in chosen] for name, column in columns.items()},
        dtype=float,
    )
    taken = {*places, *facts, *numbers}
    params = pd.DataFrame([stored.params(key) for _, key in chosen])
    params = params.rename(columns=lambda name: f"param_{name}" if name in taken else name)
    return pd.concat([places, facts, params, numbers], axis=1)
