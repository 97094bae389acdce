import torch
from torch import Tensor, nn


class Sharp(nn.Module):
    """Masks that are close to 0 or 1: one small network for all of them, behind a steep sigmoid."""

    def __init__(self, n_features: int, n_masks: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(n_features, 32), nn.ReLU(), nn.Linear(32, n_masks * n_features))

    def forward(self, rows: Tensor) -> Tensor:
        logits = self.layers(rows).unflatten(1, (-1, rows.shape[1]))  # (B, K, D)
        return torch.sigmoid(4 * logits).transpose(0, 1)  # (K, B, D)


def half_hidden(rows: Tensor, masks: Tensor, rebuilt: Tensor) -> Tensor:
    """An extra loss that keeps each mask from showing the whole row."""
    return (masks.mean(dim=-1) - 0.5).square().mean()
