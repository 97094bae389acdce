"""Puts any detector's scores on one scale: how surprising a score is among those of held-out normal rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_RANKED_SHARE = 0.95  # Above it there are too few rows to rank by, and in dirty rows the anomalies lie there.
_SLOPE = 3.0


@dataclass(frozen=True)
class Tail:
    """Maps a score to -log of the share of normal rows above it. Far out, it grows as a logarithm."""

    scores: np.ndarray  # The distinct ones, rising
    surprises: np.ndarray
    unit: np.ndarray  # (1,): what a step beyond the last of `scores` is measured in

    @classmethod
    def fit(cls, normal_scores: np.ndarray) -> Self:
        scores, ties = np.unique(normal_scores, return_counts=True)
        higher = len(normal_scores) - np.cumsum(ties)
        shares = (higher + (ties + 1) / 2) / (len(normal_scores) + 1)
        last = np.quantile(normal_scores, _RANKED_SHARE, method="lower")
        # Where most rows tie, the first spreads are zero.
        spreads = [last - np.median(normal_scores), last - scores[0], abs(last), 1.0]
        unit = next(spread for spread in spreads if spread > 0)
        return cls(scores[scores <= last], -np.log(shares[scores <= last]), np.array([unit], dtype=float))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        beyond = np.maximum(scores - self.scores[-1], 0)
        growth = np.log(self.unit + beyond) - np.log(self.unit)  # Their ratio could overflow.
        return np.interp(scores, self.scores, self.surprises) + _SLOPE * growth
