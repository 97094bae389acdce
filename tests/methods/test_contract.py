"""What every method in the registry must do."""

import cloudpickle
import numpy as np
import pytest
from helpers import TINY

from sweeps.data.sources import Dataset
from sweeps.execution.worker import run_pack
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Shape
from sweeps.methods.capabilities import CaseStudies, Timing
from sweeps.methods.registry import built_in_methods
from sweeps.planning.packing import Pack

QUICK = {
    "mcm": TINY | {"epochs": 30, "lr": 0.01},
    "autoencoder": {"hidden": 16, "latent": 2, "epochs": 30, "lr": 0.01},
    "mcm-auto": {"budget": 0.02},
    "dagmm": {"epochs": 100, "lr": 1e-3, "n_components": 2},
    "goad": {"epochs": 10, "n_views": 16},
    "neutralad": {"epochs": 30},
    "icl": {"epochs": 30, "n_models": 1, "units": 32},
    "dte-c": {"epochs": 40, "lr": 1e-3},
    "drl": {"epochs": 20},
    "deepsvdd": {"epochs": 5},
    "lunar": {"epochs": 20},
    "iforest": {"n_estimators": 20},
}


def dataset(test_shift=0.0):
    """The released protocol trains on the first 100 rows."""
    generator = np.random.default_rng(0)
    normals = 3 + generator.normal(size=(200, 1)) + 0.2 * generator.normal(size=(200, 5))
    rows = np.vstack([normals, 3 + 6 * generator.normal(size=(20, 5))])
    rows[150:] += test_shift
    return Dataset(rows, np.repeat(np.int8([0, 1]), [200, 20]))


def train(method, data, measure=None):
    brief = {"epochs": 1} if measure and "epochs" in method.parameters else {}
    setting = method.setting(QUICK.get(method.name, {}) | brief, "released", "fp32")
    fit = Fit(SplitSpec("d", "hash", "released", 0), setting, measure)
    pack = cloudpickle.loads(cloudpickle.dumps(Pack(method, [fit], "cpu", 1, 1)))  # As it travels to a worker
    (delivery,) = [update.delivery for update in run_pack(pack, data) if update.delivery.results]
    assert delivery.results[0].status == "ok", delivery.results[0].traceback
    return delivery.results[0], delivery.scores.get(fit.key), delivery.artifacts.get(fit.key)


@pytest.mark.parametrize("method", built_in_methods().values(), ids=built_in_methods())
def test_contract(method):
    defaults = {name: parameter.default for name, parameter in method.parameters.items()}
    assert {name: method.check(name, value) for name, value in defaults.items()} == defaults
    params = method.setting({}, "fair", "fp32").params
    small, large = (method.cost(params, Shape(n, n, 10)) for n in (100, 10_000))
    assert 0 < small.flops + small.cpu_seconds <= large.flops + large.cpu_seconds

    row, scores, _ = train(method, dataset())
    assert row.auc_roc > 0.8
    assert min(row.fit_seconds, row.score_seconds) > 0
    # Other test rows change nothing that was fitted, and the seed decides the rest.
    moved = train(method, dataset(test_shift=50))[1]
    if "as a whole" not in method.description:
        np.testing.assert_allclose(moved[:50], scores[:50], rtol=1e-5)

    if isinstance(method, Timing):
        assert all(times.min() > 0 for times in train(method, dataset(), "latency")[2].values())
    if isinstance(method, CaseStudies):
        assert train(method, dataset(), "interpretability")[2][
            "anomaly_feature_shares"
        ].sum() == pytest.approx(1, abs=1e-4)
