"""Members that rebuild a row from the training rows nearest to it.

Axes: B rows, N training rows, K neighbours, D features, S scalings, M members.
"""

from itertools import product
from typing import Self

import numpy as np

from mcm.detectors.compiled import map_blocks
from mcm.detectors.flags import find_flags, mixed_scalers
from mcm.detectors.rebuilding import WAYS, rebuild
from mcm.detectors.space import N_NEIGHBOURS, Space, block_rows

_TYPICAL_ROWS = 1_000
_LEAST_TYPICAL = 1e-6
_TINY = 1e-30


def split_over_features(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of the members' scores (B, M), split in proportion to their weights (B, M, D) -> (B, D)."""
    per_weight = scores / np.maximum(weights.sum(axis=2), _TINY)
    return np.einsum("bm,bmd->bd", per_weight, weights)


class Neighbours:
    """Three ways to rebuild a row, under each of two scalings.

    Args:
        rows: The training rows that are kept (N, D).
        typical: Each member's mean error on them (M,), which puts all members on one scale.
        is_flag: Which features (D,) stand for categories. By default all are scaled as numbers.
    """

    def __init__(self, rows: np.ndarray, typical: np.ndarray, is_flag: np.ndarray | None = None) -> None:
        self.rows = rows
        self.typical = typical
        self.is_flag = np.zeros(rows.shape[1], dtype=bool) if is_flag is None else is_flag
        scalers = mixed_scalers(rows, self.is_flag)
        self.spaces = {name: Space(scaler, rows) for name, scaler in scalers.items()}

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """`rows` are in random order."""
        fitted = cls(rows, typical=np.ones(1), is_flag=find_flags(rows))
        fitted.typical = np.maximum(fitted.scores(rows[:_TYPICAL_ROWS]).mean(axis=0), _LEAST_TYPICAL)
        return fitted

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The constructor's arguments. All else follows from them."""
        return {"rows": self.rows, "typical": self.typical, "is_flag": self.is_flag}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        return type(self), tuple(self.arrays.values())

    @property
    def members(self) -> list[tuple[str, str]]:
        """Each member's scaling, and what it rebuilds from."""
        return list(product(self.spaces, WAYS))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, M)"""
        blocks = map_blocks(lambda block: self._rebuild(rows[block])[0], len(rows), block_rows(rows.shape[1]))
        return np.vstack(blocks)

    def contributions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' scores (B, M), and their sum split over the features (B, D)."""

        def contribute(block: slice) -> tuple[np.ndarray, np.ndarray]:
            scores, weights = self._rebuild(rows[block])
            return scores, split_over_features(scores, np.hstack(weights))

        scores, by_feature = zip(*map_blocks(contribute, len(rows), block_rows(rows.shape[1])), strict=True)
        return np.vstack(scores), np.vstack(by_feature)

    def _rebuild(self, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The scores (B, M), and for each scaling the features' weights in them (B, ways, D)."""
        all_errors, all_weights = [], []
        for space in self.spaces.values():
            scaled = space.scaler.transform(rows)
            found = space.neighbours(scaled, N_NEIGHBOURS)
            errors, weights = rebuild(scaled, space.scaled, found)
            all_errors.append(errors)
            all_weights.append(weights)
        return np.hstack(all_errors) / self.typical, all_weights
