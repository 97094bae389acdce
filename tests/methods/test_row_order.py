"""The position of a row tells nothing about its label."""

import numpy as np
import pytest
from helpers import train_inline, write

import sweeps

BY_POSITION = """
import numpy as np
class Last:
    def fit(self, X): pass
    def decision_function(self, X): return np.arange(len(X))
class OwnDraw:
    def __init__(self, seed): self.seed = seed
    def fit(self, X): pass
    def decision_function(self, X): return np.random.default_rng(self.seed).permutation(len(X))
class Equal(Last):
    def decision_function(self, X): return np.zeros(len(X))
class LikeTheLastTrainingRows:
    def fit(self, X): self.last = X[-100:].mean(axis=0)
    def decision_function(self, X): return -np.abs(X - self.last).sum(axis=1)
def precision(labels, scores): return labels[np.argsort(scores, kind="stable")[-300:]].mean()
"""


def sorted_rows(n_normal, n_anomalies):
    labels = np.repeat([0, 1], [n_normal, n_anomalies])
    return np.random.default_rng(n_normal).normal(size=(len(labels), 3)) + 3 * labels[:, None], labels


@pytest.fixture(autouse=True)
def files():
    (train, train_labels), (test, test_labels) = sorted_rows(1_900, 100), sorted_rows(2_000, 1_000)
    np.savez("t.npz", train=train, train_labels=train_labels, test=test, test_labels=test_labels)
    np.savez("sorted.npz", X=test, y=test_labels)
    write("d.py", BY_POSITION)


@pytest.mark.parametrize("protocol", ["released", "fair", "adbench", "given"])
def test_scoring_by_position_is_chance_for_the_metrics_and_for_selection(protocol):
    dataset = "t.npz" if protocol == "given" else "sorted.npz"
    methods = ["d.py:Last", "d.py:OwnDraw"]
    searches = {f"{name}.scaling": ["none", "standard"] for name in ("Last", "OwnDraw")}
    fits = train_inline(
        "benchmark", datasets=dataset, methods=methods, protocol=protocol, seeds=0, set=searches
    )
    assert fits["auc_roc"].tolist() == pytest.approx([0.5] * 4, abs=0.07)
    if protocol != "released":
        assert fits["probe_auc"].tolist() == pytest.approx([0.5] * 4, abs=0.15)
    if protocol == "fair":
        assert (fits["validation_auc_pr"] < 0.3).all()


def test_a_metric_that_breaks_ties_by_position_gets_the_share_of_anomalies():
    study = "datasets: sorted.npz\nseeds: 0\nmetrics: ['d.py:precision']\nmethods: ['d.py:Equal']"
    (fit,) = train_inline(write("s.yaml", study)).to_dict("records")
    (precision,) = [value for column, value in fit.items() if column.startswith("d.py:precision")]
    assert precision == pytest.approx(fit["anomaly_rate"], abs=0.08)


def test_the_anomalies_among_a_files_training_rows_are_spread_through_them():
    method = "d.py:LikeTheLastTrainingRows"
    fits = train_inline("benchmark", datasets="t.npz", methods=method, protocol="given", seeds=0)
    assert fits["auc_roc"].item() < 0.5


def test_each_stored_score_is_its_own_rows():
    fits = train_inline("benchmark", datasets="sorted.npz", methods="norm", seeds=0, protocol="fair",
                        set={"norm.scaling": "none"})  # fmt: skip
    stored = sweeps.load_scores("results", fits["key"].item()).query("role != 'probe'")
    lengths = np.linalg.norm(np.load("sorted.npz")["X"], axis=1)
    np.testing.assert_allclose(stored["score"], lengths[stored["row"]])
