"""Thresholds from the scores of rows that a model did not train on."""

import warnings
from typing import NamedTuple

import numpy as np

N_FOLDS = 5


class Fold(NamedTuple):
    held_out: np.ndarray  # Row positions
    training: np.ndarray


def folds(originals: np.ndarray, seed: int, most_held_out: int | None = None) -> list[Fold]:
    """Rows, dealt at random into parts that are held out in turn. A copy goes where its original goes.

    Args:
        originals: For each row, the position of the row that it is a copy of, or else its own.
        seed: Seeds the dealing.
        most_held_out: The most originals in a part. The rest of that part is trained on.
    """
    dealt = np.random.default_rng([seed, 1]).permutation(np.unique(originals))
    parts = []
    for part in np.array_split(dealt, min(N_FOLDS, len(dealt))):
        is_held_out = np.isin(originals, part[:most_held_out])
        parts.append(Fold(np.flatnonzero(is_held_out), np.flatnonzero(~is_held_out)))
    return parts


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
