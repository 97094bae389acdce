"""Users' own methods."""

import json
import random
import re
import sys
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, orders, train_inline, write
from sklearn.metrics import average_precision_score

import sweeps
from mcm import MCM, InputError
from sweeps.data.splits import Rows, Split
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Task
from sweeps.methods.registry import find_method
from sweeps.planning.designing import design_studies
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.store import Store
from sweeps.studies.request import Request

FIRST_COLUMN = "class D:\n    def fit(self, X): pass\n    def decision_function(self, X): return X[:, 0]\n"


def tree(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, text)


def fits_of(*methods, **options):
    return train_inline("benchmark", **{"datasets": "wbc", "seeds": 0, "methods": methods, **options})


def scores_of(reference, rows, **params):
    method = find_method(reference)
    params = {name: method.check(name, value) for name, value in params.items()}
    return fitted_on(method, rows, params).scorer(rows)


def fitted_on(method, rows, params):
    fit = Fit(SplitSpec("d", "hash", "fair", 0), method.setting({"scaling": "none"} | params, "fair", "fp32"))
    split = Split("key", Rows(rows, np.zeros(len(rows)), np.arange(len(rows))), {})
    method.renew()
    return method.fit_task(Task(fit, split), "cpu")


def test_a_fit_that_saw_the_test_rows_in_order_is_not_reused():
    write("d.py", "import numpy\n" + FIRST_COLUMN)
    request = Request(["benchmark"], datasets=["wine"], seeds=[0], methods=["d.py:D"])
    (key,) = Planner(design_studies(request), Hardware(), {}).plan.fits
    assert key != "7ad532a9e6f5ba1c8e96c32bd4dd9562"  # As formats 1 to 3 stored it


@pytest.mark.parametrize(
    ("line", "helper"),
    [
        ("from helper import FACTOR", "ours/helper.py"),
        ("from .helper import FACTOR", "ours/helper.py"),
        ("from . import helper; FACTOR = helper.FACTOR", "ours/helper.py"),
        ("from . import FACTOR", "ours/__init__.py"),
        ("from ours.helper import FACTOR", "ours/helper.py"),
        ("import parts.inner.helper; FACTOR = parts.inner.helper.FACTOR", "ours/parts/inner/helper.py"),
        ("import parts.helper as h; FACTOR = h.FACTOR", "ours/parts/helper.py"),
        ("from ..common import *", "common/__init__.py"),
        ("from common.helper import FACTOR", "common/helper.py"),
    ],
)
def test_local_imports_travel_and_count_towards_the_version(line, helper):
    model = f"{line}\n" + FIRST_COLUMN.replace("X[:, 0]", "FACTOR * X[:, 0]")
    tree({"ours/model.py": model, helper: "FACTOR = 2", "ours/unused.py": "A = 1"})
    rows, first = np.ones((3, 1)), find_method("ours/model.py:D")
    write("ours/unused.py", "A = 2")
    assert find_method("ours/model.py:D").version == first.version
    write(helper, "FACTOR = 3")
    assert find_method("ours/model.py:D").version != first.version
    assert scores_of("ours/model.py:D", rows).tolist() == [3] * 3

    Path(helper).unlink()  # As on a worker, which has only what the method carries
    assert fitted_on(first, rows, {}).scorer(rows).tolist() == [2] * 3


def test_two_methods_keep_their_own_helpers_wherever_their_folders_lie():
    late = FIRST_COLUMN.replace("return X[:, 0]", "import utils; return utils.FACTOR * X[:, 0]")
    for folder, factor in (("a", 1), ("b", 2), ("moved/v1.0", 2)):
        tree({f"{folder}/m.py": late, f"{folder}/utils.py": f"FACTOR = {factor}"})
    assert [scores_of(f"{folder}/m.py:D", np.ones((1, 1))).item() for folder in "ab"] == [1, 2]
    assert find_method("b/m.py:D").version == find_method("moved/v1.0/m.py:D").version
    assert "utils" not in sys.modules


def test_a_local_package_named_by_its_import_path_counts_with_its_helpers(monkeypatch):
    tree(
        {
            "lib/labcode/__init__.py": "",
            "lib/labcode/m.py": "from .h import A\n" + FIRST_COLUMN,
            "lib/labcode/h.py": "A = 1",
        }
    )
    monkeypatch.syspath_prepend("lib")
    before = find_method("labcode.m.D").version
    write("lib/labcode/h.py", "A = 2")
    assert find_method("labcode.m.D").version != before
    write("lib/labcode/h.py", "A = 1")
    assert find_method("labcode.m.D").version == before


def test_a_large_offset_costs_neither_rows_nor_scores_their_digits():
    generator = np.random.default_rng(0)
    values, labels = generator.normal(size=(200, 1)), np.arange(200) >= 180
    np.savez("far.npz", X=1e9 + values + 2 * labels[:, None], y=labels)
    write("d.py", FIRST_COLUMN)
    write("huge.py", FIRST_COLUMN.replace("X[:, 0]", "1e200 * X[:, 0]"))
    fits = fits_of("d.py:D", "huge.py:D", datasets="far.npz", set={"D.scaling": "none"})
    expected = average_precision_score(labels[90:], (values[:, 0] + 2 * labels)[90:])
    assert fits["auc_pr"].tolist() == pytest.approx([expected] * 2)


SPY = """
import random
import numpy as np
class D:
    def __init__(self, seed, n_features, random_state=None):
        self.given = seed, random_state, n_features
    def fit(self, X):
        self.rows, self.draws = X, (random.random(), np.random.rand())
    def decision_function(self, X):
        return X[:, 0]
"""


@pytest.mark.parametrize(
    ("addition", "dtype"),
    [
        ("", np.float64),
        ("import torch", np.float32),
        ("import torch; D.input_dtype = 'float64'", np.float64),
        ("D.input_dtype = 'float32'", np.float32),
    ],
)
def test_a_detector_gets_scaled_rows_of_its_type_and_the_seed(addition, dtype):
    fits_of(write("d.py", SPY + addition) + ":D", seeds=7)
    spy = sweeps.refit("results", "benchmark").model
    assert spy.rows.dtype == dtype
    np.testing.assert_allclose(spy.rows.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(spy.rows.std(axis=0), 1, rtol=1e-2)
    assert spy.given == (7, 7, 30)
    assert spy.draws == (random.Random(7).random(), np.random.RandomState(7).rand())


EDITING = """
class D:
    def __init__(self, n_features, layers=[8, 4], seen={"fits": []}):
        layers.insert(0, n_features)
        seen["fits"].append(1)
        self.mark = 100 * sum(layers) + len(seen["fits"])
    def fit(self, X): X[:] = 0
    def decision_function(self, X):
        scores = self.mark + X[:, 0]
        X[:] = 0
        return scores
"""


@pytest.mark.parametrize("given", [{}, {"layers": [8, 4], "seen": {"fits": []}}])
def test_nothing_that_a_detector_does_to_its_arguments_or_rows_reaches_another_fit_or_its_record(given):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    np.savez("t.npz", X=rows, y=np.arange(40) >= 36)
    write("d.py", EDITING)
    entry = {"params": given | {"scaling": "none"}}
    study = {"datasets": "t.npz", "protocol": "released", "seeds": [0, 1, 2], "methods": {"d.py:D": entry}}
    fits = train_inline(write("s.yaml", json.dumps(study)))
    assert len(fits) == 3
    for key, params in zip(fits["key"], fits["params"], strict=True):
        stored = sweeps.load_scores("results", key).query("role == 'test'")
        np.testing.assert_allclose(stored["score"], 1_401 + rows[stored["row"], 0], rtol=1e-6)
        assert {name: json.loads(params)[name] for name in given} == given


SIGNS = """
from pyod.models.iforest import IForest
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

def piped(): return make_pipeline(StandardScaler(), IsolationForest(n_estimators=20))
def piped_pyod(): return make_pipeline(StandardScaler(), IForest(n_estimators=20))

class Subclass(Pipeline):
    def __init__(self): super().__init__(piped().steps)

class Turned(IsolationForest):
    def decision_function(self, X): return -super().decision_function(X)

class Wrapper:
    def fit(self, X): self.inner = piped().fit(X)
    def decision_function(self, X): return self.inner.decision_function(X)

class Tagged(OutlierMixin, BaseEstimator, Wrapper): pass
"""


@pytest.mark.parametrize("name", ["piped", "piped_pyod", "Subclass", "Turned", "Tagged"])
def test_the_sign_follows_scikit_learns_tags(name):
    rows = np.vstack([np.random.default_rng(0).normal(size=(60, 3)), [[9, 9, 9]]])
    assert scores_of(f"{write('s.py', SIGNS)}:{name}", rows).argmax() == 60


def test_a_study_can_state_the_sign_and_test_labels_never_do():
    write("s.py", SIGNS)
    study = "datasets: wbc\nseeds: 0\nmethods:\n  s.py:Wrapper:\n"
    study += "  said: {method: 's.py:Wrapper', higher_is: normal}"
    low, high = sorted(train_inline(write("s.yaml", study))["auc_roc"])
    assert low < 0.1
    assert high == pytest.approx(1 - low)


def test_typed_values_mean_what_they_say():
    write(
        "d.py", FIRST_COLUMN + "    def __init__(self, flag=True, maybe=None, word='yes', n=5, **more): pass"
    )
    check = find_method("d.py:D").check
    assert [check("flag", text) for text in ("no", "off", "No", "yes", "on")] == [
        False,
        False,
        False,
        True,
        True,
    ]
    assert [check("maybe", "off"), check("maybe", "None"), check("other", "no")] == [False, None, False]
    assert (check("word", "no"), repr(check("n", 1e3))) == ("no", "1000")
    with pytest.raises(InputError, match="true or false"):
        check("flag", "nope")


def test_one_and_one_point_zero_are_two_settings_of_a_library_class():
    forest = "sklearn.ensemble.IsolationForest"
    fits = fits_of(forest, set={"IsolationForest.max_features": [1, 1.0], "IsolationForest.n_estimators": 10})
    assert fits["auc_pr"].nunique() == 2


def test_a_method_that_exits_is_a_failed_fit_with_its_traceback(mcm, refused):
    write("d.py", FIRST_COLUMN.replace("pass", "raise SystemExit"))
    assert mcm("run benchmark -d wine --seeds 0 -m d.py:D -m knn --executor inline --no-report").status == 1
    fits = sweeps.load("results").set_index("method")
    assert fits["status"].to_dict() == {"d.py:D": "failed", "knn": "ok"}
    assert re.search(r'd.py", line 2, in fit', fits.loc["d.py:D", "traceback"])
    assert "Cannot load" in refused("run benchmark -m", write("e.py", "raise SystemExit") + ":D")


def test_rows_that_selection_compares_are_scored_on_one_scale():
    far = FIRST_COLUMN.replace("X[:, 0]", "(X**2).sum(axis=1)")
    write("plain.py", far)
    write(
        "centred.py", far.replace("return (X**2).sum(axis=1)", "s = (X**2).sum(axis=1); return s - s.mean()")
    )
    fits = fits_of("plain.py:D", "centred.py:D", protocol="fair")
    plain, centred = fits[["validation_auc_pr", "probe_auc"]].to_numpy()
    np.testing.assert_allclose(centred, plain, equal_nan=False)
    assert (plain < 1).all()  # A perfect ranking could survive a shift.


CLOCKED = """
import time
class D:
    def fit(self, X):
        time.warm_up()
        time.pass_seconds(0.5)
    def decision_function(self, X):
        time.pass_seconds(0.125)
        return X[:, 0]
"""


@pytest.fixture
def own_clock(monkeypatch):
    """A clock that moves only when the detector says so."""
    passed = []
    monkeypatch.setattr(time, "pass_seconds", passed.append, raising=False)
    monkeypatch.setattr(time, "warm_up", cache(lambda: passed.append(2)), raising=False)  # As a library may
    clock = SimpleNamespace(perf_counter=lambda: sum(passed))
    for module in ("methods.base", "methods.single", "execution.worker"):
        monkeypatch.setattr(f"sweeps.{module}.time", clock)


@pytest.mark.usefixtures("own_clock")
@pytest.mark.slow
def test_a_first_calls_cost_is_not_charged_and_a_dry_run_goes_by_stored_times(mcm):
    write("d.py", CLOCKED)
    line = "run benchmark -d wine -m d.py:D --executor inline --no-report --seeds"
    assert re.search(r"d.py:D +1 +unknown", mcm(f"{line} 0 --dry-run").out)
    mcm(f"{line} 0")
    assert sweeps.load("results")[["fit_seconds", "score_seconds"]].to_numpy().tolist() == [[0.5, 0.125]]
    estimate = re.search(r"d.py:D +8 +([\d.]+) s", mcm(f"{line} 0,1,2,3,4,5,6,7,8 --dry-run --workers 1").out)
    assert float(estimate[1]) == pytest.approx(8 * 0.625, rel=0.25)


@pytest.mark.usefixtures("own_clock")
def test_latency_is_of_a_whole_fit_and_of_one_call_to_score():
    write("d.py", CLOCKED + "# Not loaded before")
    fits = train_inline(write("s.yaml", "datasets: wine\nseeds: 0\nmeasure: latency\nmethods: ['d.py:D']"))
    (times,) = Store("results").artifacts(fits["key"].tolist()).values()
    assert (np.median(times["train_ms"]), np.median(times["test_ms"])) == (500, 125)


def test_a_clamped_value_is_noted():
    fits = fits_of("knn", datasets="wine", set={"knn.n_neighbors": 100})
    assert fits["note"].item() == "used n_neighbors=58 in place of 100"


def chosen_test_rows(method):
    fits = sweeps.load("results").query("method == @method")
    best = fits.loc[fits["probe_auc"].idxmax()]
    return best, sweeps.load_scores("results", best["key"]).query("role == 'test'")


@pytest.mark.slow
def test_refit_gives_back_the_winner_with_its_stored_scores(mcm, refused, monkeypatch):
    table = orders(90).assign(bad=[0] * 80 + [1] * 10)
    table.loc[80:, "price"] += 900
    table.to_csv("mine.csv", index=False)
    write(
        "d.py",
        FIRST_COLUMN.replace("X[:, 0]", "X[:, self.at]") + "    def __init__(self, at=0): self.at = at",
    )
    methods = "methods: {mcm: {search: {lr: [1e-4, 0.1]}}, 'd.py:D': {search: {at: [0, 1]}}}"
    train_inline(
        write("s.yaml", f"datasets: mine.csv\nseeds: 3\nselect: label-free\n{methods}"), label="bad", set=TINY
    )
    (best, stored), (_, own) = chosen_test_rows("mcm"), chosen_test_rows("d.py:D")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")

    assert "--column: mcm, d.py:D" in refused("refit ../results s -o m.mcm")
    assert "sweeps.refit" in refused("refit ../results s -m d.py:D -o m.mcm")
    assert mcm("refit ../results s -m mcm -o m.mcm").status == 0
    assert MCM.load("m.mcm").lr == json.loads(best["params"])["lr"]
    assert mcm("score m.mcm ../mine.csv -o scores.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("scores.csv")["score"][stored["row"]], stored["score"], rtol=1e-4)
    detector = sweeps.refit("../results", "s", column="d.py:D")
    np.testing.assert_allclose(detector.decision_function(table)[own["row"]], own["score"])
    write("../d.py", FIRST_COLUMN)
    with pytest.raises(InputError, match="has changed"):
        sweeps.refit("../results", "s", column="d.py:D")
