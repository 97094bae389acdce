"""The rules that blend a search's settings: auto, and validation."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, report_table, run_inline, train_inline, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import mcm as detectors
import sweeps
from mcm.detectors.tails import Tail
from sweeps.execution.weights import member_merits, weights_of
from sweeps.store.schema import Delivery, results_of
from sweeps.store.store import Store

KNN = "knn: {search: {n_neighbors: [1, 10], scaling: [none, standard, ranks]}}"
MINE = """
import numpy as np

class Far:
    def __init__(self, power=1):
        self.power = power

    def fit(self, X):
        if self.power == 9:
            raise ValueError("too high")
        self.size = len(X)

    def decision_function(self, X):
        return self.size * (np.abs(X) ** self.power).sum(axis=1)
"""


def study(*entries, dataset="wbc", more=""):
    return write("s.yaml", f"datasets: {dataset}\nseeds: 0\n{more}\nmethods:\n  " + "\n  ".join(entries))


def rows(count, seed, spread=1.0):
    """Columns of very different sizes, so that the scaling matters."""
    return spread * np.random.default_rng(seed).normal(size=(count, 4)) * [1, 1, 30, 0.01]


def split_file(test_seed=1, dirty=0):
    train, test = np.vstack([rows(300, 0), rows(dirty, 9, 4)]), rows(80, test_seed)
    labels = np.random.default_rng(test_seed).permutation(80) < 10 * test_seed
    test[labels] *= 3
    train_labels = np.arange(len(train)) >= 300
    np.savez("d.npz", train=train, train_labels=train_labels, test=test, test_labels=labels)
    return "d.npz"


def weights_by_setting(out, column):
    fits = sweeps.load(out).set_index("key")
    weights = sweeps.results(out).set_index("column").loc[column, "weights"]
    return {(fits.loc[key, "method"], fits.loc[key, "params"]): weight for key, weight in weights.items()}


@pytest.mark.parametrize("dirty", [0, 12])
def test_other_test_rows_and_labels_change_no_weight(dirty):
    entries = KNN, "iforest: {params: {n_estimators: 5}}", "both: {ensemble: [knn, iforest]}"
    for out, test_seed in (("one", 1), ("other", 2)):
        train_inline(study(*entries, dataset=split_file(test_seed, dirty)), protocol="given", out=out)
    assert (sweeps.results("one")["auc_pr"] != sweeps.results("other")["auc_pr"]).all()
    for column in ("knn", "both"):
        assert len(set(weights_by_setting("one", column).values())) > 2
        assert weights_by_setting("one", column) == weights_by_setting("other", column)
    assert {method for method, _ in weights_by_setting("one", "both")} == {"knn", "iforest"}


def test_only_a_search_that_needs_them_gives_up_training_rows():
    name = study(KNN, "lof:", dataset=split_file())
    run_inline(name, protocol="given")
    keys = sweeps.results("results").set_index("column")["key"]
    blend = sweeps.load_scores("results", keys["knn"])
    assert blend.query("role == 'held-out'")["row"].between(0, 299).tolist() == [True] * 60
    assert set(sweeps.load_scores("results", keys["lof"])["role"]) == {"test"}
    assert "on training rows that were held out" in Path("results/report/tables/s.md").read_text("utf-8")
    picked = train_inline(name, protocol="given", select="test")
    assert picked["split_key"].nunique() == 1
    assert picked["probe_auc"].isna().all()


def test_the_blend_is_the_weighted_sum_of_tails_and_its_time_counts_every_setting():
    fits = run_inline(study(KNN)).set_index("key")
    (blend,) = sweeps.results("results").itertuples()
    assert sum(blend.weights.values()) == pytest.approx(1)
    assert fits.loc[next(iter(blend.weights)), "probe_auc"] == fits["probe_auc"].max()
    total = 0
    for key, weight in blend.weights.items():
        scores = sweeps.load_scores("results", key)
        total += weight * Tail.fit(scores.query("role == 'held-out'")["score"].to_numpy())(scores["score"])
    stored = sweeps.load_scores("results", blend.key)
    np.testing.assert_allclose(stored["score"], total)
    test = stored.query("role == 'test'")
    assert blend.auc_pr == pytest.approx(average_precision_score(test["label"], test["score"]))
    assert blend.fit_seconds == pytest.approx(fits[["fit_seconds", "choice_seconds"]].sum().sum())

    shown = report_table("s").loc["wbc"]
    heaviest = json.loads(fits.loc[next(iter(blend.weights)), "params"])
    assert shown["AUC-PR"] == pytest.approx(blend.auc_pr)
    assert shown["Weights in the blend"].count("%") == len(blend.weights)
    assert f"scaling={heaviest['scaling']}" in shown["Weights in the blend"].partition(";")[0]
    assert report_table("s-selection").loc["knn", "Auto"] == pytest.approx(blend.auc_pr)


def test_another_rule_trains_nothing_and_known_anomalies_move_the_weights(mcm):
    train_inline(study(KNN, more="known_anomalies: 10"))
    without_labels = weights_by_setting("results", "knn")
    assert "Trained 0 fits" in mcm("run s.yaml --executor inline --no-report --select validation").out
    assert weights_by_setting("results", "knn") != without_labels
    roles = sweeps.load_scores("results", sweeps.results("results")["key"].item())["role"]
    assert (roles == "validation").sum() == 10
    said = mcm(f"run {study('knn:', dataset='wine', more='known_anomalies: 10')} --dry-run").err
    assert "wine has 5" in said


@pytest.mark.parametrize("sampler", ["random", "optuna", "halving"])
def test_any_sampler_ends_in_a_blend(sampler):
    entry = "mcm: {search: {lr: {low: 1e-4, high: 0.1, log: true}}}"
    more = f"sampler: {sampler}\nbudget: 9\nround_size: 5"
    fits = train_inline(study(entry, dataset="wine", more=more), set=TINY | {"epochs": 3}).set_index("key")
    weights = sweeps.results("results")["weights"].item()
    assert len(weights) > 1
    assert set(fits.loc[list(weights), "epochs"]) == {3}


def test_a_failed_setting_is_left_out_and_the_cell_is_marked():
    write("mine.py", MINE)
    fits = run_inline(study("mine.py:Far: {search: {power: [1, 2, 9]}}"))
    assert set(sweeps.results("results")["weights"].item()) == set(fits.query("status == 'ok'")["key"])
    assert "†" in Path("results/report/tables/s.md").read_text("utf-8")


def test_a_search_with_the_old_probes_is_reused_whole_and_trained_again_if_it_grows(mcm):
    old = train_inline(study(KNN, "lof:"), select="test", out="source").assign(probe_version=None)
    shutil.copytree("source", "results", ignore=shutil.ignore_patterns("fits", "runs"))
    contents = Store("source").read()
    for part, fits in old.groupby(old["key"].map(contents.parts)):
        Store("results").add(Delivery(results_of(fits)), part)
    out = mcm("run s.yaml --executor inline --no-report").out
    assert "Trained 0 fits" in out
    assert "stored by an earlier release" in out

    grown = study(KNN.replace("[1, 10]", "[1, 10, 3]"), "lof:")
    out = mcm(f"run {grown} --executor inline --no-report").out
    assert "Trained 9 fits" in out
    assert "earlier release" not in out
    train_inline(grown, out="fresh")
    assert weights_by_setting("results", "knn") == weights_by_setting("fresh", "knn")


def test_a_run_that_ends_before_its_blend_shows_no_single_setting_as_the_blend(refused):
    train_inline(study(KNN))
    store = Store("results")
    (run,) = store.read().runs
    run.studies[0].cells = [replace(cell, blends={"auto": []}) for cell in run.studies[0].cells]
    store.write_run(run)
    assert "unfinished" in refused("refit results s -o m.mcm")
    sweeps.report("results")
    assert "†" in Path("results/report/tables/s.md").read_text("utf-8")


def test_refit_writes_a_blend_of_methods_that_gives_the_stored_scores(mcm):
    np.savez("d.npz", X=(table := np.vstack([rows(600, 0), rows(30, 1, 3)])), y=np.arange(630) >= 600)
    entries = "knn:", "lof:", "ocsvm:", "iforest: {params: {max_features: 0.5}}", "mcm:", "mcm-auto:"
    name = study(*entries, "all: {ensemble: [knn, lof, ocsvm, iforest, mcm, mcm-auto]}", dataset="d.npz")
    train_inline(name, set=TINY)
    stored = sweeps.results("results").set_index("column")
    assert len(stored.loc["all", "weights"]) == 6
    assert "a blend of 6 settings" in mcm("refit results s -m all -o m.mcm").out
    test = sweeps.load_scores("results", stored.loc["all", "key"]).query("role == 'test'")
    scores = detectors.Blend.load("m.mcm").decision_function(table[test["row"]])
    np.testing.assert_allclose(scores, test["score"], rtol=1e-3)


@pytest.mark.parametrize(("protocol", "search"), [("fair", "[1, 2]"), ("released", "[2]")])
def test_a_users_detector_comes_back_with_a_threshold_that_flags_its_share(protocol, search):
    """Its scores grow with its training rows, which a fold has fewer of."""
    write("mine.py", MINE)
    np.savez("d.npz", X=(table := np.vstack([rows(2_000, 0), rows(30, 1, 3)])), y=np.arange(2_030) >= 2_000)
    train_inline(study(f"mine.py:Far: {{search: {{power: {search}}}}}", dataset="d.npz"), protocol=protocol)
    detector = pickle.loads(pickle.dumps(sweeps.refit("results", "s")))
    test = sweeps.load_scores("results", sweeps.results("results")["key"].item()).query("role == 'test'")
    np.testing.assert_allclose(detector.decision_function(table[test["row"]]), test["score"])
    assert detector.predict(rows(5_000, 2)).mean() == pytest.approx(0.1, abs=0.04)
    assert detector.set_contamination(0.3).predict(rows(5_000, 2)).mean() == pytest.approx(0.3, abs=0.07)


SCORES = st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=30).map(np.array)


@given(SCORES, SCORES)
def test_a_tail_is_finite_and_never_turns_an_order_round(normal, scores):
    mapped = Tail.fit(normal)(np.sort(scores))
    assert np.isfinite(mapped).all()
    assert (mapped >= 0).all()
    assert (np.diff(mapped) >= -1e-9).all()


@given(st.integers(0, 2**16), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_a_members_units_change_neither_its_tail_nor_any_weight(seed, factor, shift):
    generator = np.random.default_rng(seed)
    sizes = {"held-out": (0, 50), "probe": (1, 50), "validation": (2, 3)}
    members = [{role: generator.normal(at, 1, n) for role, (at, n) in sizes.items()} for _ in range(12)]
    first, rescaled = members[0], {role: factor * scores + shift for role, scores in members[0].items()}
    tails = [Tail.fit(own["held-out"])(own["probe"]) for own in (first, rescaled)]
    np.testing.assert_allclose(*tails, rtol=1e-6)
    weights = [weights_of(member_merits([own, *members[1:]], with_labels=True)) for own in (first, rescaled)]
    np.testing.assert_allclose(*weights)
    assert np.count_nonzero(weights[0]) <= 8
