"""Scales tables in which some features are flags: the 0 and 1 of a category, a truth value or a blank.

A flag has no ranks and no range. Scaled like a number, a change of category would weigh as much as a move
from one end of a column to the other, and would drown the measurements.
"""

from dataclasses import dataclass

import numpy as np

from mcm.detectors.scaling import LARGEST, paired_scalers
from mcm.detectors.space import Scaling


def find_flags(table: np.ndarray) -> np.ndarray:
    """Which features (D,) are 0 or 1 in every row."""
    return ((table == 0) | (table == 1)).all(axis=0)


@dataclass(frozen=True)
class MixedScaler:
    """Scales the numbers with `numbers`, and multiplies each flag by its weight."""

    numbers: Scaling | None  # None if all features are flags
    is_flag: np.ndarray  # (D,)
    weights: np.ndarray  # (flags,)
    usual: np.ndarray  # (flags,): the commoner value
    is_constant: np.ndarray  # (flags,)

    def transform(self, table: np.ndarray) -> np.ndarray:
        scaled = np.empty(table.shape, dtype=np.float32)
        if self.numbers is not None:
            scaled[:, ~self.is_flag] = self.numbers.transform(table[:, ~self.is_flag])
        changes = (table[:, self.is_flag] - self.usual).clip(-LARGEST, LARGEST)
        # A constant may be a measurement in unknown units, so the slightest change counts in full.
        at_least_one = np.sign(changes) * np.maximum(np.abs(changes), 1)
        scaled[:, self.is_flag] = self.weights * np.where(self.is_constant, at_least_one, changes)
        return scaled


def mixed_scalers(table: np.ndarray, is_flag: np.ndarray) -> dict[str, Scaling]:
    """The two scalings of `paired_scalers` for the numbers, each with its own weights for the flags.

    Beside min-max, any change of a flag weighs as much as a typical deviation of a number. Beside ranks, it
    weighs the root of how surprising the flag's rarer value is, so rare categories lie farther out.
    """
    if not is_flag.any():
        return dict(paired_scalers(table))
    numbers, flags = table[:, ~is_flag], table[:, is_flag]
    share = flags.mean(axis=0, dtype=float)
    rarer_share = np.minimum(share, 1 - share)
    surprise = -np.log(np.maximum(rarer_share, 1 / (len(table) + 1)))
    weights = {"ranks": np.sqrt(surprise), "minmax": np.ones(len(share))}
    number_scalers = paired_scalers(numbers) if numbers.size else {}
    return {
        name: MixedScaler(number_scalers.get(name), is_flag, weights[name], share.round(), rarer_share == 0)
        for name in weights
    }
