"""F1, which workers store and which fits of format 1 get from their stored scores."""

import numpy as np


def f1_at_n(labels: np.ndarray, scores: np.ndarray) -> float:
    """F1 when as many rows are flagged as there are anomalies, which makes it precision@n too.

    Rows that tie at the threshold share the remaining flags. Breaking ties by position would flatter
    or punish a method, since a split lists its anomalies last.
    """
    n_anomalies = int(labels.sum())
    threshold = np.sort(scores)[-n_anomalies]
    above, tied = scores > threshold, scores == threshold
    return float((labels[above].sum() + (n_anomalies - above.sum()) * labels[tied].mean()) / n_anomalies)
