"""Thresholds from the scores of rows that a model did not train on. The rule suits any detector."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcm.detectors.copies import is_original

N_FOLDS = 5
_MOST_HELD_OUT = 10_000  # Of one fold

# Trains on the rows at the first positions, and gives the scores of those at the second.
ScoreFold = Callable[[np.ndarray, np.ndarray], np.ndarray]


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


def held_out_scores(score_fold: ScoreFold, originals: np.ndarray, seed: int, wanted: int) -> np.ndarray:
    """Folds are held out in turn until there are `wanted` scores. Copies of a row are not scored."""
    scores: list[float] = []
    is_counted = is_original(originals)
    for held_out, training in folds(originals, seed, _MOST_HELD_OUT):
        with warnings.catch_warnings(action="ignore"):  # The model of all rows has given them.
            scores.extend(score_fold(training, held_out[is_counted[held_out]]))
        if len(scores) >= wanted:
            break
    return np.array(scores)


def batch_size_of_fold(batch_size: int, n_rows: int, n_fold_rows: int) -> int:
    """The size that gives a fold as many steps as all rows get. With fewer, its errors would be larger."""
    n_steps = math.ceil(n_rows / batch_size)
    if n_steps == 1:
        return batch_size
    in_proportion = math.ceil(batch_size * n_fold_rows / n_rows)
    with_a_last_step = (n_fold_rows - 1) // (n_steps - 1)
    return max(1, min(in_proportion, with_a_last_step))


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
