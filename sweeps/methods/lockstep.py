"""What the methods share whose trainer takes a stack of members through the epochs together."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Protocol

import numpy as np

from mcm.detectors.scaling import AnyScaler, fit_scaler
from mcm.hardware import free_bytes
from sweeps.fits import Fit
from sweeps.methods.base import Checkpoint, Outcome, Shape, Task, elapsed
from sweeps.methods.capabilities import Stacking

MEMORY_SHARE = 0.4  # Of what is free; two packs share a GPU.

Run = list[Task]  # The tasks that come out of one member's training, the shortest first


class Lockstep(Stacking):
    def runs(self, tasks: Sequence[Task]) -> list[Run]:
        runs: dict[Hashable, Run] = {}
        for task in sorted(tasks, key=lambda task: task.fit.params["epochs"]):
            runs.setdefault(self.lineage(task.fit), []).append(task)
        return list(runs.values())

    def stacks(self, tasks: Sequence[Task], device: str) -> list[list[Task]]:
        alike: dict[Hashable, list[Run]] = {}
        for run in self.runs(tasks):
            first = run[0]
            from_epoch = first.start.state.epochs_done if first.start else 0
            to_epoch = run[-1].fit.params["epochs"]
            alike.setdefault((_shape(first), self.stack_key(first.fit), from_epoch, to_epoch), []).append(run)
        stacks = []
        available = int(MEMORY_SHARE * free_bytes(device))
        for runs in alike.values():
            task = runs[0][0]
            limit = self.stack_limit(task.fit.params, _shape(task), device, available)
            n_stacks = math.ceil(len(runs) / limit)
            size = math.ceil(len(runs) / n_stacks)  # Evenly, to leave no runt
            stacks += [list(chain(*runs[at : at + size])) for at in range(0, len(runs), size)]
        return stacks


def _shape(task: Task) -> Shape:
    n_rows, n_features = task.split.train.features.shape
    return Shape(min(n_rows, task.fit.params["max_train_rows"] or n_rows), 0, n_features)


class Tables:
    """The scaled training tables of a stack. Members with the same rows and scaling share one."""

    def __init__(self, runs: Sequence[Run], *, stops_early: bool = False) -> None:
        self._stops_early = stops_early
        by_data = {self._data_key(run[0].fit): run[0] for run in runs}
        self._positions = {key: position for position, key in enumerate(by_data)}
        self.scalers: list[AnyScaler] = []
        self.scaled: list[np.ndarray] = []
        self.stopping: list[np.ndarray] = []  # With `stops_early`, the rows that each table has set aside
        for first in by_data.values():
            task = replace(first, stops_early=stops_early)
            rows = task.training_rows()
            scaler = fit_scaler(task.fit.params["scaling"], rows)
            self.scalers.append(scaler)
            self.scaled.append(scaler.transform(rows))
            if stops_early:
                self.stopping.append(scaler.transform(task.stopping_rows()))

    def position(self, task: Task) -> int:
        return self._positions[self._data_key(task.fit)]

    def scaler(self, task: Task) -> AnyScaler:
        return self.scalers[self.position(task)]

    def _data_key(self, fit: Fit) -> Hashable:
        cap = fit.params["max_train_rows"]
        sample = (cap, fit.split.seed) if cap or self._stops_early else None
        return fit.split.key, fit.params["scaling"], sample


def starting_checkpoints(runs: Sequence[Run]) -> list[Checkpoint]:
    """The checkpoint of every run, or none if a run lacks one."""
    starts = [run[0].start for run in runs if run[0].start is not None]
    return starts if len(starts) == len(runs) else []


class Stack(Protocol):
    """Members in training, one for each run."""

    def train_to(self, epoch: int) -> None: ...

    def outcome(self, index: int, task: Task, seconds: float) -> Outcome:
        """Of that member as it stands, with a checkpoint if the task keeps one."""


def outcomes_of(stack: Stack, runs: Sequence[Run], device: str, started: float) -> Iterator[Outcome]:
    """Train, and score each member at every epoch that a task of its run asks for.

    `started` is the `time.perf_counter()` from before the stack was made. Members share the time evenly.
    """
    seconds = sum(start.seconds for start in starting_checkpoints(runs))
    for epoch in sorted({task.fit.params["epochs"] for task in chain(*runs)}):
        stack.train_to(epoch)
        seconds += elapsed(started, device)
        for index, run in enumerate(runs):
            for task in run:
                if task.fit.params["epochs"] == epoch:
                    outcome = stack.outcome(index, task, seconds / len(runs))
                    outcome.pack_size = len(runs)
                    yield outcome
        started = time.perf_counter()
