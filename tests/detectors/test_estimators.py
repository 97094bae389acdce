import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, TINY, orders
from pyod.models.base import BaseDetector
from safetensors.numpy import save_file
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mcm import MCM, AutoMCM, InputError
from mcm.model.config import PARAMETERS

ROWS = np.random.default_rng(0).normal(size=(60, 4))


@pytest.fixture(params=[MCM(**TINY), AutoMCM(budget=0.002)], ids=["MCM", "AutoMCM"])
def model(request):
    return clone(request.param)


def test_scikit_learns_checks(model):
    # The checks fit some fifty times, and a held-out threshold would make each fit six.
    results = check_estimator(model.set_params(calibration="training"), on_fail=None, on_skip=None)
    assert len(results) > 30
    # Both expect -1 for an outlier and 1 for an inlier. PyOD's labels are 1 and 0.
    departures = {"check_outliers_train", "check_outliers_fit_predict"}
    assert {result["check_name"] for result in results if result["status"] == "failed"} == departures


def test_defaults_are_the_declared_ones():
    assert {name: MCM().get_params()[name] for name in PARAMETERS} == {
        n: p.default for n, p in PARAMETERS.items()
    }


def test_behaves_as_a_pyod_detector(model):
    assert isinstance(model, BaseDetector)
    assert model.set_params(calibration="training").fit_predict(ROWS).sum() == 6
    np.testing.assert_array_equal(model.predict(ROWS), model.labels_)
    assert model.predict(ROWS[:1] + 30).tolist() == [1]
    np.testing.assert_allclose(model.predict_proba(ROWS).sum(axis=1), 1)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).decision_function(ROWS), model.decision_scores_
    )
    assert make_pipeline(StandardScaler(), clone(model)).fit(ROWS).predict(ROWS).sum() == 6


def test_mcm_finds_broken_correlations():
    normal = orders(300)[["weight", "price", "length", "width"]].to_numpy()
    broken = np.random.default_rng(0).permuted(normal[200:], axis=0)
    model = MCM(n_masks=4, hidden=32, latent=2, epochs=100, batch_size=64, lr=0.01).fit(normal[:200])
    assert (
        roc_auc_score([0] * 100 + [1] * 100, model.decision_function(np.vstack([normal[200:], broken]))) > 0.9
    )


@pytest.mark.parametrize("shape", [(2, 3), (30, 1), (513, 2)])
def test_odd_shapes_and_a_score_is_the_same_in_any_batch(model, shape):
    rows = np.random.default_rng(0).normal(size=shape)
    scores = model.fit(rows).decision_function(np.vstack([rows] * 3 + [rows[:1] * 1e9]))
    alone = [model.decision_function(row[None])[0] for row in rows[-2:]]
    np.testing.assert_allclose(scores[-3:-1], alone, rtol=1e-4, equal_nan=False)
    assert scores.argmax() == len(scores) - 1


def test_a_numeric_dataframe_scores_as_its_array_in_any_column_order(model):
    frame = pd.DataFrame(ROWS, columns=[*"abcd"])
    from_array = clone(model).fit(ROWS).decision_scores_
    shuffled = frame[[*"dcba"]].rename(columns=str.upper).assign(extra="x")
    np.testing.assert_allclose(model.fit(frame).decision_function(shuffled), from_array, rtol=1e-4)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(model.decision_function(ROWS), from_array, rtol=1e-4)
    assert model.feature_names_in_.tolist() == [*"abcd"]


def test_contributions_are_labelled_and_sum_to_the_score(model):
    table = orders(60).set_index("order")
    explanation = model.fit(table).explain(table)
    assert (
        explanation.features.columns.tolist()
        == explanation.expected.columns.tolist()
        == table.columns.tolist()
    )
    assert explanation.masks.index.equals(table.index)
    for total in (explanation.scores, explanation.features.sum(axis=1), explanation.masks.sum(axis=1)):
        np.testing.assert_allclose(total, model.decision_scores_, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_saved_model_loads_on_a_cpu(model, device):
    table = orders(60)
    model.set_params(device=device).fit(table).save("m.mcm")
    loaded = MCM.load("m.mcm", device="cpu")
    assert (type(loaded), loaded.threshold_, loaded.columns_) == (
        type(model),
        model.threshold_,
        model.columns_,
    )
    np.testing.assert_allclose(loaded.decision_function(table), model.decision_scores_, rtol=1e-4)


def test_damaged_and_newer_model_files_are_refused():
    whole = (FIXTURES / "model-1-mcm.mcm").read_bytes()
    for content in (b"", whole[:50], whole[:-1], whole[:-9] + b"\x55" * 9, pickle.dumps([1])):
        Path("m.mcm").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            MCM.load("m.mcm")
    save_file({"a": np.zeros(1)}, "m.mcm", {"mcm_format": "99"})
    with pytest.raises(InputError, match="Upgrade"):
        MCM.load("m.mcm")


def test_a_table_too_wide_is_refused_with_the_limit_and_the_cure(model):
    with pytest.raises(InputError, match=r"limit is about [\d,]+ features. Drop columns"):
        model.fit(np.zeros((3, 200_000)))


def test_bad_parameters_and_divergence_are_explained():
    with pytest.raises(InputError, match="Did you mean gumbel"):
        MCM(masking="gumble").fit(ROWS)
    with pytest.raises(InputError, match="diverged"):
        MCM(**TINY | {"epochs": 30}, lr=100, scaling="none").fit(ROWS * 1e12)


def test_progress_is_shown_when_asked_for(capsys):
    MCM(**TINY).fit(ROWS)
    assert capsys.readouterr() == ("", "")
    MCM(**TINY, verbose=True).fit(ROWS)
    assert "100%" in capsys.readouterr().err
