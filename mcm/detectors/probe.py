"""Judging a detector without labels: can it tell normal rows from rows with broken correlations?"""

import numpy as np
import pandas as pd

_FEWEST_PROBES, _MOST_PROBES = 256, 4_096


def probe_rows(normal_rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Rows whose columns are each resampled on their own."""
    n_rows, n_features = normal_rows.shape
    n_probes = min(max(n_rows, _FEWEST_PROBES), _MOST_PROBES)
    return np.take_along_axis(normal_rows, generator.integers(n_rows, size=(n_probes, n_features)), axis=0)


def with_numbers_shuffled(rows: np.ndarray | pd.DataFrame, seed: int) -> np.ndarray | pd.DataFrame:
    """Rows that no model has seen, from some of an array or a parsed table. Dates and categories stay."""
    generator = np.random.default_rng(seed)
    sample = rows.take(generator.integers(len(rows), size=_FEWEST_PROBES), axis=0)
    if not isinstance(sample, pd.DataFrame):
        return generator.permuted(sample, axis=0)
    for name, cells in sample.select_dtypes("float").items():
        sample[name] = generator.permutation(cells.to_numpy())
    return sample.reset_index(drop=True)


def probe_auc(normal_scores: np.ndarray, probe_scores: np.ndarray) -> float:
    """The chance that a probe row outscores a normal one; a tie counts half."""
    ordered = np.sort(normal_scores)
    beaten = np.searchsorted(ordered, probe_scores, "left") + np.searchsorted(ordered, probe_scores, "right")
    return float(beaten.mean() / (2 * len(ordered)))
