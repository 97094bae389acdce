"""DTE-NP (Livernoche et al., 2024): the diffusion time that best explains a row's distance from the data."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from mcm.parameters import count
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.single import SingleMethod, lowered
from sweeps.values import Params


class DteNonParametric(SingleMethod):
    """The likeliest noise variance is the mean squared distance to the nearest rows, over the width.

    The authors round it to a step of their schedule. That ties all far rows, so it is left as it is.
    """

    name = "dte-np"
    description = "Diffusion time estimation, non-parametric (Livernoche et al., 2024)"
    own_parameters = {"n_neighbors": count(5)}

    def cost(self, params: Params, shape: Shape) -> Cost:
        return Cost(cpu_seconds=0.05 + 5e-11 * shape.train_rows * shape.scored_rows * (shape.features + 20))

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        n_neighbors = min(params["n_neighbors"], len(rows))
        search = NearestNeighbors(n_neighbors=n_neighbors).fit(rows)

        def noise_variances(scored: np.ndarray) -> np.ndarray:
            distances, _ = search.kneighbors(scored)
            return np.square(distances).mean(axis=1) / rows.shape[1]

        return Fitted(noise_variances, lowered(params, {"n_neighbors": n_neighbors}))
