"""The stored fits, ready to be looked up by key."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from sweeps.store.records import Metric
from sweeps.store.selection import results_by_key
from sweeps.values import from_json

LEAST_LOSS_DROP = 0.1  # A fit whose loss ends less than this share below its untrained loss did not learn.
_OTHERS = ["setting", "weights", "learned", "shipped", "loss_epochs", "losses", "finished_at"]
_TEXTS = ["status", "method_version", "params", "precision", "note", "error", "logged"]
_TEXTS += ["device_name", "versions", "split_key"]
_NUMBERS = ["train_contamination", "anomaly_rate", "validation_auc_pr", "probe_auc", "fit_seconds"]
_NUMBERS += ["score_seconds", "mask_mean", "mask_sd", "flat_mask_auc_pr"]
_OF_THE_HEAVIEST = [
    "precision",
    "learned",
    "loss_epochs",
    "losses",
    "logged",
]  # What a blend shows of training


def _learned(losses: Any) -> float:
    """1 or 0, and NaN without a curve. A user's loss may be negative, as a log-likelihood is."""
    if not isinstance(losses, np.ndarray) or len(losses) < 2:
        return math.nan
    return float(losses[0] - losses[-1] >= LEAST_LOSS_DROP * abs(losses[0]))


class Fits:
    """Its last row stands for any fit that is missing."""

    def __init__(self, fits: pd.DataFrame) -> None:
        self.scorecards = results_by_key(fits)
        self.frame = frame = fits.set_index("key").reindex([*self.scorecards, ""])
        frame[_TEXTS] = frame[_TEXTS].astype(object).fillna({"status": "missing", "params": "{}"}).fillna("")
        frame["setting"] = frame["params"].map({text: from_json(text) for text in frame["params"].unique()})
        frame["learned"] = frame["losses"].map(_learned)
        frame["shipped"] = frame["shipped"].eq(True)
        frame["choice_seconds"] = frame["choice_seconds"].fillna(0)
        self.weights = {key: json.loads(text) for key, text in frame["weights"].dropna().items()}
        frame["weights"] = [self.weights.get(key) for key in frame.index]
        self.status, self.method, self.setting, self.fitting, self.choosing, self.scoring = (
            dict(zip(self.scorecards, frame[name].tolist(), strict=False))
            for name in ("status", "method", "setting", "fit_seconds", "choice_seconds", "score_seconds")
        )
        frame["finished_at"] = frame["finished_at"].dt.tz_localize(None)
        self._columns = {name: frame[name].to_numpy(copy=True) for name in (*_TEXTS, *_NUMBERS, *_OTHERS)}
        self._positions = {key: at for at, key in enumerate(self.scorecards)}
        for key, weights in self.weights.items():
            self._describe_blend(self._positions[key], [self._positions.get(one, -1) for one in weights])

    def _describe_blend(self, blend: int, members: list[int]) -> None:
        """Its setting has the values on which its members agree, and None for the others."""
        first, *others = self._columns["setting"][members]
        self._columns["setting"][blend] = {
            name: value if all(other.get(name) == value for other in others) else None
            for name, value in first.items()
        }
        for name in _OF_THE_HEAVIEST:
            self._columns[name][blend] = self._columns[name][members[0]]

    def have_old_probes(self, keys: Iterable[str]) -> bool:
        return any(self.scorecards[key].has_old_probes for key in keys if key in self.scorecards)

    def blended(self, key: str) -> list[str]:
        """The keys of all that a blend was weighed among, whose time is part of its own."""
        return self.setting[key]["members"] if key in self.weights else []

    def rows(self, keys: list[str], metrics: Iterable[Metric]) -> dict[str, np.ndarray]:
        """By column. Only a sound fit has metrics, and a user's has no column until it has a value."""
        at = np.array([self._positions.get(key, -1) for key in keys], int)
        found = {name: values[at] for name, values in self._columns.items()}
        for metric in metrics:
            values = (
                self.frame[metric.column].to_numpy(float)[at] if metric.column in self.frame else math.nan
            )
            found[metric.name] = np.where(found["status"] == "ok", values, math.nan)
        return found
