"""Holds the trainer against the plain loop on this machine: for its numbers, and for its speed."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
import torch

from mcm.hardware import resolve_precision
from mcm.model.config import WIDE_FEATURES, Member, Recipe
from mcm.model.network import mask_arithmetic
from mcm.training.graphs import WARM_UP_STEPS
from mcm.training.plain import PlainMCM, train_plain
from mcm.training.trainer import Trainer

NARROW_FEATURES = 21  # Cardio's
GPU_MEMBERS = 30
GPU_STEPS_PER_ROUND = 20
TIMED_ROWS = 512
_ROUNDS = 5


class Agreement(NamedTuple):
    error: float  # As a share
    allowed: float

    @property
    def holds(self) -> bool:
        return self.error <= self.allowed

    def __str__(self) -> str:
        return f"{self.error:.3%} off ({'within' if self.holds else 'BEYOND'} the {self.allowed:.1%} allowed)"


class Speed(NamedTuple):
    members: int
    step_kind: str
    seconds: float  # Per member and step
    plain_seconds: float
    ratio: float  # The median over rounds


def example_table(n_rows: int, n_features: int) -> np.ndarray:
    """Columns that depend on each other, so that a few steps learn something."""
    generator = np.random.default_rng(0)
    return (generator.normal(size=(n_rows, 3)) @ generator.normal(size=(3, n_features))).astype(np.float32)


def agreement(device: str, precision: str, n_features: int) -> Agreement:
    """Train the paper's model both ways from one seed, for long enough that a GPU replays its graphs.

    The error is that of the scores or the masks, as a share of how far training moved them.
    """
    recipe = Recipe(precision=precision, epochs=WARM_UP_STEPS + 2, batch_size=144)
    member = Member(lr=3e-4)
    table = example_table(163, n_features)
    members = [replace(member, seed=0), member] if device == "cuda" else [member]
    network = Trainer(recipe, members, [table], device).train_to(recipe.epochs)
    ours = network.score(table)[-1], network.reconstruct(table).masks[-1].cpu().numpy()
    untrained = _scores_and_masks(PlainMCM(recipe, member, n_features), table)
    trained = _scores_and_masks(train_plain(recipe, member, table), table)
    errors = [
        np.linalg.norm(got - expected) / np.linalg.norm(expected - before)
        for got, expected, before in zip(ours, trained, untrained, strict=True)
    ]
    exact = precision == mask_arithmetic(precision, n_features, on_gpu=device == "cuda") == "fp32"
    return Agreement(float(np.max(errors)), 0.005 if exact else 0.05)


def agreements(device: str) -> Iterator[tuple[str, Agreement]]:
    """By case: each precision that the device would use, on a narrow and a wide table."""
    for precision in dict.fromkeys(["fp32", resolve_precision("auto", device)]):
        for n_features in (NARROW_FEATURES, WIDE_FEATURES + 1):
            yield f"{precision}, {n_features} features", agreement(device, precision, n_features)


@torch.no_grad()
def _scores_and_masks(model: PlainMCM, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = torch.from_numpy(table)
    return model(rows)[0].numpy(), model.logits(rows).sigmoid().transpose(0, 1).numpy()


def seconds(work: Callable[[], object], device: str) -> float:
    """On a CPU it is processor time, which other programs disturb far less than they do the clock."""
    if device == "cpu":
        started = time.process_time()
        work()
        return time.process_time() - started
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def in_turns(works: Mapping[str, Callable[[], object]], device: str, rounds: int) -> dict[str, np.ndarray]:
    """Each work's seconds in each round. Taking turns spreads a machine's moods evenly."""
    times = np.array([[seconds(work, device) for work in works.values()] for _ in range(rounds)])
    return dict(zip(works, times.T, strict=True))


def speed(
    device: str, precision: str, n_members: int | None = None, n_features: int = NARROW_FEATURES
) -> Speed:
    """Of the paper's model on full batches, once warm."""
    n_members = n_members or (GPU_MEMBERS if device == "cuda" else 1)
    n_steps = GPU_STEPS_PER_ROUND if device == "cuda" else 2
    recipe = Recipe(precision=precision, epochs=1 + _ROUNDS, batch_size=TIMED_ROWS)
    table = example_table(n_steps * recipe.batch_size, n_features)
    trainer = Trainer(recipe, [Member(seed) for seed in range(n_members)], [table], device)
    plain = PlainMCM(recipe, Member(), n_features).epochs(table, device)
    works = {"ours": lambda: trainer.train_to(trainer.epochs_done + 1), "plain": lambda: next(plain)}
    times = in_turns(works, device, recipe.epochs)
    ours = times["ours"][1:] / n_steps / n_members  # The first round warms up.
    theirs = times["plain"][1:] / n_steps
    return Speed(n_members, trainer.step_kind, median(ours), median(theirs), median(theirs / ours))
