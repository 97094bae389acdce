"""Methods that train one fit at a time, on rows that are already scaled."""

import random
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from mcm.detectors.scaling import Scaler
from sweeps.methods.base import Cost, Method, Outcome, Scorer, Shape, Task, elapsed
from sweeps.methods.capabilities import Timing
from sweeps.values import Params

if TYPE_CHECKING:
    from mcm.tables.encoding import TableEncoder
    from sweeps.data.sources import Dataset

_TIMED_ROWS = 64
_MOST_TIMINGS, _MOST_TIMING_SECONDS = 10, 10


class Fitted(NamedTuple):
    scorer: Scorer
    note: str | None = None  # A cap that took effect
    model: Any = None  # The object behind the scorer, where a user would know it


@dataclass(frozen=True)
class RefittedDetector:
    """A baseline or a user's detector, behind the encoding and the scaling that it was trained with."""

    model: Any  # The object that was fitted, where the method has one
    params: Params
    _scorer: Scorer
    _encoder: "TableEncoder | None"

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of rows in the dataset's own units; higher is stranger."""
        rows = np.asarray(X, dtype=float) if self._encoder is None else self._encoder.transform(X)
        return np.asarray(self._scorer(rows), dtype=float).ravel()


class SingleMethod(Method, Timing):
    dtype: type[np.floating] = np.float64  # Of the rows that it is given

    @abstractmethod
    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted: ...

    def prepare(self) -> None:
        """Load libraries, so that the first fit's time does not include that."""

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        # Only unscaled rows have offsets large enough for float32 to have spoilt them.
        return ("float64",) if params["scaling"] == "none" and self.dtype is np.float64 else ()

    def fit_unscaled(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        """`fit`, with the scaling in front of it and of its scorer.

        The detector gets its own copy of the rows and the parameters, so whatever it edits stays with it.
        """
        scaler = Scaler.fit(params["scaling"], rows)
        fitted = self.fit(scaler.transform(rows, dtype=self.dtype), deepcopy(params), seed, device)
        return fitted._replace(
            scorer=lambda scored: fitted.scorer(scaler.transform(scored, dtype=self.dtype))
        )

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        self.prepare()
        for task in tasks:
            with seeded(task.fit.split.seed, device):
                outcome = self._train(task, device)
            yield outcome

    def refit(self, task: Task, dataset: "Dataset", device: str) -> Any:
        params, seed = task.fit.params, task.fit.split.seed
        with seeded(seed, device):
            fitted = self.fit_unscaled(task.training_rows(), params, seed, device)
        return RefittedDetector(fitted.model, params, fitted.scorer, task.split.encoder)

    def time(self, task: Task, device: str) -> Outcome:
        self.prepare()
        with seeded(task.fit.split.seed, device):
            return self._time(task, device)

    def timing_cost(self, params: Params, shape: Shape) -> Cost | None:
        return self.cost(params, shape)

    def _train(self, task: Task, device: str) -> Outcome:
        rows, started = task.training_rows(), time.perf_counter()
        fitted = self.fit_unscaled(rows, task.fit.params, task.fit.split.seed, device)
        outcome = task.outcome(fitted.scorer, elapsed(started, device))
        outcome.note = fitted.note
        return outcome

    def _time(self, task: Task, device: str) -> Outcome:
        rows = task.training_rows()
        fitted, train_ms = _timings(
            lambda: self.fit_unscaled(rows, task.fit.params, task.fit.split.seed, device), device
        )
        batch = np.resize(task.split.scored["test"].features, (_TIMED_ROWS, rows.shape[1]))
        _, test_ms = _timings(lambda: fitted.scorer(batch), device)
        return Outcome(
            task,
            {},
            train_ms.sum() / 1_000,
            note=f"is timed over a whole fit of {len(rows):,} rows",
            artifact={"train_ms": train_ms, "test_ms": test_ms},
        )


def _timings(work: Callable[[], Any], device: str) -> tuple[Any, np.ndarray]:
    """The work's result, and the milliseconds of each time that it was done."""
    seconds: list[float] = []
    while len(seconds) < _MOST_TIMINGS and sum(seconds) < _MOST_TIMING_SECONDS:
        started = time.perf_counter()
        result = work()
        seconds.append(elapsed(started, device))
    return result, 1_000 * np.array(seconds)


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Libraries draw from the global generators. The next fit, or a notebook, gets its own states back.

    So it does with torch's default type and its switch for gradients, which detectors often set for good.
    """
    states = random.getstate(), np.random.get_state()
    default_dtype = torch.get_default_dtype()
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with torch.random.fork_rng(devices=gpus), torch.enable_grad():
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
            torch.set_default_dtype(default_dtype)


def lowered(asked: Params, used: Params) -> str | None:
    """A note on the parameters that the table's size forced down."""
    changes = [
        f"{name}={value} in place of {asked[name]}" for name, value in used.items() if value < asked[name]
    ]
    return f"used {' and '.join(changes)}" if changes else None
