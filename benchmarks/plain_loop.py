"""MCM as one would write it without packing. Benchmarks time it, and tests check against it."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset


def _perceptron(widths: list[int], activation: nn.Module) -> nn.Sequential:
    first, second, third = (nn.Linear(widths[at], widths[at + 1], bias=False) for at in range(3))
    return nn.Sequential(first, activation, second, activation, third)


class PlainMCM(nn.Module):
    def __init__(self, n_features: int, n_masks: int = 15, hidden: int = 256, latent: int = 128) -> None:
        super().__init__()
        self.maskers = nn.ModuleList(_perceptron([n_features] * 4, nn.ReLU()) for _ in range(n_masks))
        self.encoder = _perceptron([n_features, hidden, hidden, latent], nn.LeakyReLU(0.2))
        self.decoder = _perceptron([latent, hidden, hidden, n_features], nn.LeakyReLU(0.2))

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (B,) and the diversity loss."""
        logits = torch.stack([masker(rows) for masker in self.maskers], dim=1)  # (B, K, D)
        rebuilt = self.decoder(self.encoder(logits.sigmoid() * rows[:, None]))
        scores = (rebuilt - rows[:, None]).norm(dim=-1).mean(dim=1)
        others = len(self.maskers) - 1
        unit = nn.functional.normalize(logits, dim=-1)
        pairs = (unit @ unit.mT / 0.1).exp() * (1 - torch.eye(others + 1, device=rows.device))
        return scores, pairs.sum(dim=-1).log().sum(dim=-1).mean() / (others * math.log(others))


def train_plain(
    table: np.ndarray, *, epochs: int, seed: int, lr: float, diversity_weight: float, device: str
) -> PlainMCM:
    torch.manual_seed(seed)
    model = PlainMCM(table.shape[1]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr, weight_decay=1e-5)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)
    loader = DataLoader(TensorDataset(torch.tensor(table, dtype=torch.float32)), batch_size=512)
    for _ in range(epochs):
        for (rows,) in loader:
            scores, diversity = model(rows.to(device))
            optimizer.zero_grad()
            (scores.mean() + diversity_weight * diversity).backward()
            optimizer.step()
        schedule.step()
    return model
