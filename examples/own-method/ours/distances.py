import numpy as np


def nearest(rows: np.ndarray, known: np.ndarray, k: int) -> np.ndarray:
    """Each row's mean distance to the k closest known rows."""
    squared = (rows**2).sum(axis=1)[:, None] - 2 * rows @ known.T + (known**2).sum(axis=1)
    return np.sqrt(np.sort(squared, axis=1)[:, :k].clip(0)).mean(axis=1)
