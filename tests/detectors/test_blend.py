import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, orders
from safetensors.numpy import load_file
from scipy.stats import pearsonr

import mcm
from mcm.detectors.classical import CLASSICAL
from sweeps.methods.registry import find_method


def member(method, weight, **chosen):
    found = find_method(method)
    return found.as_member(found.setting(chosen, "fair", "fp32").params) | {"weight": weight}


MEMBERS = [
    member("knn", 0.3, n_neighbors=1, scaling="ranks"),
    member("mcm", 0.2, **TINY),
    member("ocsvm", 0.2, max_train_rows=300),
    member("lof", 0.2),
    member("iforest", 0.1, n_estimators=10),
]


@pytest.fixture(scope="module")
def blend():
    return mcm.Blend(members=MEMBERS, contamination=0.05, device="cpu").fit(orders(700))


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        *((name, {}) for name in CLASSICAL),
        ("knn", {"method": "largest", "scaling": "quantile"}),
        ("ocsvm", {"nu": 0.1, "gamma_factor": 4}),
        ("iforest", {"max_features": 0.5, "max_samples": 64}),
    ],
)
def test_a_classical_member_scores_as_pyod_does_but_for_units(name, chosen):
    training, new = np.split(np.random.default_rng(0).lognormal(size=(400, 5)), 2)
    method = find_method(name)
    params = method.setting(chosen, "fair", "fp32").params
    ours = CLASSICAL[name](training, params, seed=3).score(new)
    assert pearsonr(ours, method.fit_unscaled(training, params, 3, "cpu").scorer(new)).statistic > 1 - 1e-9
    assert ours.min() >= 0


def test_it_flags_its_share_of_new_rows_and_does_not_excuse_its_training_rows(blend):
    assert blend.predict(orders(3_000, seed=1)).mean() == pytest.approx(0.05, abs=0.025)
    assert blend.labels_.mean() == pytest.approx(0.05, abs=0.035)


def test_its_reasons_add_up_and_name_the_wrong_cell(blend):
    new = orders(20, seed=2)
    usual = new["price"].copy()
    new["price"] = 6_000.0
    why = blend.explain(new)
    for part in (why.features, why.masks):
        np.testing.assert_allclose(part.sum(axis=1), blend.decision_function(new), rtol=1e-4)
    assert set(why.features.idxmax(axis=1)) == {"price"}
    assert (why.expected["price"] - usual).abs().median() < 150


def test_its_file_gives_the_same_scores_and_holds_no_training_cell(blend):
    assert [path.name for path in blend.save("m.mcm")] == ["m.mcm", "m.mcm.training-rows"]
    new = orders(50, seed=3)
    for twin in (mcm.AutoMCM.load("m.mcm"), pickle.loads(pickle.dumps(blend))):
        assert (type(twin), twin.threshold_) == (mcm.Blend, blend.threshold_)
        np.testing.assert_array_equal(twin.decision_function(new), blend.decision_function(new))
    numbers = np.concatenate([values.ravel().astype(float) for values in load_file("m.mcm").values()])
    assert np.isin(orders(700)["price"], numbers).mean() < 0.01
    Path("m.mcm.training-rows").unlink()
    with pytest.raises(mcm.InputError, match="needs its training rows"):
        mcm.Blend.load("m.mcm")
