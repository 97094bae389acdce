"""AutoMCM's recipe: members that rebuild a row from its neighbours, with masked networks, or both."""

import math
from collections.abc import Callable

import numpy as np

from mcm.detectors.ensemble import TINY_SCORE, Ensemble, NetworkScorer
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import paired_scalers
from mcm.errors import InputError
from mcm.hardware import free_bytes
from mcm.model.config import PARAMETERS, Member, Recipe
from mcm.parameters import Choice, Parameter, positive
from mcm.training.memory import require_memory
from mcm.training.trainer import Trainer

N_NETWORKS, BATCH_ROWS, NOISE = 2, 256, 0.5
_STEPS = 500  # Per network, at a budget of 1
_LR, _FINAL_LR_SHARE, _DIVERSITY_WEIGHT = 0.005, 0.03, 0.1
_NETWORK_QUANTILES = 257  # So that a model of networks alone holds a summary of each column, and no more
_KEPT_ROWS, _KEPT_CELLS, _FEWEST_KEPT_ROWS = 16_000, 2**23, 500  # The first two at a budget of 1
_MOST_FEATURES = 20_000

AUTO_PARAMETERS: dict[str, Parameter] = {
    "budget": positive(1, high=1_000),
    "members": Choice("neighbours", options=("neighbours", "networks", "both")),
    "precision": PARAMETERS["precision"],
}


def most_kept_rows(n_features: int, budget: float) -> int:
    return max(_FEWEST_KEPT_ROWS, round(budget * min(_KEPT_ROWS, _KEPT_CELLS / n_features)))


def auto_recipe(n_rows: int, budget: float, precision: str) -> Recipe:
    """The number of steps, and so the time, depends on the budget and not on the rows."""
    n_batches = math.ceil(n_rows / BATCH_ROWS)
    epochs = max(1, round(budget * _STEPS / n_batches))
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
    *,
    budget: float,
    members: str,
    precision: str,
    seed: int,
    device: str,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Ensemble:
    """Learn from a random sample whose size the budget sets, so that the time is bounded."""
    n_rows, n_features = table.shape
    if n_features > _MOST_FEATURES:
        raise InputError(
            f"The table has {n_features:,} features, and AutoMCM's limit is about {_MOST_FEATURES:,} "
            "features. Drop columns, or reduce them with PCA."
        )
    generator = np.random.default_rng(seed)
    rows = table[generator.permutation(n_rows)[: most_kept_rows(n_features, budget)]]
    networks = []
    if members != "neighbours":
        networks = _train_networks(rows, budget, precision, generator, device, on_progress)
    neighbours = None if members == "networks" else Neighbours.fit(rows)
    on_progress(1)
    return Ensemble(networks, neighbours)


def _train_networks(
    rows: np.ndarray,
    budget: float,
    precision: str,
    generator: np.random.Generator,
    device: str,
    on_progress: Callable[[float], None],
) -> list[NetworkScorer]:
    repeats = max(1, BATCH_ROWS // len(rows))  # A short table fills a batch: each copy gets other noise.
    recipe = auto_recipe(repeats * len(rows), budget, precision)
    require_memory(recipe, repeats * len(rows), rows.shape[1], free_bytes(device) // (2 * N_NETWORKS))
    scalers = paired_scalers(rows, _NETWORK_QUANTILES).values()
    tables = [np.tile(scaler.transform(rows), (repeats, 1)) for scaler in scalers]
    stack = [
        Member(int(generator.integers(2**31)), _LR, _DIVERSITY_WEIGHT, NOISE, at) for at in range(N_NETWORKS)
    ]
    trainer = Trainer(recipe, stack, tables, device)
    for epoch in range(1, recipe.epochs + 1):
        trainer.train_to(epoch)
        on_progress(epoch / recipe.epochs)
    networks = [NetworkScorer(scaler, trainer.network.member(at)) for at, scaler in enumerate(scalers)]
    for network in networks:
        network.typical_score = max(float(np.median(network.score(rows))), TINY_SCORE)
    return networks
