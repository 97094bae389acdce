"""TCCM (Li et al., 2025): how far a row's learned velocity is from the one that takes it to the origin."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import count, positive
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.deep.base import DeepMethod, block_scorer, perceptron, shuffled_batches, train_epoch
from sweeps.values import Params

N_FREQUENCIES, LONGEST_PERIOD, UNITS = 64, 10_000, 256


class VelocityField(nn.Module):
    frequencies: Tensor

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", LONGEST_PERIOD ** -(torch.arange(N_FREQUENCIES) / N_FREQUENCIES))
        widths = [n_features + 2 * N_FREQUENCIES, UNITS, UNITS, n_features]
        self.layers = perceptron(widths, nn.ReLU, bias=True)

    def misses(self, rows: Tensor, times: Tensor) -> Tensor:
        """(B, D), (B,) -> (B, D): the velocity less its target, which at any time is minus the row."""
        angles = times[:, None] * self.frequencies
        return self.layers(torch.cat([rows, angles.sin(), angles.cos()], dim=1)) + rows

    def loss(self, rows: Tensor) -> Tensor:
        return self.misses(rows, torch.rand(len(rows), device=rows.device)).square().mean()

    def forward(self, rows: Tensor) -> Tensor:
        return self.misses(rows, rows.new_ones(len(rows))).norm(dim=1)


class Tccm(DeepMethod):
    name = "tccm"
    description = "Time-conditioned contraction matching (Li et al., 2025)"
    own_parameters = {
        "lr": positive(5e-3),
        "batch_size": count(512),
        "epochs": count(100),  # The default of the authors' class. Their results set it for each dataset.
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        per_row = 2 * UNITS * (2 * shape.features + 2 * N_FREQUENCIES + UNITS)
        rows_forward = 3 * params["epochs"] * shape.train_rows + shape.scored_rows
        steps = params["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        return Cost(per_row * rows_forward, steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        table = torch.from_numpy(rows).to(device)
        field = VelocityField(rows.shape[1]).to(device)
        optimizer = torch.optim.Adam(field.parameters(), params["lr"], fused=True)
        for _ in range(params["epochs"]):
            train_epoch(shuffled_batches(table, params["batch_size"]), field.loss, optimizer)
        return Fitted(block_scorer(field, device))
