"""A harder kNN: the baseline that shows how much of a detector's lead is owed to its scalings."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from mcm.detectors.scaling import paired_scalers
from mcm.parameters import Choice, count
from sweeps.methods.base import SCALING, Cost, Fitted, Shape
from sweeps.methods.mcm.development import DEVELOPED_ON
from sweeps.methods.single import SingleMethod, lowered
from sweeps.values import Params

_TYPICAL_ROWS = 1_000


class ScaledKnn(SingleMethod):
    name = "knn-scaled"
    description = "kNN under AutoMCM's two scalings, ranks and min-max, averaged"
    developed_on = DEVELOPED_ON
    own_parameters = {"n_neighbors": count(5), "scaling": Choice("none", options=SCALING.options)}

    def cost(self, params: Params, shape: Shape) -> Cost:
        pairs = shape.train_rows * (_TYPICAL_ROWS + shape.scored_rows)
        return Cost(cpu_seconds=0.05 + 1e-10 * pairs * (shape.features + 20))

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        k = min(params["n_neighbors"], len(rows) - 1)
        searches = [
            (scaler, NearestNeighbors().fit(scaler.transform(rows)))
            for scaler in paired_scalers(rows).values()
        ]

        def distances(scored: np.ndarray, n_neighbors: int) -> np.ndarray:
            """(B, D) -> (scalings, B, n_neighbors)"""
            found = [search.kneighbors(scaler.transform(scored), n_neighbors) for scaler, search in searches]
            return np.array([each[0] for each in found], dtype=float)

        sample = rows[np.random.default_rng(seed).permutation(len(rows))[:_TYPICAL_ROWS]]
        to_others = distances(sample, k + 1)[:, :, 1:]  # A training row's nearest is itself.
        typical = to_others.mean(axis=(1, 2), keepdims=True)
        return Fitted(
            lambda scored: (distances(scored, k) / np.maximum(typical, 1e-6)).mean(axis=(0, 2)),
            lowered(params, {"n_neighbors": k}),
        )
