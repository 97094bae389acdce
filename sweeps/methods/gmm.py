"""An ensemble of Gaussian mixtures. Averaging over sizes spares it the choice of one."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from mcm.parameters import Number, count, positive
from sweeps.methods.base import Cost, Fitted, Shape
from sweeps.methods.single import SingleMethod, lowered
from sweeps.values import Params

_LEAST_ROWS_PER_COMPONENT = 10
_TYPICAL_ITERATIONS = 30


def mixture_sizes(most: int) -> list[int]:
    """1, 2, 4 and so on, up to `most`."""
    return [2**power for power in range(most.bit_length())]


class MixtureEnsemble(SingleMethod):
    name = "gmm"
    description = "Mean negative log-likelihood under Gaussian mixtures of 1, 2, 4... components"
    own_parameters = {
        "max_components": count(16, 1_024),
        "ridge": positive(0.01),  # Added to each variance, in the units of the scaled rows
        "max_train_rows": Number(20_000),
    }

    def cost(self, params: Params, shape: Shape) -> Cost:
        rows_passed = 2 * _TYPICAL_ITERATIONS * shape.train_rows + shape.scored_rows
        per_row = sum(mixture_sizes(params["max_components"])) * (shape.features + 20) ** 2
        return Cost(cpu_seconds=0.05 + 1e-10 * rows_passed * per_row)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        most = min(params["max_components"], max(1, len(rows) // _LEAST_ROWS_PER_COMPONENT))
        # Its k-means start warns of repeated rows, and a mixture that has not quite settled serves as well.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixtures = [
                GaussianMixture(size, reg_covar=params["ridge"], random_state=seed).fit(rows)
                for size in mixture_sizes(most)
            ]
        return Fitted(
            lambda scored: -np.mean([mixture.score_samples(scored) for mixture in mixtures], axis=0),
            lowered(params, {"max_components": most}),
        )
