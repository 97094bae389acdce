"""DTE-C (Livernoche et al., 2024): how far along a diffusion a row appears to be."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mcm.parameters import count, positive
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.deep.base import DeepMethod, block_scorer, shuffled_batches, train_epoch
from sweeps.values import Params

N_BINS = 7


def noise_scales(n_times: int) -> Tensor:
    betas = torch.linspace(1e-4, 0.01, n_times, dtype=torch.float64)
    signal_left = (1 - betas).cumprod(dim=0)
    return (1 - signal_left).sqrt().float()


def time_loss(chances: Tensor, times: Tensor, n_times: int) -> Tensor:
    # The authors pass probabilities where logits belong, and their results rest on it.
    return nn.functional.cross_entropy(chances, times * N_BINS // n_times)


def expected_bin(chances: Tensor) -> Tensor:
    return chances @ torch.arange(N_BINS, dtype=chances.dtype, device=chances.device)


class DteCategorical(DeepMethod):
    name = "dte-c"
    description = "Diffusion time estimation, categorical (Livernoche et al., 2024)"
    own_parameters = {
        "n_times": count(400, low=N_BINS),
        "lr": positive(1e-4),
        "batch_size": count(64),
        "epochs": count(400),
        "max_steps": count(50_000, 10**9),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        steps = min(
            params["max_steps"], params["epochs"] * math.ceil(shape.train_rows / params["batch_size"])
        )
        rows_forward = 3 * steps * min(shape.train_rows, params["batch_size"]) + shape.scored_rows
        return Cost(2 * 256 * (shape.features + 1_024) * rows_forward, steps)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        table = torch.from_numpy(rows).to(device)
        scales = noise_scales(params["n_times"]).to(device)
        network = nn.Sequential(
            *(nn.Linear(rows.shape[1], 256), nn.ReLU()),
            *(nn.Linear(256, 512), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(256, N_BINS), nn.Softmax(dim=1)),
        ).to(device)
        optimizer = torch.optim.Adam(network.parameters(), params["lr"], weight_decay=5e-4, fused=True)

        def loss_of(batch: Tensor) -> Tensor:
            times = torch.randint(len(scales), (len(batch),), device=device)
            noisy = batch + scales[times, None] * torch.randn_like(batch)
            return time_loss(network(noisy), times, len(scales))

        per_epoch = math.ceil(len(rows) / params["batch_size"])
        steps = min(params["epochs"] * per_epoch, params["max_steps"])
        for done in range(0, steps, per_epoch):
            train_epoch(shuffled_batches(table, params["batch_size"])[: steps - done], loss_of, optimizer)
        network.eval()
        note = f"capped at {steps:,} steps (max_steps)" if steps < params["epochs"] * per_epoch else None
        return Fitted(block_scorer(lambda block: expected_bin(network(block)), device), note)
