"""AutoMCM's recipe: members that rebuild a row from its neighbours, with masked networks, or both."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcm.detectors.bulk import Bulk, DoubtedBulk
from mcm.detectors.copies import find_originals, is_original
from mcm.detectors.ensemble import TINY_SCORE, Ensemble, NetworkScorer
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import RankScaler, paired_scalers
from mcm.errors import InputError
from mcm.hardware import free_bytes
from mcm.model.config import PARAMETERS, Member, Recipe
from mcm.parameters import Choice, Parameter, Switch, positive
from mcm.training.memory import require_memory
from mcm.training.trainer import Trainer

N_NETWORKS = 2
BATCH_ROWS = 256
NOISE = 0.5
_STEPS = 500  # Per network, at a budget of 1
_LR = 0.005
_FINAL_LR_SHARE = 0.03
_DIVERSITY_WEIGHT = 0.1
_MOST_GROUPS, _FEWEST_GROUPED_ROWS = 257, 3
_MOST_FEATURES = 20_000

# Scoring time goes with the kept cells, so wider tables keep fewer rows. The budget scales all but the last.
_MOST_KEPT_ROWS = 16_000
_KEPT_CELLS = 180_000
_KEPT_ROWS_IF_WIDE = 6_000
_MOST_KEPT_CELLS = 2**23
_FEWEST_KEPT_ROWS = 500


class _SwitchOrAuto(Switch):
    def check(self, name: str, value: Any) -> Any:
        if value == "auto":
            return "auto"
        try:
            return super().check(name, value)
        except InputError:
            raise InputError(f"{name} is {value!r}, but must be auto, true or false.") from None


AUTO_PARAMETERS: dict[str, Parameter] = {
    "budget": positive(1, high=1_000),
    "clean": _SwitchOrAuto("auto"),
    "members": Choice("neighbours", options=("neighbours", "networks", "both")),
    "precision": PARAMETERS["precision"],
}


def most_kept_rows(n_features: int, budget: float) -> int:
    for_speed = max(_KEPT_CELLS / n_features, _KEPT_ROWS_IF_WIDE)
    for_memory = _MOST_KEPT_CELLS / n_features
    return max(_FEWEST_KEPT_ROWS, round(budget * min(_MOST_KEPT_ROWS, for_speed, for_memory)))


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
    clean: bool | str,
    members: str,
    precision: str,
    seed: int,
    device: str,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Ensemble:
    """Learn from a random sample whose size the budget sets, so that the time is bounded."""
    n_features = table.shape[1]
    if n_features > _MOST_FEATURES:
        raise InputError(
            f"The table has {n_features:,} features, and AutoMCM's limit is about {_MOST_FEATURES:,} "
            "features. Drop columns, or reduce them with PCA."
        )
    generator = np.random.default_rng(seed)
    originals = np.flatnonzero(is_original(find_originals(table)))
    rows = table[generator.permutation(originals)[: most_kept_rows(n_features, budget)]]
    bulk: Bulk | None = None
    if clean == "auto":
        bulk = DoubtedBulk.fit(rows)
    elif not clean:
        bulk = Bulk.fit(rows)
    networks = []
    if members != "neighbours":
        trusted = rows if bulk is None else rows[bulk.trusts(rows)]
        # In doubt, one network learns from all rows. That loses least, whether they are clean or dirty.
        rows_of_ranks = rows if clean == "auto" else trusted
        networks = _train_networks(rows_of_ranks, trusted, budget, precision, generator, device, on_progress)
    if members == "networks":
        return Ensemble(networks)  # Without the bulk, which holds rows
    neighbours = Neighbours.fit(rows)
    on_progress(1)
    return Ensemble(networks, neighbours, bulk)


def _group_means(rows: np.ndarray) -> np.ndarray:
    """Each column's means over runs of its sorted cells, which rank a value and show no row: (groups, D)."""
    n_groups = np.clip(len(rows) // _FEWEST_GROUPED_ROWS, 1, _MOST_GROUPS)
    groups = np.array_split(np.sort(rows, axis=0).astype(float), n_groups)
    # Clipping undoes the rounding in a mean of equal cells, which must still equal them.
    return np.array([group.mean(axis=0).clip(group[0], group[-1]) for group in groups])


def _train_networks(
    rows: np.ndarray,
    trusted: np.ndarray,
    budget: float,
    precision: str,
    generator: np.random.Generator,
    device: str,
    on_progress: Callable[[float], None],
) -> list[NetworkScorer]:
    """One network learns from `rows` under ranks, and one from their part `trusted` under min-max."""
    repeats = max(1, BATCH_ROWS // len(rows))  # A short table fills a batch: each copy gets other noise.
    recipe = auto_recipe(repeats * len(rows), budget, precision)
    require_memory(recipe, repeats * len(rows), rows.shape[1], free_bytes(device) // (2 * N_NETWORKS))
    scalers = [RankScaler.fit(_group_means(rows)), paired_scalers(trusted)["minmax"]]
    shape = repeats * len(rows), rows.shape[1]
    tables = [
        np.resize(scaler.transform(own), shape) for scaler, own in zip(scalers, (rows, trusted), strict=True)
    ]
    stack = [
        Member(int(generator.integers(2**31)), _LR, _DIVERSITY_WEIGHT, NOISE, at) for at in range(N_NETWORKS)
    ]
    trainer = Trainer(recipe, stack, tables, device, always_together=True)
    for epoch in range(1, recipe.epochs + 1):
        trainer.train_to(epoch)
        on_progress(epoch / recipe.epochs)
    networks = [NetworkScorer(scaler, trainer.network.member(at)) for at, scaler in enumerate(scalers)]
    for network in networks:
        network.typical_score = max(float(np.median(network.score(trusted))), TINY_SCORE)
    return networks
