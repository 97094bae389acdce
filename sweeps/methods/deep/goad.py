"""GOAD (Bergman and Hoshen, 2020): how surely a row's random projections can be told apart.

Axes: B rows, M projections, H feature units.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import count, positive
from sweeps.methods.base import Cost, Shape
from sweeps.methods.deep.base import (
    DeepMethod,
    block_scorer,
    leaky,
    perceptron,
    shuffled_batches,
    train_epoch,
)
from sweeps.methods.single import Fitted
from sweeps.values import Params

MARGIN, TRIPLET_WEIGHT = 1.0, 0.1
_LARGE_TABLE_ROWS = 10_000
# The authors' sizes for Thyroid, and for KDD
_SMALL = {"n_views": 256, "view_width": 32, "hidden": 8, "n_layers": 1, "epochs": 1}
_LARGE = {"n_views": 64, "view_width": 64, "hidden": 32, "n_layers": 5, "epochs": 25}


def _sizes(params: Params, n_rows: int) -> dict[str, int]:
    by_rows = _SMALL if n_rows < _LARGE_TABLE_ROWS else _LARGE
    return {name: params[name] or size for name, size in by_rows.items()}


def centre_distances(features: Tensor, centres: Tensor) -> Tensor:
    """Squared: (B, M, H), (M, H) -> (B, M, M), without a (B, M, M, H) tensor."""
    return (
        features.square().sum(dim=-1, keepdim=True) - 2 * features @ centres.T + centres.square().sum(dim=-1)
    )


def goad_loss(features: Tensor, logits: Tensor) -> Tensor:
    distances = centre_distances(features, features.mean(dim=0))
    own = torch.eye(distances.shape[-1], dtype=torch.bool, device=features.device)
    nearest_other = distances.masked_fill(own, math.inf).min(dim=-1).values
    triplet = (distances.diagonal(dim1=1, dim2=2) + MARGIN - nearest_other).relu().mean()
    return -logits.log_softmax(dim=-1).diagonal(dim1=1, dim2=2).mean() + TRIPLET_WEIGHT * triplet


def goad_scores(features: Tensor, centres: Tensor) -> Tensor:
    log_chances = (-centre_distances(features, centres)).log_softmax(dim=-1)
    return -log_chances.diagonal(dim1=1, dim2=2).sum(dim=1)


class Goad(DeepMethod):
    name = "goad"
    description = "GOAD (Bergman and Hoshen, 2020); sizes of 0 follow the number of rows"
    own_parameters = {
        **{name: count(0, 4_096, low=0) for name in _SMALL},
        "lr": positive(1e-3),
        "batch_size": count(64),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        size = _sizes(params, shape.train_rows)
        per_view = (
            size["view_width"] * shape.features
            + size["n_layers"] * size["hidden"] ** 2
            + 150 * size["n_views"]
        )
        rows_forward = 3 * size["epochs"] * shape.train_rows + shape.scored_rows
        steps = size["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        return Cost(2 * size["n_views"] * per_view * rows_forward, steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        size = _sizes(params, len(rows))
        table = torch.from_numpy(rows).to(device)
        projections = torch.randn(rows.shape[1], size["n_views"] * size["view_width"]).to(device)
        widths = [size["view_width"]] + [size["hidden"]] * size["n_layers"]
        trunk = perceptron(widths, leaky, bias=False).append(leaky()).to(device)
        head = nn.Linear(size["hidden"], size["n_views"]).to(device)
        weights = [*trunk.parameters(), *head.parameters()]
        optimizer = torch.optim.Adam(weights, params["lr"], betas=(0.5, 0.999), fused=True)
        batch_means: list[Tensor] = []

        def features_of(batch: Tensor) -> Tensor:
            return trunk((batch @ projections).unflatten(1, (size["n_views"], -1)))

        def loss_of(batch: Tensor) -> Tensor:
            features = features_of(batch)
            batch_means.append(features.detach().mean(dim=0))
            return goad_loss(features, head(features))

        for _ in range(size["epochs"]):
            batch_means.clear()
            train_epoch(shuffled_batches(table, params["batch_size"]), loss_of, optimizer)
        centres = torch.stack(batch_means).mean(dim=0)
        block_rows = 32 if device == "cpu" else 1_024
        return Fitted(
            block_scorer(lambda block: goad_scores(features_of(block), centres), device, block_rows)
        )
