"""The order in which a detector, a metric or a rule is shown rows.

A split lists its rows by label and by role, so position alone would give the labels away.
"""

import hashlib

import numpy as np


def blind_order(n_rows: int, *identity: object) -> np.ndarray:
    """A permutation that is the same for one identity.

    It comes from a hash, so a detector's own use of its seed cannot draw the same one.
    """
    digest = hashlib.sha256(repr(identity).encode()).digest()
    return np.random.default_rng(list(digest)).permutation(n_rows)
