"""Users' subclasses of the detectors: their thresholds, and their model files."""

import gc
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, orders, write
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from mcm import MCM, AutoMCM, InputError

ROWS, FRESH = np.split(np.random.default_rng(0).lognormal(size=(1_300, 6)), [300])


class Worst(MCM):
    """The manual's."""

    def decision_function(self, X):
        return self.explain(X).features.max(axis=1).to_numpy()


class Logged(MCM):
    """It changes the rows, learns more after the built-in `fit`, and has a parameter of its own."""

    def __init__(self, power, **options):
        super().__init__(**options)
        self.power = power

    def fit(self, X, y=None):
        super().fit(np.log(X))
        self.first_rows_ = X[:3]
        return self

    def decision_function(self, X):
        return super().decision_function(np.log(X)) ** self.power + self.first_rows_.size


class Tripled(AutoMCM):
    def decision_function(self, X):
        return 3 * super().decision_function(X)


@pytest.mark.parametrize("model", [Worst(**TINY), Logged(3, **TINY), Tripled(clean=True)], ids=type)
def test_a_subclass_flags_the_asked_share_by_its_own_score_also_once_it_is_saved(model):
    scores = model.fit(ROWS).decision_function(FRESH)
    np.testing.assert_array_equal(model.decision_scores_, model.decision_function(ROWS))
    assert 0.06 < model.predict(FRESH).mean() < 0.15
    model.save("m.mcm")
    assert ROWS[0].tobytes() not in Path("m.mcm").read_bytes()
    for copy in (type(model).load("m.mcm"), MCM.load("m.mcm"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.threshold_) == (type(model), model.threshold_)
        np.testing.assert_allclose(copy.decision_function(FRESH), scores, rtol=1e-6)


def test_a_subclass_takes_tables_and_labels_and_may_use_the_training_rows_scores():
    table = orders(300)
    model = Worst(**TINY).fit(table, np.zeros(300))
    assert 0.05 < model.predict(orders(1_000, seed=1)).mean() < 0.16
    assert model.predict(table[:5].assign(price=np.nan)).all()
    assert clone(model).set_params(calibration="training").fit_predict(ROWS).sum() == 30


def defined(body):
    """A class that is gone once the caller lets go of it."""
    return runpy.run_path(write("mine.py", f"import mcm\nclass Mine(mcm.MCM):\n    {body}\n"))["Mine"]


def test_a_model_is_never_opened_as_a_class_with_other_scores(refused):
    defined("def decision_function(self, X): return X[:, 0]")(**TINY).fit(ROWS).save("mine.mcm")
    gc.collect()
    with pytest.raises(InputError, match=r"subclass Mine.*Mine\.load"):
        MCM.load("mine.mcm")
    with pytest.raises(InputError, match="methods of Mine have changed"):
        defined("def decision_function(self, X): return -X[:, 10 - 9]").load("mine.mcm")
    defined("def decision_function(self, X):  return X[:,0]  # Only the layout differs.").load("mine.mcm")

    Worst(**TINY).fit(ROWS).save("worst.mcm")
    pd.DataFrame(ROWS).add_prefix("c").to_csv("t.csv", index=False)
    assert "Worst.load" in refused("score worst.mcm t.csv")
    MCM(**TINY).fit(ROWS).save("plain.mcm")
    with pytest.raises(InputError, match="holds a plain MCM"):
        Worst.load("plain.mcm")


def test_a_subclass_that_only_sets_defaults_opens_without_its_class():
    defined("def __init__(self): super().__init__(epochs=1, hidden=8)")().fit(ROWS[:50]).save("m.mcm")
    gc.collect()
    model = MCM.load("m.mcm")
    assert (type(model), model.hidden) == (MCM, 8)


def test_an_attribute_that_a_model_file_cannot_hold_is_refused():
    model = Worst(**TINY, calibration="training").fit(ROWS)
    model.scaler_ = StandardScaler()
    with pytest.raises(InputError, match=r"scaler_, a StandardScaler.*pickle"):
        model.save("m.mcm")
