"""Networks and parts of MCM as users would write them. Tests import them, or name them as `file.py:Name`."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Plain(nn.Module):
    def __init__(self, n_features, hidden=8):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(n_features, hidden), nn.Tanh(), nn.Linear(hidden, n_features))

    def score(self, rows):
        return (self.layers(rows) - rows).square().mean(dim=1)

    def loss(self, rows):
        return self.score(rows)


class Normalised(Plain):
    def __init__(self, n_features, hidden=8):
        super().__init__(n_features, hidden)
        self.layers[0] = nn.Linear(n_features, hidden, bias=False)
        self.layers.insert(1, nn.BatchNorm1d(hidden))


class Regularised(Normalised):
    def __init__(self, n_features, hidden=8):
        super().__init__(n_features, hidden)
        self.layers.insert(3, nn.Dropout(0.2))


class Variational(nn.Module):
    def __init__(self, n_features, hidden=8):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(n_features, 2 * hidden), nn.Linear(hidden, n_features)

    def score(self, rows):
        mean, log_spread = self.encoder(rows).chunk(2, dim=1)
        codes = torch.distributions.Normal(mean, log_spread.exp(), validate_args=False).rsample()
        return (self.decoder(codes) - rows).square().mean(dim=1) + 0.01 * mean.square().mean(dim=1)

    def loss(self, rows):
        return self.score(rows + 0.1 * torch.randn_like(rows)).mean()


class Hiding(Plain):
    def loss(self, rows):
        hidden = rows[torch.randperm(len(rows))]
        hidden[torch.rand(rows.shape) < 0.3] = 0
        return (self.layers(hidden) - rows).square().mean()


class Centred(nn.Module):
    """It replaces a buffer, keeps a plain tensor, and has parameters that are frozen or unused."""

    def __init__(self, n_features, hidden=8):
        super().__init__()
        self.projection = torch.randn(n_features, n_features)
        self.frozen = nn.Parameter(torch.randn(hidden), requires_grad=False)
        self.layer, self.unused = nn.Linear(n_features, hidden, bias=False), nn.Linear(2, 2)
        self.register_buffer("centre", torch.ones(hidden))

    def score(self, rows):
        return (self.layer(rows @ self.projection) + self.frozen - self.centre).square().sum(dim=1)

    def loss(self, rows):
        if self.training:
            self.centre = 0.9 * self.centre + 0.1 * self.layer(rows).mean(dim=0).detach()
        return self.score(rows)


class Attending(nn.Module):
    def __init__(self, n_features, hidden=8):
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(n_features, hidden))
        self.block = nn.TransformerEncoderLayer(hidden, 2, hidden, activation="gelu", batch_first=True)

    def score(self, rows):
        return (self.block(rows[..., None] * self.embeddings)[..., 0] - rows).square().mean(dim=1)

    def loss(self, rows):
        return self.score(rows)


class Branching(Plain):
    def loss(self, rows):
        loss = self.score(rows).mean()
        return loss if loss < 1e6 else loss.log()


class Counting(Plain):
    steps = 0

    def loss(self, rows):
        self.steps += 1
        return self.score(rows)


class NumpyNoise(Plain):
    def loss(self, rows):
        return self.score(rows * float(np.random.uniform(0.9, 1.1)))


class Lazy(Plain):
    def __init__(self, n_features):
        super().__init__(n_features)
        self.layers[0] = nn.LazyLinear(8)


class Sampling(Plain):
    def loss(self, rows):
        return self.score(rows[torch.multinomial(torch.ones(len(rows)), len(rows), replacement=True)])


class PapersMasking(nn.Module):
    """The built-in `learned`, written for one member."""

    def __init__(self, n_features, n_masks):
        super().__init__()

        def layer():
            return nn.Linear(n_features, n_features, bias=False)

        self.networks = nn.ModuleList(
            nn.Sequential(layer(), nn.ReLU(), layer(), nn.ReLU(), layer()) for _ in range(n_masks)
        )

    def forward(self, rows):
        return torch.stack([network(rows) for network in self.networks]).sigmoid()


class NoisyMasking(nn.Module):
    def __init__(self, n_features, n_masks):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(n_features), nn.Linear(n_features, n_masks * n_features)

    def forward(self, rows):
        logits = self.layer(functional.dropout(self.norm(rows), 0.2, self.training))
        return logits.unflatten(1, (-1, rows.shape[1])).transpose(0, 1).sigmoid()


class BranchingMasking(NoisyMasking):
    def forward(self, rows):
        masks = super().forward(rows)
        return masks if masks.mean() < 0.99 else masks / 2


def papers_diversity(masks):
    others = len(masks) - 1
    unit = functional.normalize(masks.logit(), dim=-1).transpose(0, 1)  # (B, K, D)
    pairs = (unit @ unit.mT / 0.1).exp() * (1 - torch.eye(others + 1, device=masks.device))
    return pairs.sum(dim=-1).log().sum(dim=-1).mean() / (others * math.log(others))


def error_again(rows, masks, rebuilt):
    return (rebuilt - rows).norm(dim=-1).mean()


def mask_size(rows, masks, rebuilt):
    return masks.mean()
