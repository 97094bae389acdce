"""AutoMCM's recipe: small denoising members under several scalings, ranked without labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from mcm.detectors.ensemble import TINY_SCORE, Ensemble, NetworkScorer
from mcm.detectors.probe import probe_auc, probe_rows
from mcm.detectors.scaling import Scaler
from mcm.errors import InputError
from mcm.hardware import free_bytes
from mcm.model.config import PARAMETERS, Member, Recipe
from mcm.parameters import Parameter, positive
from mcm.training.memory import require_memory, stack_size
from mcm.training.trainer import Trainer

SCALINGS = ("none", "standard", "minmax")
NOISE_LEVELS = (0.25, 0.5, 1.0)
N_MEMBERS = len(SCALINGS) * len(NOISE_LEVELS)
N_KEPT = 5
STEPS = 1_500  # Per member, at a budget of 1
BATCH_ROWS = 256
_LR, _FINAL_LR_SHARE, _DIVERSITY_WEIGHT = 0.005, 0.03, 0.1
_MOST_HELD_OUT = 2_000

AUTO_PARAMETERS: dict[str, Parameter] = {
    "budget": positive(1, high=1_000),
    "precision": PARAMETERS["precision"],
}


@dataclass(frozen=True)
class Ranking:
    """How one member fared."""

    scaling: str
    noise: float
    probe_auc: float
    kept: bool


def auto_recipe(n_rows: int, budget: float, precision: str) -> Recipe:
    """The number of steps, and so the time, depends on the budget and not on the rows."""
    n_batches = math.ceil(n_rows / BATCH_ROWS)
    epochs = max(1, round(budget * STEPS / n_batches))
    return Recipe(
        n_masks=2,
        hidden=128,
        latent=64,
        bias=True,
        epochs=epochs,
        batch_size=math.ceil(n_rows / n_batches),
        lr_decay=_FINAL_LR_SHARE ** (1 / epochs),
        weight_decay=0.0,
        precision=precision,
    )


def train_auto(
    table: np.ndarray,
    held_out: np.ndarray | None,
    *,
    budget: float,
    seed: int,
    device: str,
    precision: str,
    on_progress: Callable[[float], None] = lambda share: None,
) -> tuple[Ensemble, list[Ranking]]:
    """Train, rank and combine the members. Without `held_out` rows, a fifth of `table` is held out."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(table))
    if held_out is None:
        n_held_out = min(max(1, len(table) // 5), _MOST_HELD_OUT)
        held_out, order = table[order[:n_held_out]], order[n_held_out:]
    held_out = held_out[:_MOST_HELD_OUT]
    # Ten epochs at least, so that the learning rate can fall.
    train = table[order[: max(BATCH_ROWS, int(budget * STEPS * BATCH_ROWS / 10))]]
    # A short table is repeated to fill a batch: each copy gets other noise.
    repeats = max(1, BATCH_ROWS // len(train))
    shape = (repeats * len(train), train.shape[1])
    recipe = auto_recipe(shape[0], budget, precision)
    available = free_bytes(device) // 2
    require_memory(recipe, *shape, available // 3)  # The trained members stay in memory too.

    scalers = [Scaler.fit(kind, train).normalised(train) for kind in SCALINGS]
    tables = [np.tile(scaler.transform(train), (repeats, 1)) for scaler in scalers]
    members = [
        Member(int(generator.integers(2**31)), _LR, _DIVERSITY_WEIGHT, noise, scaling)
        for scaling, noise in product(range(len(SCALINGS)), NOISE_LEVELS)
    ]
    size = stack_size(recipe, *shape, device, available)
    parts = []
    for start in range(0, len(members), size):
        stack = members[start : start + size]
        trainer = Trainer(recipe, stack, tables, device)
        for epoch in range(1, recipe.epochs + 1):
            trainer.train_to(epoch)
            on_progress((start + len(stack) * epoch / recipe.epochs) / len(members))
        parts += [NetworkScorer(scalers[m.table], trainer.network.member(at)) for at, m in enumerate(stack)]
        del trainer  # Before the next one takes its memory

    merits = _calibrate(parts, held_out, probe_rows(held_out, generator))
    best = np.argsort(-merits, kind="stable")[:N_KEPT]  # NaN sorts last.
    kept = sorted(int(index) for index in best if np.isfinite(merits[index]))
    if not kept:
        raise InputError("Every member diverged. Look for extreme values in the table and remove them.")
    rankings = [
        Ranking(SCALINGS[member.table], member.noise, float(merits[index]), index in kept)
        for index, member in enumerate(members)
    ]
    return Ensemble([parts[index] for index in kept]), rankings


def _calibrate(parts: list[NetworkScorer], held_out: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Set each member's typical score, and return its probe AUC (NaN if it diverged)."""
    merits = np.full(len(parts), np.nan)
    for index, part in enumerate(parts):
        normal_scores, probe_scores = part.score(held_out), part.score(probes)
        if np.isfinite(normal_scores).all() and np.isfinite(probe_scores).all():
            merits[index] = probe_auc(normal_scores, probe_scores)
            part.typical_score = max(float(np.median(normal_scores)), TINY_SCORE)
    return merits
