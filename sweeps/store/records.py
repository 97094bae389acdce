"""What a run writes down about its plan. Status and reports need only this and the stored fits."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from sweeps.values import untyped_json

# In these, runs of a study may differ and still fill one table.
_NO_CONDITIONS = ("methods", "datasets", "report", "description", "metrics", "reuse_shipped")
_NO_SETUP = ("method", "datasets", "most_datasets", "resources", "cpu_caps")  # Likewise, for one entry


@dataclass(frozen=True)
class Metric:
    name: str  # As a study names it: auc_pr, or file.py:name
    label: str
    column: str  # Of the stored fits. That of a user's metric ends in a digest of its source.
    lower_is_better: bool = False


BUILT_IN_METRICS = {
    "auc_roc": Metric("auc_roc", "AUC-ROC", "auc_roc"),
    "auc_pr": Metric("auc_pr", "AUC-PR", "auc_pr"),
    "f1": Metric("f1", "F1", "f1"),
}
DEFAULT_METRICS = ("auc_pr", "auc_roc")


@dataclass
class Cell:
    """One column on one dataset under one scenario: the candidates that a selection rule picks from."""

    dataset: str
    column: str
    entry: str
    method: str
    keys: list[list[str]]  # [seed][setting]; empty while an earlier stage is unfinished
    axes: dict[str, Any] = field(default_factory=dict)
    train_contamination: float | None = None
    anomaly_type: str | None = None
    waiting: int = 0  # Fits that cannot be named yet

    # Its own search
    searched: list[str] = field(default_factory=list)  # The parameters' names
    sampler: str = "grid"
    tried: int = 1  # Distinct settings per seed, with those that halving dropped
    default: int = 0  # Which of the candidates is the default setting
    aligned: bool = True  # Whether every seed has the same settings
    untuned_keys: list[str] = field(default_factory=list)  # Per seed, at one setting for all datasets
    holds_out: bool = False  # Whether its fits gave up training rows of a fixed protocol, to be chosen by
    # By rule: each seed's blend of the candidates. A list is empty while that blend cannot be made.
    blends: dict[str, list[str]] = field(default_factory=dict)

    # Where it starts from, if not from the method's defaults
    tuned_by: Literal["tuning", "published"] | None = None
    start_tried: int = 1  # Settings that an earlier search tried, to find that start
    start_sets: list[str] = field(default_factory=list)  # The parameters that the start decides
    members: list[str] = field(default_factory=list)  # Of an ensemble: the entries that it averages

    variant: dict[str, Any] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)  # Those of the study's that took effect here
    rule: str | None = None  # Its selection rule, where that is not the study's
    protocol: str | None = None  # Likewise
    setup: str = ""  # Equal in two runs if they configured its entry alike


@dataclass
class StudyRecord:
    name: str
    description: str
    protocol: str
    select: str  # A user's rule is named like the column of a user's metric.
    seeds: list[int]
    overrides: dict[str, list[Any]]
    datasets: dict[str, dict[str, Any]]
    cells: list[Cell]
    measure: str | None = None
    missing_datasets: list[str] = field(default_factory=list)
    tuning_keys: list[str] = field(default_factory=list)  # Fits that only served to choose settings
    metrics: list[Metric] = field(default_factory=lambda: [BUILT_IN_METRICS[m] for m in DEFAULT_METRICS])
    report: dict[str, Any] = field(default_factory=dict)  # Its `report:` block
    definition: dict[str, Any] = field(default_factory=dict)  # The whole study, after the flags

    # These decide no result.
    source: str = field(default="", compare=False)  # The name or file to give `mcm run`
    descriptions: dict[str, str] = field(default_factory=dict, compare=False)  # By method
    origins: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False)  # Of users' files

    def keys(self) -> set[str]:
        candidates = {key for cell in self.cells for by_seed in cell.keys for key in by_seed}
        return candidates.union(self.tuning_keys)

    @property
    def waiting(self) -> int:
        return sum(cell.waiting for cell in self.cells)

    def conditions(self) -> dict[str, Any]:
        """What runs must share to be comparable. An override for one method belongs to its cells' setup."""
        stated = {name: value for name, value in self.definition.items() if name not in _NO_CONDITIONS}
        return stated | {
            "protocol": self.protocol,
            "select": self.select,
            "seeds": self.seeds,
            "measure": self.measure,
            "overrides": {key: values for key, values in self.overrides.items() if "." not in key},
        }

    def setup_of(self, cell: Cell) -> str:
        entry = self.definition.get("methods", {}).get(cell.entry, {})
        settings = {name: value for name, value in entry.items() if name not in _NO_SETUP}
        overrides = {key: self.overrides[key] for key in cell.overrides if "." in key}
        text = untyped_json([cell.method, cell.tuned_by, settings, overrides])
        return hashlib.sha256(text.encode()).hexdigest()[:12]


@dataclass
class RunRecord:
    id: str  # Sorts by time
    command: str
    versions: dict[str, str]
    studies: list[StudyRecord]
    follows: list[str] | None = None  # The runs that its store held when it began. Formats 1 to 3 do not say.
    name: str = ""
    commit: str = ""  # Of the user's git repository, if there is one
    dirty: bool = False  # Whether the user's files differed from that commit

    @property
    def revision(self) -> str:
        """The commit for a reader, such as `3f2a9c1e (dirty)`."""
        return f"{self.commit[:8]} (dirty)" if self.dirty else self.commit[:8]

    def knew(self, earlier: "RunRecord") -> bool:
        """Whether it ran in a store that held that run. Old formats do not say, but read no newer one."""
        return earlier.follows is None if self.follows is None else earlier.id in self.follows

    def to_json(self) -> dict[str, Any]:
        # `asdict` would copy every key, which takes seconds for a large plan.
        studies = [
            vars(study) | {"cells": _fields_of(study.cells), "metrics": _fields_of(study.metrics)}
            for study in self.studies
        ]
        return vars(self) | {"studies": studies}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        studies = []
        for study in content["studies"]:
            parts: dict[str, Any] = {"cells": [Cell(**cell) for cell in study["cells"]]}
            if "metrics" in study:
                parts["metrics"] = [Metric(**metric) for metric in study["metrics"]]
            studies.append(StudyRecord(**(study | parts)))
        stated = {part.name: content[part.name] for part in fields(cls) if part.name in content}
        return replace(cls(**stated), studies=studies)


def _fields_of(items: list[Any]) -> list[dict[str, Any]]:
    return [vars(item) for item in items]
