"""The arrays behind the paper's case studies: masks, contributions and reconstructions."""

import math
from typing import TYPE_CHECKING

import numpy as np

from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.explanations import degeneration, shares
from sweeps.methods.base import MaskCheck

if TYPE_CHECKING:
    from sweeps.data.splits import Split

_SAMPLE_ROWS = 1_000
_MASK_SAMPLE_ROWS = 256
_PAPER_FEATURE = 25  # Figure 6 shows the 26th feature.


def _evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / most)]


def check_masks(model: Ensemble, split: "Split") -> MaskCheck:
    (part,) = model.parts
    rows = split.scored["test"].features
    masks = part.network.reconstruct(part.scaler.transform(_evenly_spaced(rows, _MASK_SAMPLE_ROWS))).masks
    flattened = Ensemble([NetworkScorer(part.scaler, part.network.with_flat_masks())])
    return MaskCheck(float(masks.mean()), float(masks.std(correction=0)), flattened.score(rows))


def interpret(model: Ensemble, split: "Split", scores: np.ndarray) -> dict[str, np.ndarray]:
    (part,) = model.parts
    test = split.scored["test"]
    normals, anomalies = (np.flatnonzero(test.labels == label) for label in (0, 1))

    def at_quantile(rows: np.ndarray, quantile: float) -> int:
        return int(rows[np.argsort(scores[rows])[round(quantile * (len(rows) - 1))]])

    def sample(rows: np.ndarray) -> np.ndarray:
        return _evenly_spaced(rows, _SAMPLE_ROWS)

    # Examples are picked by a rule, not by eye: the median normal row and two anomalies.
    examples = test.features[
        [at_quantile(normals, 0.5), at_quantile(anomalies, 0.9), at_quantile(anomalies, 0.5)]
    ]
    shown = part.network.reconstruct(part.scaler.transform(examples))
    normal_rows = test.features[sample(normals)]
    anomaly_rows = test.features[sample(anomalies)]
    normal, anomaly = shares(model, normal_rows), shares(model, anomaly_rows)
    normal_masks = part.network.reconstruct(part.scaler.transform(normal_rows[:100])).masks[0].cpu().numpy()
    feature = min(_PAPER_FEATURE, test.features.shape[1] - 1)
    return {
        "example_rows": examples,  # (3, D)
        "example_masks": shown.masks[0].transpose(0, 1).cpu().numpy(),  # (3, K, D)
        "example_errors": shown.residuals[0].norm(dim=-1).T.cpu().numpy(),  # (3, K)
        "anomaly_feature_shares": anomaly.features.mean(axis=0),
        "anomaly_mask_shares": anomaly.masks.mean(axis=0),
        "degeneration": degeneration(normal_masks).mean(keepdims=True).ravel(),
        "feature": np.array([feature]),
        "feature_train": sample(split.train.features)[:, feature],
        "feature_normal": np.stack([normal_rows[:, feature], normal.expected[:, feature]]),
        "feature_anomaly": np.stack([anomaly_rows[:, feature], anomaly.expected[:, feature]]),
    }
