"""A study's selected fits as a DataFrame, for plots and tests of one's own."""

from pathlib import Path
from typing import Any

import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.joining import join_runs
from sweeps.reports.stored import StoredFits
from sweeps.reports.view import StudyView
from sweeps.store.records import RunRecord
from sweeps.studies.loading import built_in_studies
from sweeps.studies.report_block import METRICS

_BEFORE_PARAMETERS = (
    *("column", "dataset", "seed", "train_contamination", "anomaly_type"),
    *("key", "method", "method_version", "status"),
)
_AFTER_PARAMETERS = (
    *METRICS,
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
        name = Path(name).stem + "-copy" * (Path(name).stem in built_in_studies())
    if name not in names:
        raise unknown_name("study", study, names)
    return StudyView(joined.studies[name], stored)


def selected_fits(view: StudyView) -> pd.DataFrame:
    chosen = [(item.cell, key) for item in view.measured() for key in item.keys if key in view.stored.results]
    facts: list[dict[str, Any]] = [
        {name: view.stored.get(key, name) for name in (*_BEFORE_PARAMETERS[1:], *_AFTER_PARAMETERS)}
        | {"column": cell.column, "dataset": cell.dataset}
        for cell, key in chosen
    ]
    fits = pd.DataFrame(facts, columns=[*_BEFORE_PARAMETERS, *_AFTER_PARAMETERS])
    params = pd.DataFrame([view.stored.params(key) for _, key in chosen])
    params = params.rename(columns=lambda name: f"param_{name}" if name in fits else name)
    return pd.concat([fits[[*_BEFORE_PARAMETERS]], params, fits[[*_AFTER_PARAMETERS]].astype(float)], axis=1)
