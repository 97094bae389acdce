"""GOAD (Bergman and Hoshen, 2020): how surely a row's random projections can be told apart.

Axes: B rows, M projections, H feature units.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import count, positive
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.deep.base import (
    DeepMethod,
    block_scorer,
    leaky,
    perceptron,
    shuffled_batches,
    train_epoch,
)
from sweeps.values import Params

MARGIN, TRIPLET_WEIGHT = 1.0, 0.1
# The authors' sizes for Thyroid and Arrhythmia. Their five layers for KDD learn to tell the views of any
# direction apart, and having no biases, are the surer of it the further out a row lies.
_SIZES = {"n_views": 256, "view_width": 32, "hidden": 8, "n_layers": 1, "epochs": 1}
_LONG_TABLE_ROWS = 10_000


def _sizes(params: Params) -> dict[str, int]:
    return {name: params[name] or size for name, size in _SIZES.items()}


def centre_distances(features: Tensor, centres: Tensor) -> Tensor:
    """(B, M, H), (M, H) -> (B, M, M): squared distances, less each feature's own squared length.

    That length is the same for all centres, so it changes neither the nearest one nor a softmax.
    """
    return nn.functional.linear(features, -2 * centres, centres.square().sum(dim=-1))


@torch.no_grad()
def _nearest_other_centres(features: Tensor, centres: Tensor) -> Tensor:
    """(B, M, H), (M, H) -> indices (B, M)."""
    distances = centre_distances(features, centres)
    distances.diagonal(dim1=1, dim2=2).fill_(math.inf)
    return distances.min(dim=-1).indices


def goad_loss(features: Tensor, logits: Tensor) -> Tensor:
    """Of each view's M distances only two have a gradient, so the backward pass sees no others."""
    centres = features.mean(dim=0)
    nearest_others = nn.functional.embedding(_nearest_other_centres(features, centres), centres)
    to_own = (features - centres).square().sum(dim=-1)
    to_other = (features - nearest_others).square().sum(dim=-1)
    triplet = (to_own + MARGIN - to_other).relu().mean()
    n_rows, n_views, _ = features.shape
    views = torch.arange(n_views, device=features.device).repeat(n_rows)
    return nn.functional.cross_entropy(logits.flatten(0, 1), views) + TRIPLET_WEIGHT * triplet


def goad_scores(features: Tensor, centres: Tensor) -> Tensor:
    log_chances = (-centre_distances(features, centres)).log_softmax(dim=-1)
    return -log_chances.diagonal(dim1=1, dim2=2).sum(dim=1)


class Goad(DeepMethod):
    name = "goad"
    description = "GOAD (Bergman and Hoshen, 2020); sizes of 0 are its authors' for Thyroid"
    own_parameters = {
        **{name: count(0, 4_096, low=0) for name in _SIZES},
        "lr": positive(1e-3),
        "batch_size": count(64),
    }

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        # In a key without this mark, sizes of 0 stand for five layers on a long table.
        may_be_long = not 0 < params["max_train_rows"] < _LONG_TABLE_ROWS
        return ("same-sizes",) if may_be_long and not all(params[name] for name in _SIZES) else ()

    def cost(self, params: Params, shape: Shape) -> Cost:
        size = _sizes(params)
        per_view = (
            size["view_width"] * shape.features
            + size["n_layers"] * size["hidden"] ** 2
            + 150 * size["n_views"]
        )
        rows_forward = 3 * size["epochs"] * shape.train_rows + shape.scored_rows
        steps = size["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        return Cost(2 * size["n_views"] * per_view * rows_forward, steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        size = _sizes(params)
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
