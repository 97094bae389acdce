"""DRL (Ye et al., 2025): how far a row's embedding lies from a mix of fixed basis vectors."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import Number, count, positive
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.deep.base import DeepMethod, block_scorer, leaky, perceptron, train_epoch
from sweeps.values import Params

UNITS, N_BASIS = 128, 5


class DrlNetwork(nn.Module):
    basis: Tensor

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.linalg.qr(torch.randn(UNITS, N_BASIS)).Q.T)
        self.encoder = perceptron([n_features, UNITS, UNITS], leaky, bias=False).append(leaky())
        self.mixer = perceptron([n_features, UNITS, N_BASIS], leaky, bias=False)
        self.decoder = nn.Linear(UNITS, n_features, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        return (self.encoder(rows) - self.mixer(rows) @ self.basis).square().sum(dim=1)

    def loss(
        self, rows: Tensor, sampled: Tensor, alignment_weight: float, separation_weight: float
    ) -> Tensor:
        """`sampled` indexes the rows whose mixes are pushed apart."""
        embeddings, mixes = self.encoder(rows), self.mixer(rows)
        residuals = (embeddings - mixes @ self.basis).square().sum(dim=1)
        relative = residuals / embeddings.square().sum(dim=1).clamp_min(1e-12)
        alignment = 1 - nn.functional.cosine_similarity(self.decoder(embeddings), rows)
        loss = torch.maximum(residuals, relative).mean() + alignment_weight * alignment.mean()
        if len(sampled) < 2:
            return loss
        unit = nn.functional.normalize(mixes[sampled], dim=1)
        # The sum over pairs i ≠ j, without forming the pairs.
        separation = (unit.sum(dim=0).square().sum() - unit.square().sum()) / len(sampled) ** 2
        return loss + separation_weight * separation


class Drl(DeepMethod):
    name = "drl"
    description = "Decomposed representation learning (Ye et al., 2025)"
    own_parameters = {
        "alignment_weight": Number(0.1),
        "separation_weight": Number(0.06),
        "lr": positive(0.05),
        "batch_size": count(512),
        "epochs": count(200),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        per_row = 2 * UNITS * (3 * shape.features + 2 * UNITS)
        rows_forward = 3 * params["epochs"] * shape.train_rows + shape.scored_rows
        steps = params["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        return Cost(per_row * rows_forward, steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        batches = torch.from_numpy(rows).to(device).split(params["batch_size"])
        network = DrlNetwork(rows.shape[1]).to(device)
        optimizer = torch.optim.Adam(network.parameters(), params["lr"], weight_decay=1e-5, fused=True)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)

        def loss_of(batch: Tensor) -> Tensor:
            sampled = torch.randperm(len(batch), device=device)[: int(0.8 * len(batch))]
            return network.loss(batch, sampled, params["alignment_weight"], params["separation_weight"])

        for _ in range(params["epochs"]):
            train_epoch(batches, loss_of, optimizer)
            schedule.step()
        return Fitted(block_scorer(network, device))
