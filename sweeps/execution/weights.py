"""How much each member counts in a blend. No test row comes here. docs/tuning.md gives the evidence."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from mcm.detectors.probe import probe_auc

MOST_MEMBERS = 8
_RANK_SPAN = 3.0  # The best member by its probes counts about e³ times as much as the worst.
_LEAST_SHARE = 0.003  # So that one known anomaly counts for no more than a factor of 300
_LEAST_WEIGHT = 0.02
_MOST_SHRINKING = 4


def member_merits(members: Sequence[Mapping[str, np.ndarray]], *, with_labels: bool) -> np.ndarray:
    """The logarithms of the weights, from each member's scores by role."""
    probe_aucs = [probe_auc(scores["held-out"], scores["probe"]) for scores in members]
    merits = _RANK_SPAN * rankdata(probe_aucs) / len(members)  # The gaps between the AUCs mislead.
    if with_labels:
        merits += [_evidence(scores["held-out"], scores["validation"]) for scores in members]
    return merits


def head_start(full: float, n_known: int) -> float:
    """It shrinks with the known anomalies, which alone can show that dirty rows have fooled a member."""
    return full / min(1 + n_known, _MOST_SHRINKING)


def _evidence(normal_scores: np.ndarray, anomaly_scores: np.ndarray) -> float:
    """How unlikely it is that normal rows score as high as these. Each known anomaly adds its evidence."""
    as_high = len(normal_scores) - np.sort(normal_scores).searchsorted(anomaly_scores, "left")
    shares = (as_high + 0.5) / (len(normal_scores) + 1)
    return float(-np.log(shares + _LEAST_SHARE).sum())


def weights_of(merits: np.ndarray) -> np.ndarray:
    """They sum to 1. Members that would hardly count get 0, so that a model need not hold them."""
    kept = np.argsort(-merits, kind="stable")[:MOST_MEMBERS]
    weights = np.zeros(len(merits))
    weights[kept] = softmax(merits[kept])
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()
