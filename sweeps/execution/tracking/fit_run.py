"""A stored fit, in the terms of a tracker."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from sweeps.store.records import RunRecord
from sweeps.store.schema import Result
from sweeps.values import from_json, value_text

_FACTS = (
    *("key", "dataset", "method", "method_version", "protocol", "seed", "train_contamination"),
    *("anomaly_type", "measure", "status", "device_name"),
)
_METRICS = ("auc_pr", "auc_roc", "f1", "validation_auc_pr", "probe_auc", "fit_seconds", "score_seconds")

Plain = str | float | bool


@dataclass(frozen=True)
class FitRun:
    key: str
    status: str
    name: tuple[str, ...]  # Dataset, entry, and what tells the fit from the entry's others
    started_at: float
    finished_at: float
    params: dict[str, Plain]
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]  # By name: steps and values


class Tracker(Protocol):
    where: str  # How a user gets to see the runs

    def statuses(self) -> dict[str, str]:
        """By key, of the fits that it has."""

    def add(self, run: FitRun) -> None:
        """In place of an earlier run of that key."""


def fit_run(
    result: Result, own: Mapping[str, float], entry: str, varied: Collection[str], record: RunRecord
) -> FitRun:
    """Describe a fit.

    Args:
        result: As it is stored, and so without the values of secrets.
        own: The values of the user's metrics and rules, by column.
        entry: The label of the study's entry.
        varied: The parameters in which the entry's fits differ.
        record: The run that tracks the fit.
    """
    settings = from_json(result.params or "{}")
    telling = [f"{name}={value_text(settings[name]):.30}" for name in varied if name in settings]
    facts = {name: getattr(result, name) for name in _FACTS} | {"entry": entry}
    facts |= {"run_name": record.name or None, "git_commit": record.revision or None}
    params = {name: value for name, value in facts.items() if value is not None}
    for name, value in settings.items():
        params[f"param_{name}" if name in facts else name] = (
            value if isinstance(value, Plain) else value_text(value)
        )

    metrics = {name: getattr(result, name) for name in _METRICS}
    metrics |= {column.rpartition("@")[0]: value for column, value in own.items()}
    finished_at = result.finished_at.timestamp()
    return FitRun(
        key=result.key,
        status=result.status,
        name=(result.dataset, entry, ",".join([*telling, f"seed={result.seed}"])),
        started_at=finished_at - (result.fit_seconds or 0) - (result.score_seconds or 0),
        finished_at=finished_at,
        params=params,
        metrics={name: value for name, value in metrics.items() if pd.notna(value)},
        curves={f"train/{name}": points for name, points in _curves(result).items()},
    )


def _curves(result: Result) -> dict[str, list[tuple[int, float]]]:
    series = json.loads(result.logged or "{}")
    if result.losses:
        series.setdefault("loss", {"steps": result.loss_epochs, "values": result.losses})
    return {
        name: [
            (int(step), math.nan if value is None else value)
            for step, value in zip(curve["steps"], curve["values"], strict=True)
        ]
        for name, curve in series.items()
    }
