"""Methods that train one fit at a time."""

import pickle
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcm.detectors.scaling import Scaler
from mcm.user_code.pickling import pickled_with_source
from sweeps.methods.base import Cost, Method, Outcome, Scorer, Shape, Task, elapsed
from sweeps.methods.capabilities import Timing
from sweeps.methods.isolation import STOCK_ARITHMETIC, Arithmetic, isolated
from sweeps.values import Params

if TYPE_CHECKING:
    from mcm.tables.encoding import TableEncoder
    from mcm.tables.rounding import KnownValues
    from sweeps.data.sources import Dataset

_TIMED_ROWS = 64
_MOST_TIMINGS, _MOST_TIMING_SECONDS = 10, 10


class Fitted(NamedTuple):
    scorer: Scorer
    note: str | None = None  # A cap that took effect
    model: Any = None  # The object behind the scorer, where a user would know it
    losses: np.ndarray | None = None  # Before training, then of each epoch

    def outcome(self, task: Task, seconds: float) -> Outcome:
        outcome = task.outcome(self.scorer, seconds)
        outcome.note, outcome.losses = self.note, self.losses
        return outcome


@dataclass(frozen=True)
class RefittedDetector:
    """A baseline or a user's detector, behind the encoding and the scaling that it was trained with."""

    model: Any  # The object that was fitted, where the method has one
    params: Params
    _scorer: Scorer
    _encoder: "TableEncoder | None"
    _known: "KnownValues"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickled_with_source(vars(self)),)

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of rows in the dataset's own units; higher is stranger."""
        rows = np.asarray(X) if self._encoder is None else self._encoder.transform(X)
        return np.asarray(self._scorer(self._known.restored(rows)), dtype=float).ravel()


def _unpickled(fields: bytes) -> RefittedDetector:
    return RefittedDetector(**pickle.loads(fields))


class OneAtATime(Method, Timing):
    """Trains, refits and times by one function, which runs with the global generators seeded."""

    @abstractmethod
    def fit_task(self, task: Task, device: str) -> Fitted:
        """Train on the task's rows. The scorer takes rows in the dataset's own units."""

    def prepare(self) -> None:
        """Load libraries, so that the first fit's time does not include that."""

    def arithmetic(self) -> Arithmetic:
        return STOCK_ARITHMETIC

    def train(self, tasks: Sequence[Task], device: str) -> Iterator[Outcome]:
        self.prepare()
        for task in tasks:
            if task is not tasks[0]:
                self.renew()
            with isolated(task.fit.split.seed, device, self.arithmetic()):
                started = time.perf_counter()
                fitted = self.fit_task(task, device)
                outcome = self.outcome(fitted, task, elapsed(started, device))
            yield outcome

    def outcome(self, fitted: Fitted, task: Task, seconds: float) -> Outcome:
        return fitted.outcome(task, seconds)

    def refit(self, task: Task, dataset: "Dataset", device: str) -> Any:
        from mcm.tables.rounding import KnownValues  # It imports pandas.

        self.renew()
        with isolated(task.fit.split.seed, device, self.arithmetic()):
            fitted = self.fit_task(task, device)
        known = KnownValues(task.training_rows())
        return RefittedDetector(fitted.model, task.fit.params, fitted.scorer, task.split.encoder, known)

    def time(self, task: Task, device: str) -> Outcome:
        self.prepare()
        n_rows, n_features = task.training_rows().shape
        batch = np.resize(task.split.scored["test"].features, (_TIMED_ROWS, n_features))
        with isolated(task.fit.split.seed, device, self.arithmetic()):
            fitted, train_ms = _timings(lambda: self.fit_task(task, device), device)
            _, test_ms = _timings(lambda: fitted.scorer(batch), device)
        return Outcome(
            task,
            {},
            train_ms.sum() / 1_000,
            note=f"is timed over a whole fit of {n_rows:,} rows",
            artifact={"train_ms": train_ms, "test_ms": test_ms},
        )

    def timing_cost(self, params: Params, shape: Shape) -> Cost | None:
        return self.cost(params, shape)


class SingleMethod(OneAtATime):
    """A detector that is given rows that are already scaled."""

    dtype: type[np.floating] = np.float64  # Of those rows

    @abstractmethod
    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        """`rows` and `params` are copies, so whatever the detector edits stays with it."""

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        # Only unscaled rows have offsets large enough for float32 to have spoilt them.
        return ("float64",) if params["scaling"] == "none" and self.dtype is np.float64 else ()

    def fit_task(self, task: Task, device: str) -> Fitted:
        return self.fit_unscaled(task.training_rows(), task.fit.params, task.fit.split.seed, device)

    def fit_unscaled(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        """`fit`, with the scaling in front of it and of its scorer."""
        scaler = Scaler.fit(params["scaling"], rows)
        fitted = self.fit(scaler.transform(rows, dtype=self.dtype), deepcopy(params), seed, device)
        return fitted._replace(
            scorer=lambda scored: fitted.scorer(scaler.transform(scored, dtype=self.dtype))
        )


def _timings(work: Callable[[], Any], device: str) -> tuple[Any, np.ndarray]:
    """The work's result, and the milliseconds of each time that it was done."""
    seconds: list[float] = []
    while len(seconds) < _MOST_TIMINGS and sum(seconds) < _MOST_TIMING_SECONDS:
        started = time.perf_counter()
        result = work()
        seconds.append(elapsed(started, device))
    return result, 1_000 * np.array(seconds)


def lowered(asked: Params, used: Params) -> str | None:
    """A note on the parameters that the table's size forced down."""
    changes = [
        f"{name}={value} in place of {asked[name]}" for name, value in used.items() if value < asked[name]
    ]
    return f"used {' and '.join(changes)}" if changes else None
