"""The interface between the sweep system and a detector."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from mcm.errors import unknown_name
from mcm.model.config import PARAMETERS, SCALINGS
from mcm.parameters import Choice, Number, Parameter
from mcm.user_code import UserCode
from mcm.user_code.bundle import Bundle
from sweeps.data.shuffling import blind_order
from sweeps.fits import Fit, Setting
from sweeps.values import Params, untyped_json

if TYPE_CHECKING:
    from sweeps.data.splits import Split

Scorer = Callable[[np.ndarray], np.ndarray]

PRECISION = PARAMETERS["precision"]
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
    mask_flops: float = 0  # The part of `flops` that stays out of bf16 at any precision
    updates: float = 0  # Weights times steps, where the optimiser's memory traffic counts
    table_copies: float = 2.7  # Of the dataset in float64, held at once beside the dataset itself
    model_bytes: int = 0  # Of weights and activations, on the device that trains


class Checkpoint(NamedTuple):
    """Where a fit's training ended, for a longer fit of the same setting to carry on from."""

    state: Any
    seconds: float
    n_bytes: int


@dataclass(frozen=True, eq=False)
class Task:
    fit: Fit
    split: "Split"
    start: Checkpoint | None = None
    keeps_checkpoint: bool = False
    stops_early: bool = False  # Whether the method wants some of the training rows to stop on

    def training_sample(self) -> np.ndarray | slice:
        """Which of the split's training rows are trained on, in order. `max_train_rows` takes a sample."""
        n_rows, cap = len(self.split.train.ids), self.fit.params["max_train_rows"]
        if not (self.stops_early or 0 < cap < n_rows):
            return slice(None)
        return np.sort(self._drawn()[self.n_stopping_rows :])

    def training_rows(self) -> np.ndarray:
        return self.split.train.features[self.training_sample()]

    @property
    def n_stopping_rows(self) -> int:
        if not self.stops_early:
            return 0
        n_rows = len(self.split.train.ids)
        return max(1, min(n_rows, self.fit.params["max_train_rows"] or n_rows) // 5)

    def stopping_rows(self) -> np.ndarray:
        """They come out of the training rows, because the split's held-out rows choose the setting."""
        return self.split.train.features[np.sort(self._drawn()[: self.n_stopping_rows])]

    def _drawn(self) -> np.ndarray:
        order = np.random.default_rng(self.fit.split.seed).permutation(len(self.split.train.ids))
        return order[: self.fit.params["max_train_rows"] or None]

    def outcome(self, scorer: Scorer, fit_seconds: float) -> "Outcome":
        """Score every role's rows, shuffled.

        Some detectors look at the whole batch. So test rows get a call of their own, and the rows that
        selection compares with each other share one.
        """
        aside = {role: part.features for role, part in self.split.scored.items()}
        outcome = Outcome(self, {}, fit_seconds)
        if "test" in aside:
            scores, outcome.score_seconds = self._scored_blind(scorer, aside.pop("test"), "test")
            outcome.scores["test"] = scores
        if aside:
            ends = np.cumsum([len(rows) for rows in aside.values()])
            scores, outcome.choice_seconds = self._scored_blind(scorer, np.vstack([*aside.values()]), "aside")
            outcome.scores |= zip(aside, np.split(scores, ends[:-1]), strict=True)
        return outcome

    def _scored_blind(self, scorer: Scorer, rows: np.ndarray, call: str) -> tuple[np.ndarray, float]:
        """The scores in the order of `rows`, and the seconds that they took."""
        order = blind_order(len(rows), self.split.key, self.fit.split.seed, call)
        shuffled = rows[order]
        started = time.perf_counter()
        given = np.asarray(scorer(shuffled), dtype=float)
        seconds = time.perf_counter() - started
        if given.shape not in ((len(rows),), (len(rows), 1)):
            raise ValueError(
                f"decision_function must give one score per row, but gave {given.shape} for {len(rows)} rows"
            )
        scores = np.empty(len(rows))
        scores[order] = given.ravel()
        return scores, seconds


class MaskCheck(NamedTuple):
    """What a fit's learned masks do on the test rows."""

    mean: float
    spread: float  # The standard deviation over masks, rows and features
    flat_scores: np.ndarray  # With every mask set to 0.5


@dataclass
class Outcome:
    task: Task
    scores: dict[str, np.ndarray]
    seconds: float
    score_seconds: float | None = None  # For the test rows
    choice_seconds: float | None = None  # For scoring the rows that a rule chooses by
    pack_size: int = 1  # The members that were stacked with it
    losses: np.ndarray | None = None  # Before training, then of each epoch
    note: str | None = None  # A cap that took effect
    artifact: dict[str, np.ndarray] = field(default_factory=dict)
    checkpoint: Checkpoint | None = None
    mask_check: MaskCheck | None = None


class Fitted(NamedTuple):
    scorer: Scorer
    note: str | None = None  # A cap that took effect
    model: Any = None  # The object behind the scorer, where a user would know it
    losses: np.ndarray | None = None  # Before training, then of each epoch

    def outcome(self, task: Task, seconds: float) -> Outcome:
        outcome = task.outcome(self.scorer, seconds)
        outcome.note, outcome.losses = self.note, self.losses
        return outcome


class Code(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def bundle(self) -> Bundle | None: ...


class Method(ABC):
    """A detector as a study sees it. It checks values, identifies a setting, estimates, trains and refits.

    What only some methods can do is in capabilities.py. The layers above ask, and never go by a name.
    """

    name: str
    description: str
    version: str = "1"  # Raise it when results change, so that stored fits are trained again.
    own_parameters: Mapping[str, Parameter] = {}
    uses_gpu = False
    head_start = 0.0  # In the weights of `mcm tune`, as a logarithm: what the arena knows of it
    takes_bare_keys = False  # Whether `--set KEY=VALUE` reaches it without its name
    aliases: tuple[str, ...] = ()  # What `--set METHOD.KEY` may call it besides its name
    columns: tuple[str, ...] = ()  # Parameters that have a column of their own in the store
    stands_in_for: str | None = None  # The built-in method that it extends, whose studies it can take over
    developed_on: frozenset[str] = frozenset()  # Datasets whose test labels shaped its defaults
    reference: str | None = None  # How to find a method that is not built in, from any folder
    files: tuple[str, ...] = ()  # The data that such a method opens

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**SHARED_PARAMETERS, **self.own_parameters}

    def check(self, name: str, value: Any) -> Any:
        """The value as the detector will get it. Raises `InputError` for a bad name or value."""
        if name not in self.parameters:
            raise unknown_name(f"{self.name} parameter", name, self.parameters)
        return self.parameters[name].check(name, value)

    def defaults(self, protocol: str) -> Params:
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        if protocol == "adbench":
            defaults["scaling"] = "minmax"
        return defaults

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        """The chosen values with all others filled in. `precision` is what `auto` means here."""
        params = self.defaults(protocol) | chosen
        if self.parameters.get("precision") is PRECISION and params["precision"] == "auto":
            params["precision"] = precision
        hashed = dict(params)
        for name, parameter in self.parameters.items():
            if parameter.extension and params[name] == parameter.default:
                del hashed[name]
        return Setting(self.name, params, untyped_json([self.name, self.version, hashed]), self.version)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        """What else goes into this fit's key, such as a correction since `version` that moves its result."""
        return ()

    def user_code(self, params: Params) -> list[Code]:
        """What of the user's runs in such a fit. A pack with any trains in a process of its own."""
        return [value for value in params.values() if isinstance(value, UserCode)]

    def renew(self) -> None:  # noqa: B027
        """Forget whatever earlier fits left in the user's classes and modules."""

    @abstractmethod
    def cost(self, params: Params, shape: Shape) -> Cost | None:
        """None if it cannot be known."""

    @abstractmethod
    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        """An outcome for each task. Only a method that can stack is given several at once."""

    @abstractmethod
    def fit_alone(self, task: Task, device: str) -> Fitted:
        """The task's detector, outside a sweep. Its scorer takes rows in the dataset's own units."""

    def refit(self, task: Task, device: str) -> Fitted:
        """Likewise, for a user to keep."""
        return self.fit_alone(task, device)

    def as_member(self, params: Params) -> Params | None:
        """The `method` and `params` of that setting in `mcm.Blend`. None if no model file can hold it."""
        return None


def elapsed(started: float, device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
