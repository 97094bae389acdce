"""Methods that train one fit at a time."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from mcm.detectors.scaling import fit_scaler
from sweeps.methods.base import Cost, Fitted, Method, Outcome, Shape, Task, elapsed
from sweeps.methods.capabilities import Timing
from sweeps.methods.isolation import STOCK_ARITHMETIC, Arithmetic, isolated
from sweeps.values import Params

_TIMED_ROWS = 64
_MOST_TIMINGS, _MOST_TIMING_SECONDS = 10, 10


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

    def fit_alone(self, task: Task, device: str) -> Fitted:
        self.renew()
        with isolated(task.fit.split.seed, device, self.arithmetic()):
            return self.fit_task(task, device)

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
        scaler = fit_scaler(params["scaling"], rows)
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
