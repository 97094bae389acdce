"""Each fit is a run of one MLflow experiment."""

import logging
import os
import re
import shlex
from typing import Any

from mcm.errors import InputError
from sweeps.execution.tracking.fit_run import FitRun
from sweeps.store.location import Location

_DATABASE = "track/mlflow.db"
_KEY_TAG, _STATUS_TAG = "mcm.key", "mcm.status"
_MOST_VALUE_CHARACTERS = 500  # What older servers take
_MOST_NAME_CHARACTERS = 250


def check_mlflow(location: Location) -> None:
    """Refuse what cannot work, before anything is trained or written."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # Its usual 7 take minutes.
    try:
        import mlflow  # noqa: F401
    except ImportError as error:
        raise InputError(
            f'--track mlflow needs the extra `mlflow` ({error}). In a clone: pip install ".[mlflow]"'
        ) from error
    if location.local is None and not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError(
            f"MLflow cannot keep its database in {location.text}. Set MLFLOW_TRACKING_URI to a server, "
            "or to a file such as sqlite:////data/mlflow.db."
        )


class MLflow:
    def __init__(self, location: Location) -> None:
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        uri = os.environ.get("MLFLOW_TRACKING_URI")
        self.where = "at $MLFLOW_TRACKING_URI"  # Which may hold a password
        artifacts = None
        if not uri:
            folder = location.folder_for_others("track")
            if not location.exists(_DATABASE):
                location.write(_DATABASE, b"")  # Which makes it as private as the store
            uri, artifacts = f"sqlite:///{folder}/mlflow.db", f"{folder}/mlflow-artifacts"
            self.where = f"mlflow server --backend-store-uri {shlex.quote(uri)}"
        self._client = MlflowClient(uri)
        self._experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._experiment_by_name(artifacts)
        self._run_ids: dict[str, str] = {}  # By key

    def _experiment_by_name(self, artifacts: str | None) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "mcm-sweeps")
        if experiment := self._client.get_experiment_by_name(name):
            return experiment.experiment_id
        return self._client.create_experiment(name, artifacts)

    def statuses(self) -> dict[str, str]:
        statuses = {}
        for run in self._all_runs():
            if key := run.data.tags.get(_KEY_TAG):
                self._run_ids[key] = run.info.run_id
                if run.info.status != "RUNNING":  # Or the driver was killed while it wrote this one.
                    statuses[key] = run.data.tags[_STATUS_TAG]
        return statuses

    def _all_runs(self) -> list[Any]:
        page = self._client.search_runs([self._experiment])
        runs = list(page)
        while page.token:
            page = self._client.search_runs([self._experiment], page_token=page.token)
            runs += page
        return runs

    def add(self, run: FitRun) -> None:
        from mlflow.entities import Metric, Param

        if run.key in self._run_ids:
            self._client.delete_run(self._run_ids[run.key])
        started_at, finished_at = round(1_000 * run.started_at), round(1_000 * run.finished_at)
        tags = {_KEY_TAG: run.key, _STATUS_TAG: run.status}
        name = " ".join(run.name)[:_MOST_NAME_CHARACTERS]
        run_id = self._client.create_run(self._experiment, started_at, tags, name).info.run_id
        self._run_ids[run.key] = run_id

        series = run.curves | {name: [(0, value)] for name, value in run.metrics.items()}
        metrics = [
            Metric(_accepted(name), value, finished_at, step)
            for name, points in series.items()
            for step, value in points
        ]
        params = {_accepted(name): str(value)[:_MOST_VALUE_CHARACTERS] for name, value in run.params.items()}
        self._client.log_batch(run_id, metrics, [Param(*item) for item in params.items()], synchronous=True)
        self._client.set_terminated(run_id, "FAILED" if run.status == "failed" else "FINISHED", finished_at)


def _accepted(name: str) -> str:
    """MLflow takes few signs in a name, and none that would leave a folder."""
    parts = [re.sub(r"[^\w. -]", "_", part).strip(".") for part in name.split("/")]
    return "/".join(filter(None, parts))[:_MOST_NAME_CHARACTERS] or "_"
