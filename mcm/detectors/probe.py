"""Judging a detector without labels: can it tell normal rows from made-up anomalies?"""

import numpy as np
import pandas as pd

PROBE_VERSION = 2  # The first kind of probe had each column resampled on its own.
_FEWEST_PROBES, _MOST_PROBES = 256, 4_096
_MOST_DESCRIBING_ROWS = 2_000


def probe_rows(held_out: np.ndarray, training: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Held-out rows, made odd in two ways that real anomalies often are.

    Half lie twice as far from the training rows' median. The others have a third of their cells drawn evenly
    from the training range.
    """
    n_rows, n_features = held_out.shape
    n_probes = min(max(n_rows, _FEWEST_PROBES), _MOST_PROBES)
    known = training[generator.permutation(len(training))[:_MOST_DESCRIBING_ROWS]].astype(float)
    lowest, highest = known.min(axis=0), known.max(axis=0)
    far, scattered = np.array_split(held_out[generator.integers(n_rows, size=n_probes)].astype(float), 2)

    floor = np.where(lowest >= 0, lowest, -np.inf)  # A detector may take the logarithm of such a column.
    far = np.maximum(2 * far - np.median(known, axis=0), floor)

    is_drawn = generator.random(scattered.shape).argsort(axis=1) < max(1, round(n_features / 3))
    scattered = np.where(is_drawn, generator.uniform(lowest, highest, scattered.shape), scattered)
    return np.vstack([far, scattered]).astype(np.result_type(held_out, np.float32))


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
