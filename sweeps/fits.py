"""A fit, and the key that names its result.

A key hashes everything that decides the result and nothing else. Users' stores depend on keys
staying as they are; a test pins some.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from sweeps.values import Params, untyped_json

PROTOCOLS = ("released", "stated", "fair", "adbench", "given")
# The MCM paper's code and its text. They differ only in the half that trains, and set no rows aside.
PAPER_PROTOCOLS = ("released", "stated")
# These come with their own training rows, some of which are held out only where a choice needs that.
FIXED_PROTOCOLS = ("adbench", "given")
UNTESTED = "untested"  # The protocol of `mcm tune`. It has no test rows, and every known anomaly validates.
KNOWN_ANOMALIES = 5
ADBENCH_ROWS, ADBENCH_TEST_SHARE = 10_000, 0.3
# Raise these when the code in data/splits.py or data/synthetic.py gives other rows. Tests pin the rows.
SPLIT_VERSION, SYNTHETIC_VERSION = 1, 1
SYNTHETIC_NORMALS, SYNTHETIC_ANOMALIES = 5_000, 500

Measure = Literal["latency", "interpretability"]


class SkipError(Exception):
    """The fit makes no sense here. It is stored as `skipped` with this reason, and counts as done."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class SplitSpec:
    dataset: str
    dataset_hash: str
    protocol: str
    seed: int
    train_contamination: float = 0.0
    contamination_reserve: float = 0.0
    anomaly_type: str | None = None
    known_anomalies: int = KNOWN_ANOMALIES  # The most that `fair` sets aside for validation
    holds_out: bool = False  # Whether a fixed protocol gives up some training rows to choose by

    def for_choosing(self) -> "SplitSpec":
        """With held-out rows, unless it is one of the paper's."""
        return replace(self, holds_out=self.protocol in FIXED_PROTOCOLS)

    @property
    def has_held_out_rows(self) -> bool:
        return self.holds_out or self.protocol in ("fair", UNTESTED)

    @cached_property
    def key(self) -> str:
        identity: dict[str, Any] = {"dataset": self.dataset_hash, "protocol": self.protocol}
        if self.contamination_reserve:
            identity["contamination"] = [self.train_contamination, self.contamination_reserve]
        if self.anomaly_type:
            identity["anomaly_type"] = self.anomaly_type
        if self.protocol != "released" or len(identity) > 2:  # The authors' split draws nothing.
            identity["seed"] = self.seed
        if self.protocol == "fair" and self.known_anomalies != KNOWN_ANOMALIES:
            identity["known_anomalies"] = self.known_anomalies
        if self.holds_out:
            identity["holds_out"] = True
        versions = [SPLIT_VERSION, SYNTHETIC_VERSION if self.anomaly_type else 1]
        if versions != [1, 1]:
            identity["versions"] = versions
        return _digest(untyped_json(identity))


@dataclass(frozen=True, eq=False)
class Setting:
    """A method with every parameter filled in. `identity` is what the key takes from it."""

    method: str
    params: Params
    identity: str
    version: str


@dataclass(frozen=True, eq=False)
class Fit:
    split: SplitSpec
    setting: Setting
    measure: Measure | None = None  # What is stored besides scores, or for a timing in their place
    timed_on: str | None = None  # The device of a timing: cpu or cuda
    # Whatever else decides the result: a timing's hardware, or a change to a method that moves only
    # some of its results. Keys without any are as they were before it came.
    marks: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        parts = (self.split.key, str(self.split.seed), self.setting.identity, self.stored_measure or "")
        return _digest("|".join(parts + self.marks))

    @property
    def params(self) -> Params:
        """Shared with other fits, so only to be read. A detector gets a copy."""
        return self.setting.params

    @property
    def stored_measure(self) -> str | None:
        return f"{self.measure}-{self.timed_on}" if self.timed_on else self.measure
