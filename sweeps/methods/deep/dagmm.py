"""DAGMM (Zong et al., 2018): the energy of a row's code and errors under a Gaussian mixture."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import Choice, count, positive
from sweeps.methods.base import SCALING, Cost, Fitted, Shape
from sweeps.methods.deep.base import (
    DEVELOPMENT_SETS,
    DeepMethod,
    block_scorer,
    perceptron,
    shuffled_batches,
    train_epoch,
)
from sweeps.methods.single import lowered
from sweeps.values import Params

ENERGY_WEIGHT, PENALTY_WEIGHT = 0.1, 0.005


class Mixture(NamedTuple):
    weights: Tensor  # (K,)
    means: Tensor  # (K, C)
    covariances: Tensor  # (K, C, C)


def estimate_mixture(points: Tensor, memberships: Tensor) -> Mixture:
    """From points (B, C) and their memberships (B, K), in fp64."""
    points, memberships = points.double(), memberships.double()
    mass = memberships.sum(dim=0).clamp_min(1e-12)
    means = memberships.T @ points / mass[:, None]
    centred = points - means[:, None]  # (K, B, C)
    covariances = (centred * memberships.T[..., None]).mT @ centred / mass[:, None, None]
    # Each covariance gets the smallest ridge that lets it factor. All are tried at once, because
    # retrying would wait for the device.
    ridges = torch.logspace(-6, -2, 5, dtype=torch.float64, device=points.device)
    identity = torch.eye(points.shape[1], dtype=torch.float64, device=points.device)
    failures = torch.linalg.cholesky_ex(covariances.detach() + ridges.view(-1, 1, 1, 1) * identity).info
    ridge = ridges[(failures == 0).int().argmax(dim=0)]
    return Mixture(mass / len(points), means, covariances + ridge.view(-1, 1, 1) * identity)


def energy(points: Tensor, mixture: Mixture) -> Tensor:
    roots = torch.linalg.cholesky_ex(mixture.covariances).L
    whitened = torch.linalg.solve_triangular(
        roots, (points.double() - mixture.means[:, None]).mT, upper=False
    )
    half_log_det = (
        roots.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1) + points.shape[1] * math.log(2 * math.pi) / 2
    )
    log_terms = (mixture.weights.log() - half_log_det)[:, None] - whitened.square().sum(dim=1) / 2
    return -log_terms.logsumexp(dim=0)


class DagmmNetwork(nn.Module):
    def __init__(self, n_features: int, code: int, n_components: int) -> None:
        super().__init__()
        widths = [n_features, 60, 30, 10, code]
        self.encoder = perceptron(widths, nn.Tanh, bias=True)
        self.decoder = perceptron(widths[::-1], nn.Tanh, bias=True)
        self.estimator = nn.Sequential(
            nn.Linear(code + 2, 10),
            nn.Tanh(),
            nn.Dropout(0.5),
            nn.Linear(10, n_components),
            nn.Softmax(dim=1),
        )

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The points that the mixture models (B, code + 2), and the reconstructions."""
        codes = self.encoder(rows)
        rebuilt = self.decoder(codes)
        distance = (rows - rebuilt).norm(dim=1) / rows.norm(dim=1).clamp_min(1e-8)
        cosine = nn.functional.cosine_similarity(rows, rebuilt)
        return torch.column_stack([codes, distance, cosine]), rebuilt

    def loss(self, rows: Tensor) -> Tensor:
        points, rebuilt = self(rows)
        mixture = estimate_mixture(points, self.estimator(points))
        penalty = mixture.covariances.diagonal(dim1=-2, dim2=-1).reciprocal().sum()
        squared_error = (rows - rebuilt).square().mean()
        return squared_error + ENERGY_WEIGHT * energy(points, mixture).mean() + PENALTY_WEIGHT * penalty


class Dagmm(DeepMethod):
    name = "dagmm"
    description = "Deep autoencoding Gaussian mixture (Zong et al., 2018)"
    developed_on = DEVELOPMENT_SETS
    own_parameters = {
        # Its relative error divides by a row's length, which centring makes smallest for typical rows.
        "scaling": Choice("minmax", options=SCALING.options),
        "n_components": count(4, 1_000),
        "code": count(1, 1_000),
        "lr": positive(1e-4),
        "batch_size": count(1_024),
        "epochs": count(200),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        steps = params["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        return Cost(6 * (120 * shape.features + 20_000) * params["epochs"] * shape.train_rows, 3 * steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        table = torch.from_numpy(rows).to(device)
        code = max(1, min(params["code"], rows.shape[1] - 1))
        network = DagmmNetwork(rows.shape[1], code, params["n_components"]).to(device)
        optimizer = torch.optim.Adam(network.parameters(), params["lr"], fused=True)
        for _ in range(params["epochs"]):
            batches = shuffled_batches(table, params["batch_size"])
            if len(batches) > 1 and len(batches[-1]) <= code + 2:  # Too few rows for a covariance
                batches[-2:] = [torch.cat(batches[-2:])]
            train_epoch(batches, network.loss, optimizer, clip_norm=5)
        network.eval()
        with torch.no_grad():
            points = torch.cat([network(block)[0] for block in table.split(8_192)])
            mixture = estimate_mixture(points, network.estimator(points))
        return Fitted(
            block_scorer(lambda block: energy(network(block)[0], mixture), device),
            lowered(params, {"code": code}),
        )
