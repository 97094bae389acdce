"""A control that learns nothing. A detector that cannot beat it has shown nothing on that dataset."""

import numpy as np

from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.single import SingleMethod
from sweeps.values import Params


class Norm(SingleMethod):
    name = "norm"
    description = "A control that trains nothing: a row's length after scaling"

    def cost(self, params: Params, shape: Shape) -> Cost:
        return Cost(cpu_seconds=2e-8 * (shape.train_rows + shape.scored_rows) * shape.features)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        return Fitted(lambda scored: np.linalg.norm(scored, axis=1))
