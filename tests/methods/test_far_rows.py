"""The least that a detector must do: find rows that lie far outside a plain Gaussian cloud."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sweeps.data.splits import Rows, Split
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Task
from sweeps.methods.registry import built_in_methods

# Only the amount of training is cut. Scalings and the sizes that follow the table's shape stay.
SHORTER = {
    "mcm": {"epochs": 2, "n_masks": 3},
    "autoencoder": {"epochs": 2},
    "mcm-auto": {"budget": 0.02},
    "iforest": {"n_estimators": 20},
    "deepsvdd": {"epochs": 2},
    "lunar": {"epochs": 20},
    "dagmm": {"epochs": 30},
    "neutralad": {"epochs": 30},
    "icl": {"units": 32, "max_steps": 100},
    "dte-c": {"max_steps": 60, "lr": 1e-3},
    "drl": {"epochs": 10},
    "tccm": {"epochs": 10},
}
LONG_ROWS = 20_001
# These choose their sizes by the number of rows, or might. The others are given a sample of a long table.
ON_ALL_ROWS = {"goad": {"n_views": 16}, "neutralad": {"epochs": 1}, "icl": {}}


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [3, 45])
@pytest.mark.parametrize("n_rows", [100, LONG_ROWS])
@pytest.mark.parametrize("name", built_in_methods())
def test_far_rows_score_highest(name, n_rows, n_features):
    generator = np.random.default_rng(0)
    directions = generator.normal(size=(50, n_features))
    far = 8 * n_features**0.5 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    normal = generator.normal(size=(n_rows + 100, n_features))
    rows = 5 + np.vstack([normal, far])
    labels = np.int8(np.arange(len(rows)) >= len(normal))

    chosen = SHORTER.get(name, {})
    if n_rows == LONG_ROWS:
        chosen = chosen | ON_ALL_ROWS.get(name, {"max_train_rows": 400})
    method = built_in_methods()[name]
    fit = Fit(SplitSpec("d", "hash", "given", 0), method.setting(chosen, "given", "fp32"))
    ids = np.arange(len(rows))
    train, test = (Rows(rows[part], labels[part], part) for part in np.split(ids, [n_rows]))
    (outcome,) = method.train([Task(fit, Split("key", train, {"test": test}))], "cpu")
    assert roc_auc_score(test.labels, outcome.scores["test"]) > 0.8
