"""The numbers that are stored about a fit's scores and its training."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from mcm.detectors.probe import PROBE_VERSION, probe_auc
from sweeps.methods.base import MaskCheck
from sweeps.store.f1 import f1_at_n
from sweeps.store.schema import Result

_CURVE_POINTS = 24


def with_metrics(result: Result, test_labels: np.ndarray | None, scores: dict[str, np.ndarray]) -> Result:
    """Adds the test metrics, and the selection criteria, which see no test row. `scores` is by role."""
    if test_labels is not None:
        result = replace(
            result,
            auc_roc=roc_auc_score(test_labels, scores["test"]),
            auc_pr=average_precision_score(test_labels, scores["test"]),
            anomaly_rate=float(test_labels.mean()),
            f1=f1_at_n(test_labels, scores["test"]),
        )
    if "held-out" not in scores:
        return result
    normal = scores["held-out"]
    result = replace(result, probe_auc=probe_auc(normal, scores["probe"]), probe_version=PROBE_VERSION)
    if "validation" not in scores:
        return result
    known = scores["validation"]
    is_anomaly = np.repeat([0, 1], [len(normal), len(known)])
    precision = average_precision_score(is_anomaly, np.concatenate([normal, known]))
    return replace(result, validation_auc_pr=precision)


def with_mask_check(result: Result, test_labels: np.ndarray, check: MaskCheck) -> Result:
    flat_auc_pr = None
    if np.isfinite(check.flat_scores).all():
        flat_auc_pr = average_precision_score(test_labels, check.flat_scores)
    return replace(result, mask_mean=check.mean, mask_sd=check.spread, flat_mask_auc_pr=flat_auc_pr)


def with_loss_curve(result: Result, losses: np.ndarray) -> Result:
    """Keeps a few points of the curve, densest at the start, where a fit blows up. Epoch 0 is untrained."""
    epochs = np.unique(np.geomspace(1, len(losses), _CURVE_POINTS).round().astype(int)) - 1
    rounded = [float(f"{loss:.3g}") for loss in losses[epochs]]
    return replace(result, loss_epochs=epochs.tolist(), losses=rounded)
