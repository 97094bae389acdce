"""Losses that push a row's K masks apart.

Each maps masks and logits (P, B, K, D) to one value per row (P, B). To add one, write a function
and name it in `DIVERSITY_LOSSES` and in `config.DIVERSITIES`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def _unit(vectors: Tensor) -> Tensor:
    return vectors * vectors.square().sum(dim=-1, keepdim=True).clamp_min(1e-24).rsqrt()


def _diagonal(pairs: Tensor) -> Tensor:
    return torch.eye(pairs.shape[-1], dtype=torch.bool, device=pairs.device)


def _mean_over_pairs(pairs: Tensor) -> Tensor:
    n_masks = pairs.shape[-1]
    return pairs.masked_fill(_diagonal(pairs), 0).sum(dim=(-2, -1)) / (n_masks * (n_masks - 1))


def _similarities(logits: Tensor, temperature: float) -> Tensor:
    """Scaled cosines between different masks' logits, and -inf on the diagonal: (P, B, K, K)."""
    unit = _unit(logits).contiguous()
    pairs = (unit / temperature) @ unit.mT
    return pairs.masked_fill_(_diagonal(pairs), -math.inf)


def _authors_factor(n_masks: int) -> float:
    # The authors' factor is undefined for two masks.
    return 1 / ((n_masks - 1) * math.log(n_masks - 1)) if n_masks > 2 else 1.0


def log_sum_exp(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    per_mask = _similarities(logits, temperature).logsumexp(dim=-1)
    return per_mask.sum(dim=-1) * _authors_factor(logits.shape[-2])


def no_log(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    total = _similarities(logits, temperature).exp().sum(dim=(-2, -1))
    return total * _authors_factor(logits.shape[-2])


def dot(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    return _mean_over_pairs(masks @ masks.mT)


def cosine(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    return dot(_unit(masks), logits, temperature)


def euclidean(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    # Centring changes no distance, and keeps those of near-equal masks from cancelling to noise.
    centred = masks - masks.mean(dim=-2, keepdim=True)
    products = centred @ centred.mT
    lengths = products.diagonal(dim1=-2, dim2=-1)
    squared = lengths[..., None] + lengths[..., None, :] - 2 * products
    return -_mean_over_pairs(squared.clamp_min(1e-12).sqrt())


DIVERSITY_LOSSES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    "log-sum-exp": log_sum_exp,
    "euclidean": euclidean,
    "cosine": cosine,
    "dot": dot,
    "no-log": no_log,
}
