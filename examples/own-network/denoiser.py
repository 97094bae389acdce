import torch
from torch import Tensor, nn


class Denoiser(nn.Module):
    """An autoencoder that learns to undo noise. A row that it cannot rebuild is an anomaly."""

    def __init__(self, n_features: int, hidden: int = 64, noise: float = 0.3) -> None:
        super().__init__()
        self.noise = noise
        self.layers = nn.Sequential(
            nn.Linear(n_features, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(hidden, hidden // 8),
            nn.Linear(hidden // 8, hidden),
            nn.ReLU(),
            nn.Linear(hidden, n_features),
        )

    def loss(self, rows: Tensor) -> Tensor:
        noisy = rows + self.noise * torch.randn_like(rows)
        return (self.layers(noisy) - rows).square().mean()

    def score(self, rows: Tensor) -> Tensor:
        return (self.layers(rows) - rows).square().mean(dim=1)
