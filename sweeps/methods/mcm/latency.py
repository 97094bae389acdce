"""How long one batch takes to train on and to score."""

import time
from collections.abc import Callable

import numpy as np

from mcm.hardware import free_bytes
from mcm.model.config import Member, Recipe
from mcm.training.memory import GIB, training_bytes
from mcm.training.trainer import Trainer
from sweeps.fits import SkipError
from sweeps.methods.base import Outcome, Task, elapsed

TIMED_STEPS = 10
_WARM_UP_STEPS = 5  # Includes capturing the CUDA graph


def _milliseconds(step: Callable[[], object], device: str) -> np.ndarray:
    times = []
    for _ in range(_WARM_UP_STEPS + TIMED_STEPS):
        started = time.perf_counter()
        step()
        times.append(1_000 * elapsed(started, device))
    return np.array(times[_WARM_UP_STEPS:])


def measure_latency(task: Task, device: str) -> Outcome:
    params, rows = task.fit.params, task.split.train.features
    recipe = Recipe.from_params(params)
    batch = np.resize(rows, (recipe.batch_size, rows.shape[1]))
    needed, free = training_bytes(recipe, len(batch), batch.shape[1]), free_bytes(device)
    if needed > free / 2:
        raise SkipError(f"needs {needed / GIB:.1f} GiB, more than half of the {free / GIB:.1f} GiB free")
    member = Member.from_params(params, task.fit.split.seed)
    trainer = Trainer(recipe, [member], [batch], device)
    train = _milliseconds(lambda: trainer.train_to(trainer.epochs_done + 1), device)
    test = _milliseconds(lambda: trainer.network.score(batch), device)
    return Outcome(task, {}, train.sum() / 1_000, artifact={"train_ms": train, "test_ms": test})
