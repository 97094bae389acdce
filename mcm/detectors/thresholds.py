"""Thresholds from the scores of rows that a model did not train on."""

import warnings

import numpy as np

N_FOLDS = 5


def folds(n_rows: int, seed: int) -> list[np.ndarray]:
    """Row positions, dealt at random into parts that are held out in turn."""
    return np.array_split(np.random.default_rng([seed, 1]).permutation(n_rows), min(N_FOLDS, n_rows))


def held_out_threshold(scores: np.ndarray, share: float) -> float:
    """The k-th highest of n scores is passed by a new row like them with a chance of k / (n + 1)."""
    place = int(share * (len(scores) + 1) + 1e-9)
    if place < 1:
        warnings.warn(
            f"{len(scores):,} held-out rows cannot show where the top {100 * share:g}% begins. The threshold "
            f"is their highest score, which about {100 / (len(scores) + 1):.2g}% of ordinary rows will pass.",
            stacklevel=3,
        )
    return float(np.sort(scores)[-max(place, 1)])
