"""The interface between the sweep system and a detector."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from mcm.detectors.scaling import Scaler
from mcm.errors import unknown_name
from mcm.model.config import SCALINGS
from mcm.parameters import Choice, Number, Parameter
from sweeps.fits import Fit, Params, Setting, canonical_json

if TYPE_CHECKING:
    from sweeps.data.splits import Split

Scorer = Callable[[np.ndarray], np.ndarray]

SCALING = Choice("standard", options=SCALINGS)
SHARED_PARAMETERS: dict[str, Parameter] = {"scaling": SCALING, "max_train_rows": Number(0, extension=True)}


class Shape(NamedTuple):
    train_rows: int
    scored_rows: int
    features: int


class Cost(NamedTuple):
    """Roughly what one fit takes. It sizes packs and estimates time, and never affects a result."""

    flops: float = 0
    steps: float = 0
    cpu_seconds: float = 0
    mask_flops: float = 0  # The part of `flops` that stays in fp32 at any precision


@dataclass(frozen=True, eq=False)
class Task:
    fit: Fit
    split: "Split"

    def training_rows(self) -> np.ndarray:
        """A seeded sample if `max_train_rows` bites, in the split's order."""
        rows, cap = self.split.train.features, self.fit.params["max_train_rows"]
        if not 0 < cap < len(rows):
            return rows
        return rows[np.sort(np.random.default_rng(self.fit.split.seed).permutation(len(rows))[:cap])]

    def outcome(self, scorer: Scorer, fit_seconds: float) -> "Outcome":
        """Score every role's rows.

        Some detectors look at the whole batch. So test rows get a call of their own, and the rows that
        selection compares with each other share one.
        """
        aside = {role: part.features for role, part in self.split.scored.items()}
        started = time.perf_counter()
        scores = {"test": _one_per_row(scorer, aside.pop("test"))}
        score_seconds = time.perf_counter() - started
        if aside:
            ends = np.cumsum([len(rows) for rows in aside.values()])
            together = _one_per_row(scorer, np.vstack(list(aside.values())))
            scores |= zip(aside, np.split(together, ends[:-1]), strict=True)
        return Outcome(self, scores, fit_seconds, score_seconds)


def _one_per_row(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    scores = np.asarray(scorer(rows), dtype=float)
    if scores.shape not in ((len(rows),), (len(rows), 1)):
        raise ValueError(
            f"decision_function must give one score per row, but gave {scores.shape} for {len(rows)} rows"
        )
    return scores.ravel()


@dataclass
class Outcome:
    task: Task
    scores: dict[str, np.ndarray]
    seconds: float
    score_seconds: float | None = None  # For the test rows
    pack_size: int = 1  # The members that were stacked with it
    losses: np.ndarray | None = None  # Before training, then of each epoch
    note: str | None = None  # A cap that took effect
    artifact: dict[str, np.ndarray] = field(default_factory=dict)


class Method(ABC):
    name: str
    description: str
    version: str = "1"  # Raise it when results change, so that stored fits are trained again.
    own_parameters: Mapping[str, Parameter] = {}
    uses_gpu = False
    packs = False  # Whether `train` gains from getting many tasks at once

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**SHARED_PARAMETERS, **self.own_parameters}

    def check(self, name: str, value: Any) -> Any:
        if name not in self.parameters:
            raise unknown_name(f"{self.name} parameter", name, self.parameters)
        return self.parameters[name].check(name, value)

    def defaults(self, protocol: str) -> Params:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    def simplify(self, params: Params) -> Params:
        """Give parameters that have no effect one fixed value, so that equal fits share a key."""
        return params

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        params = self.simplify(self.defaults(protocol) | chosen)
        if self.packs and params.get("precision") == "auto":
            params["precision"] = precision
        idle = [
            name for name, rule in self.parameters.items() if rule.extension and params[name] == rule.default
        ]
        hashed = {name: value for name, value in params.items() if name not in idle}
        return Setting(self.name, params, canonical_json([self.name, self.version, hashed]), self.version)

    def stack_key(self, fit: Fit) -> Hashable:
        """Fits on one dataset with the same value go into the same packs."""
        return None

    def lineage(self, fit: Fit) -> Hashable:
        """Fits with the same value come out of one training run."""
        return fit.key

    @abstractmethod
    def cost(self, params: Params, shape: Shape) -> Cost: ...

    @abstractmethod
    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]: ...


class Fitted(NamedTuple):
    scorer: Scorer
    note: str | None = None


class SingleMethod(Method):
    """A method that trains one fit at a time, on rows that are already scaled."""

    @abstractmethod
    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted: ...

    def prepare(self) -> None:
        """Load libraries, so that the first fit's time does not include that."""

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        self.prepare()
        for task in tasks:
            yield self._train_one(task, device)

    def _train_one(self, task: Task, device: str) -> Outcome:
        rows, seed = task.training_rows(), task.fit.split.seed
        scaler = Scaler.fit(task.fit.params["scaling"], rows)
        states = random.getstate(), np.random.get_state()
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if device == "cuda" else []):
            # Libraries draw from the global generators. A notebook gets its own states back.
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            try:
                started = time.perf_counter()
                scorer, note = self.fit(scaler.transform(rows), task.fit.params, seed, device)
                seconds = elapsed(started, device)
                outcome = task.outcome(lambda scored: scorer(scaler.transform(scored)), seconds)
            finally:
                random.setstate(states[0])
                np.random.set_state(states[1])
        outcome.note = note
        return outcome


def elapsed(started: float, device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
