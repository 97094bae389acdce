"""The numbers that are stored about a fit's scores and its training."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from mcm.detectors.probe import probe_auc
from sweeps.methods.base import MaskCheck
from sweeps.store.f1 import f1_at_n

_CURVE_POINTS = 24


def metrics(test_labels: np.ndarray, scores: dict[str, np.ndarray]) -> dict[str, float]:
    """The test metrics, and the selection criteria, which see no test label."""
    found = {
        "auc_roc": roc_auc_score(test_labels, scores["test"]),
        "auc_pr": average_precision_score(test_labels, scores["test"]),
        "anomaly_rate": float(test_labels.mean()),
        "f1": f1_at_n(test_labels, scores["test"]),
    }
    if "held-out" in scores:
        normal, known = scores["held-out"], scores["validation"]
        is_anomaly = np.repeat([0, 1], [len(normal), len(known)])
        found["validation_auc_pr"] = average_precision_score(is_anomaly, np.concatenate([normal, known]))
        found["probe_auc"] = probe_auc(normal, scores["probe"])
    elif "unlabelled" in scores:
        found["probe_auc"] = probe_auc(scores["unlabelled"], scores["probe"])
    return found


def mask_metrics(test_labels: np.ndarray, check: MaskCheck) -> dict[str, float]:
    found = {"mask_mean": check.mean, "mask_sd": check.spread}
    if np.isfinite(check.flat_scores).all():
        found["flat_mask_auc_pr"] = average_precision_score(test_labels, check.flat_scores)
    return found


def loss_curve(losses: np.ndarray) -> dict[str, Any]:
    """A few points of the curve, densest at the start, where a fit blows up. Epoch 0 is untrained."""
    epochs = np.unique(np.geomspace(1, len(losses), _CURVE_POINTS).round().astype(int)) - 1
    return {"loss_epochs": epochs.tolist(), "losses": [float(f"{loss:.3g}") for loss in losses[epochs]]}
