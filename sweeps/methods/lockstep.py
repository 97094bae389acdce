"""What the methods share whose trainer takes a stack of members through the epochs together."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from mcm.detectors.scaling import Scaler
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
    """Of its scored rows it counts the held-out ones, which alone may be stacked."""
    n_rows, n_features = task.split.train.features.shape
    held_out = task.split.scored.get("held-out")
    n_held_out = 0 if held_out is None else len(held_out.ids)
    return Shape(min(n_rows, task.fit.params["max_train_rows"] or n_rows), n_held_out, n_features)


class Tables:
    """The scaled training tables of a stack. Members with the same rows and scaling share one."""

    def __init__(self, runs: Sequence[Run]) -> None:
        by_data = {_data_key(run[0].fit): run[0] for run in runs}
        self._positions = {key: position for position, key in enumerate(by_data)}
        self.tasks = list(by_data.values())  # One for each table
        self.scalers: list[Scaler] = []
        self.scaled: list[np.ndarray] = []
        for task in self.tasks:
            rows = task.training_rows()
            self.scalers.append(Scaler.fit(task.fit.params["scaling"], rows))
            self.scaled.append(self.scalers[-1].transform(rows))

    def position(self, task: Task) -> int:
        return self._positions[_data_key(task.fit)]

    def scaler(self, task: Task) -> Scaler:
        return self.scalers[self.position(task)]


def _data_key(fit: Fit) -> Hashable:
    cap = fit.params["max_train_rows"]
    sample = (cap, fit.split.seed) if cap else None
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
