"""Losses that push a row's K masks apart.

Each maps masks and logits (P, B, K, D) to one value per row (P, B). A new one is named in
`DIVERSITY_LOSSES`, and in config.py's `DIVERSITIES`.
"""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from mcm.model.stack_rounding import bmm, may_round_freely


class _DotProducts(torch.autograd.Function):
    """(P, B, K, D) -> (P, K, K, B). Its symmetry saves one of the two backward products.

    Rows come last, because K is too short an axis for a processor's vector instructions.
    """

    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        by_row = vectors.flatten(0, 1)  # One copy at most, where each product would make its own
        if not may_round_freely(vectors):
            by_row = by_row.contiguous()  # As it is in any stack of several
        ctx.save_for_backward(by_row)
        return bmm(by_row, by_row.mT).unflatten(0, vectors.shape[:2]).permute(0, 2, 3, 1).contiguous()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        (by_row,) = ctx.saved_tensors
        both = (upstream + upstream.transpose(1, 2)).permute(0, 3, 1, 2).contiguous()  # (P, B, K, K)
        return bmm(both.flatten(0, 1), by_row).unflatten(0, both.shape[:2])


def _squared_lengths(products: Tensor) -> Tensor:
    return products.diagonal(dim1=1, dim2=2).mT  # (P, K, B)


def _cosines(vectors: Tensor, scale: float = 1.0) -> Tensor:
    # Scaling the K × K products, and not the vectors, spares several passes over all D features.
    products = _DotProducts.apply(vectors)
    inverse_lengths = _squared_lengths(products).clamp_min(1e-24).rsqrt()
    return products * inverse_lengths[:, None] * (scale * inverse_lengths[:, :, None])


def _diagonal(pairs: Tensor) -> Tensor:
    return torch.eye(pairs.shape[1], dtype=torch.bool, device=pairs.device)[..., None]


def _mean_over_pairs(pairs: Tensor) -> Tensor:
    n_masks = pairs.shape[1]
    return pairs.masked_fill(_diagonal(pairs), 0).sum(dim=(1, 2)) / (n_masks * (n_masks - 1))


def _similarities(logits: Tensor, temperature: float) -> Tensor:
    """Scaled cosines between different masks' logits, and -inf on the diagonal: (P, K, K, B)."""
    pairs = _cosines(logits, 1 / temperature)
    return pairs.masked_fill_(_diagonal(pairs), -math.inf)


def _authors_factor(n_masks: int) -> float:
    # The authors' factor is undefined for two masks.
    return 1 / ((n_masks - 1) * math.log(n_masks - 1)) if n_masks > 2 else 1.0


def log_sum_exp(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    per_mask = _similarities(logits, temperature).logsumexp(dim=2)
    return per_mask.sum(dim=1) * _authors_factor(logits.shape[-2])


def no_log(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    total = _similarities(logits, temperature).exp().sum(dim=(1, 2))
    return total * _authors_factor(logits.shape[-2])


def dot(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    return _mean_over_pairs(_DotProducts.apply(masks))


def cosine(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    return _mean_over_pairs(_cosines(masks))


def euclidean(masks: Tensor, logits: Tensor, temperature: float) -> Tensor:
    # Centring changes no distance, and keeps those of near-equal masks from cancelling to noise.
    centred = masks - masks.mean(dim=-2, keepdim=True)
    products = _DotProducts.apply(centred)
    lengths = _squared_lengths(products)
    squared = lengths[:, None] + lengths[:, :, None] - 2 * products
    return -_mean_over_pairs(squared.clamp_min(1e-12).sqrt())


# Read-only, since results are stored under these names.
DIVERSITY_LOSSES: Mapping[str, Callable[[Tensor, Tensor, float], Tensor]] = MappingProxyType(
    {
        "log-sum-exp": log_sum_exp,
        "euclidean": euclidean,
        "cosine": cosine,
        "dot": dot,
        "no-log": no_log,
    }
)
