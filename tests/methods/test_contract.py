"""What every method in the registry must do."""

from functools import cache

import cloudpickle
import numpy as np
import pytest
from helpers import TINY

from mcm.parameters import Choice, Switch
from sweeps.data.sources import Dataset
from sweeps.execution.worker import run_pack
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Shape
from sweeps.methods.capabilities import CaseStudies, Timing
from sweeps.methods.registry import built_in_methods
from sweeps.planning.packing import Pack

METHODS = built_in_methods()
# Enough to learn the table below
SHORT = {
    "mcm": TINY | {"epochs": 30, "lr": 0.01},
    "autoencoder": {"hidden": 16, "latent": 2, "epochs": 30, "lr": 0.01},
    "mcm-auto": {"budget": 0.02},
    "dagmm": {"epochs": 100, "lr": 1e-3, "n_components": 2},
    "goad": {"epochs": 10, "n_views": 16},
    "neutralad": {"epochs": 30},
    "icl": {"epochs": 30, "n_models": 1, "units": 32},
    "dte-c": {"epochs": 40, "lr": 1e-3},
    "drl": {"epochs": 20},
    "tccm": {"epochs": 20},
    "deepsvdd": {"epochs": 5},
    "lunar": {"epochs": 20},
    "iforest": {"n_estimators": 20},
}
DRAW_NOTHING = {"lof", "ocsvm", "ecod", "knn", "knn-scaled", "norm", "mcm-auto", "dte-np"}
# Where the next option or half the value would rightly change nothing on this table
OTHER_VALUES = {
    "batch_size": 16,
    "epochs": 1,
    "max_components": 2,
    "max_train_rows": 50,
    "max_samples": 50,
    "max_steps": 1,
    "noise": 0.5,
    "precision": "bf16",
    "weight_decay": 0.5,
    "window": 3,
}
TESTED_ELSEWHERE = {"extra_loss", "extra_weight"}  # They need a user's code.
RIGHTLY_IDLE = {"icl": {"max_models"}}  # The number of models is given.

every_method = pytest.mark.parametrize("name", METHODS)


def dataset(test_shift=0.0, odd_features=slice(None)):
    """The released protocol trains on the first 100 rows."""
    generator = np.random.default_rng(0)
    rows = 3 + generator.normal(size=(220, 1)) + 0.2 * generator.normal(size=(220, 5))
    rows[200:, odd_features] = (3 + 6 * generator.normal(size=(20, 5)))[:, odd_features]
    rows[150:] += test_shift
    return Dataset(rows, np.repeat(np.int8([0, 1]), [200, 20]))


def brief(name):
    """The least training that still takes a few steps."""
    params = dict(SHORT.get(name, {}))
    if (
        "epochs" in METHODS[name].parameters and name != "lunar"
    ):  # It keeps its best epoch, which may be none.
        params["epochs"] = 2
    return params


def train(name, chosen, data=None, seed=2, measure=None):
    method = METHODS[name]
    fit = Fit(SplitSpec("d", "hash", "released", seed), method.setting(chosen, "released", "fp32"), measure)
    pack = cloudpickle.loads(cloudpickle.dumps(Pack(method, [fit], "cpu", 1, 1)))  # As it travels to a worker
    (delivery,) = [update.delivery for update in run_pack(pack, data or dataset()) if update.delivery.results]
    assert delivery.results[0].status == "ok", delivery.results[0].traceback
    return delivery.results[0], delivery.scores.get(fit.key), delivery.artifacts.get(fit.key)


@cache
def brief_scores(name):
    return train(name, brief(name))[1]


@every_method
def test_its_defaults_are_valid_and_its_cost_grows_with_the_table(name):
    method = METHODS[name]
    defaults = method.defaults("fair")
    for parameter in method.parameters:
        assert repr(method.check(parameter, defaults[parameter])) == repr(defaults[parameter])
    params = method.setting({}, "fair", "fp32").params
    small, large = (method.cost(params, Shape(n, n, 10)) for n in (100, 10_000))
    assert 0 < small.flops + small.cpu_seconds < large.flops + large.cpu_seconds


@pytest.mark.slow
@every_method
def test_it_ranks_anomalies_first(name):
    assert train(name, SHORT.get(name, {}))[0].auc_roc > 0.8


@every_method
def test_the_seed_and_the_training_rows_alone_decide_a_rows_score(name):
    scores = brief_scores(name)
    beside_other_rows = train(name, brief(name), dataset(test_shift=50))[1]
    is_transductive = name == "ecod"  # As its description says
    assert np.allclose(beside_other_rows[:50], scores[:50], rtol=1e-5) != is_transductive
    other_seed = train(name, brief(name), seed=1)[1]
    assert np.allclose(other_seed, scores, rtol=1e-5) == (name in DRAW_NOTHING)


def another_value(name, parameter, value):
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    if isinstance(parameter, Switch):
        return not value
    if isinstance(parameter, Choice):
        return next(option for option in reversed(parameter.options) if option != value)
    if isinstance(value, float):
        return value / 2
    return value + 2


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in METHODS if name != "mcm-auto"])
def test_every_parameter_moves_the_scores(name):
    method = METHODS[name]
    chosen = brief(name)
    params = method.defaults("released") | chosen
    ignored = set()
    for parameter, rule in method.parameters.items():
        if parameter not in TESTED_ELSEWHERE:
            changed = chosen | {parameter: another_value(parameter, rule, params[parameter])}
            if np.array_equal(train(name, changed)[1], brief_scores(name)):
                ignored.add(parameter)
    assert ignored == RIGHTLY_IDLE.get(name, set())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in METHODS if isinstance(METHODS[name], Timing)])
def test_a_timing_is_repeated_and_stores_no_scores(name, monkeypatch):
    # A busy machine would reach the limit, and stop after fewer repeats.
    monkeypatch.setattr("sweeps.methods.single._MOST_TIMING_SECONDS", np.inf)
    result, scores, times = train(name, brief(name), measure="latency")
    assert (scores, result.auc_roc) == (None, None)
    assert {kind: len(values) for kind, values in times.items()} == {"train_ms": 10, "test_ms": 10}
    assert result.fit_seconds == pytest.approx(times["train_ms"].sum() / 1_000)


@pytest.mark.parametrize("name", [name for name in METHODS if isinstance(METHODS[name], CaseStudies)])
def test_a_case_study_blames_the_feature_that_is_odd(name):
    chosen = SHORT[name] | {"scaling": "standard"}
    _, _, arrays = train(name, chosen, dataset(odd_features=3), measure="interpretability")
    assert arrays["anomaly_feature_shares"][3] > 0.5
