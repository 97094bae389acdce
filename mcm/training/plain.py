"""MCM as one would write it without packing: what the trainer is checked against and timed beside."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from mcm.model.config import Member, Recipe


def _perceptron(widths: list[int], activation: nn.Module) -> nn.Sequential:
    first, second, third = (nn.Linear(widths[at], widths[at + 1], bias=False) for at in range(3))
    return nn.Sequential(first, activation, second, activation, third)


class PlainMCM(nn.Module):
    """The paper's model in fp32, with the recipe's sizes and schedule. It knows none of the variants."""

    def __init__(self, recipe: Recipe, member: Member, n_features: int) -> None:
        super().__init__()
        self.recipe, self.member = recipe, member
        hidden, latent = recipe.hidden, recipe.latent
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(member.seed)
            maskers = [_perceptron([n_features] * 4, nn.ReLU()) for _ in range(recipe.n_masks)]
            self.maskers = nn.ModuleList(maskers)
            self.encoder = _perceptron([n_features, hidden, hidden, latent], nn.LeakyReLU(0.2))
            self.decoder = _perceptron([latent, hidden, hidden, n_features], nn.LeakyReLU(0.2))

    def logits(self, rows: Tensor) -> Tensor:
        return torch.stack([masker(rows) for masker in self.maskers], dim=1)  # (B, K, D)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Scores (B,) and the loss."""
        logits = self.logits(rows)
        rebuilt = self.decoder(self.encoder(logits.sigmoid() * rows[:, None]))
        scores = (rebuilt - rows[:, None]).norm(dim=-1).mean(dim=1)
        others = len(self.maskers) - 1
        unit = nn.functional.normalize(logits, dim=-1)
        pairs = (unit @ unit.mT / self.recipe.temperature).exp()
        pairs = pairs * (1 - torch.eye(others + 1, device=rows.device))
        diversity = pairs.sum(dim=-1).log().sum(dim=-1).mean() / (others * math.log(others))
        return scores, scores.mean() + self.member.diversity_weight * diversity

    def epochs(self, table: np.ndarray, device: str) -> Iterator[None]:
        """Train without end, pausing after each epoch."""
        self.to(device)
        recipe = self.recipe
        optimizer = torch.optim.Adam(self.parameters(), lr=self.member.lr, weight_decay=recipe.weight_decay)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, recipe.lr_decay)
        loader = DataLoader(TensorDataset(torch.tensor(table, dtype=torch.float32)), recipe.batch_size)
        while True:
            for (rows,) in loader:
                _, loss = self(rows.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            schedule.step()
            yield


def train_plain(recipe: Recipe, member: Member, table: np.ndarray, device: str = "cpu") -> PlainMCM:
    model = PlainMCM(recipe, member, table.shape[1])
    epochs = model.epochs(table, device)
    for _ in range(recipe.epochs):
        next(epochs)
    return model
