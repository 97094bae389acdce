"""What a run writes down about its plan. Status and reports need only this and the stored fits."""

from dataclasses import dataclass, field
from typing import Any, Self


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
    searched: list[str] = field(default_factory=list)
    default: int = 0  # Which setting is the default one
    tried: int = 1  # Settings tried, counting the tuning stage's
    tuned_by: str | None = None  # "tuning" or "published", if the setting comes from there
    aligned: bool = True  # Whether every seed has the same settings
    untuned_keys: list[str] = field(default_factory=list)  # Per seed, at one setting for all datasets
    waiting: int = 0  # Fits that cannot be named yet


@dataclass
class StudyRecord:
    name: str
    description: str
    protocol: str
    select: str
    seeds: list[int]
    overrides: dict[str, list[Any]]
    datasets: dict[str, dict[str, Any]]
    cells: list[Cell]
    measure: str | None = None
    missing_datasets: list[str] = field(default_factory=list)
    tuning_keys: list[str] = field(default_factory=list)
    definition: dict[str, Any] = field(default_factory=dict)
    # For refitting: where users' datasets and methods were found. It decides no result.
    origins: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False)

    def keys(self) -> set[str]:
        return {key for cell in self.cells for by_seed in cell.keys for key in by_seed} | set(
            self.tuning_keys
        )

    @property
    def waiting(self) -> int:
        return sum(cell.waiting for cell in self.cells)


@dataclass
class RunRecord:
    id: str  # Sorts by time
    command: str
    versions: dict[str, str]
    studies: list[StudyRecord]

    def to_json(self) -> dict[str, Any]:
        # `asdict` would copy every key, which takes seconds for a large plan.
        studies = [vars(study) | {"cells": [vars(cell) for cell in study.cells]} for study in self.studies]
        return vars(self) | {"studies": studies}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        studies = [
            StudyRecord(**s | {"cells": [Cell(**cell) for cell in s["cells"]]}) for s in content["studies"]
        ]
        return cls(content["id"], content["command"], content["versions"], studies)


def latest_studies(runs: list[RunRecord]) -> dict[str, tuple[RunRecord, StudyRecord]]:
    return {study.name: (run, study) for run in sorted(runs, key=lambda run: run.id) for study in run.studies}
