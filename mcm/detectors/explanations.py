"""Splits each score into the contributions of features and of masks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcm.detectors.ensemble import TINY_SCORE, Ensemble, NetworkScorer
from mcm.hardware import denormals_flushed

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Explanation:
    """Why rows scored as they did. Each row of `features`, and of `masks`, sums to its score."""

    scores: "pd.Series"
    features: "pd.DataFrame"
    masks: "pd.DataFrame"
    expected: "pd.DataFrame"  # What the model would have put in each cell, in the user's units


class Shares(NamedTuple):
    scores: np.ndarray  # (B,)
    features: np.ndarray  # (B, D); rows sum to 1
    masks: np.ndarray  # (B, members · K); rows sum to 1
    expected: np.ndarray  # (B, D)


def _part_shares(part: NetworkScorer, rows: np.ndarray) -> Shares:
    scaled = part.scaler.transform(rows)
    blocks = []
    for block in part.network.blocks(len(rows)):
        _, rebuilt, residuals = (tensor[0] for tensor in part.network.reconstruct(scaled[block]))
        squares = residuals.square() + TINY_SCORE**2  # (K, B, D); a perfect row splits evenly.
        errors = squares.sum(dim=-1).sqrt()
        # ‖e‖ = Σ_j e_j² / ‖e‖, so the features' terms add up to the score exactly.
        by_feature = (squares / errors[..., None]).sum(dim=0)
        total = errors.sum(dim=0)[:, None]
        pieces = (errors.mean(dim=0), by_feature / total, errors.T / total, rebuilt.mean(dim=0))
        blocks.append([piece.cpu().numpy() for piece in pieces])
    scores, features, masks, expected = map(np.concatenate, zip(*blocks, strict=True))
    return Shares(scores.astype(float) / part.typical_score, features, masks, part.scaler.inverse(expected))


def shares(ensemble: Ensemble, rows: np.ndarray) -> Shares:
    """The members' shares, averaged. The median of their expectations resists one that is far off."""
    with denormals_flushed():
        parts = [_part_shares(part, rows) for part in ensemble.parts]
    return Shares(
        np.exp(np.mean([np.log(part.scores) for part in parts], axis=0)),
        np.mean([part.features for part in parts], axis=0),
        np.hstack([part.masks for part in parts]) / len(parts),
        np.median([part.expected for part in parts], axis=0),
    )


def degeneration(masks: np.ndarray) -> np.ndarray:
    """The paper's Eq. 6: KL(uniform ‖ mask scaled to sum to 1). Zero means a flat mask. (..., D) -> (...)"""
    masks = np.maximum(masks.astype(float), TINY_SCORE)
    return np.log(masks.mean(axis=-1)) - np.log(masks).mean(axis=-1)
