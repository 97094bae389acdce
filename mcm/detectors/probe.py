"""Judging a detector without labels: can it tell normal rows from rows with broken correlations?"""

import numpy as np

_FEWEST_PROBES, _MOST_PROBES = 256, 4_096


def probe_rows(normal_rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Rows whose columns are each resampled on their own."""
    n_rows, n_features = normal_rows.shape
    n_probes = min(max(n_rows, _FEWEST_PROBES), _MOST_PROBES)
    return np.take_along_axis(normal_rows, generator.integers(n_rows, size=(n_probes, n_features)), axis=0)


def probe_auc(normal_scores: np.ndarray, probe_scores: np.ndarray) -> float:
    """The chance that a probe row outscores a normal one; a tie counts half."""
    ordered = np.sort(normal_scores)
    beaten = np.searchsorted(ordered, probe_scores, "left") + np.searchsorted(ordered, probe_scores, "right")
    return float(beaten.mean() / (2 * len(ordered)))
