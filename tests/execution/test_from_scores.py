"""What is worked out from stored scores: users' metrics and rules, and ensembles."""

import json

import numpy as np
import pytest
from helpers import report_table, run_inline, train_inline, write
from sklearn.metrics import average_precision_score

import sweeps
from sweeps.store import shipping
from sweeps.store.schema import Delivery, results_of
from sweeps.store.store import Store

MEASURES = """
import numpy as np

def worst_rank(labels, scores):
    return (scores >= scores[labels == 1].min()).sum()

worst_rank.lower_is_better = True

def smallest_scores(normal_scores, probe_scores):
    return -normal_scores.mean()

def picky(labels, scores):
    assert len(labels) == 20, "only the trial run passes"
    return 0
"""
PAIR = "datasets: [wine, wbc]\nseeds: 0\nmethods:\n  knn: {search: {n_neighbors: [1, 20]}}\n  lof:\n"
QUIET = "--executor inline --no-report"


def scored(key, out="results"):
    return sweeps.load_scores(out, key).query("role == 'test'")


def test_a_new_metric_comes_from_stored_scores_and_an_edit_gives_new_values(mcm):
    write("m.py", MEASURES)
    train_inline(write("s.yaml", PAIR))
    write("s.yaml", PAIR + "metrics: [m.py:worst_rank, auc_pr]")
    assert "Trained 0 fits" in mcm("run s.yaml --executor inline").out

    fits = sweeps.load("results")
    (column,) = [name for name in fits.columns if name.startswith("m.py:worst_rank")]
    for key, value in zip(fits["key"], fits[column], strict=True):
        test = scored(key)
        assert value == (test["score"] >= test.query("label == 1")["score"].min()).sum()
    shown = report_table("s-worst-rank").loc["wbc", "lof"]
    assert shown == fits.query("method == 'lof' and dataset == 'wbc'")[column].item()

    write("m.py", MEASURES.replace(".sum()", ".sum() + 1000"))
    assert "Trained 0 fits" in mcm("run s.yaml --executor inline").out
    assert report_table("s-worst-rank").loc["wbc", "lof"] == shown + 1000


def test_a_users_rule_steers_a_search_and_a_rerun_trains_nothing(mcm):
    write("m.py", MEASURES)
    study = """
datasets: wbc
seeds: 0
select: m.py:smallest_scores
sampler: optuna
budget: 6
round_size: 2
methods: {knn: {search: {n_neighbors: {low: 1, high: 40}}}}
"""
    fits = train_inline(write("s.yaml", study))
    fewest = min(json.loads(params)["n_neighbors"] for params in fits["params"])
    assert sweeps.refit("results", "s").params["n_neighbors"] == fewest  # Their distances are smallest.
    assert "Trained 0 fits" in mcm(f"run s.yaml {QUIET}").out


def test_a_metric_that_raises_is_named_and_costs_no_fit(mcm):
    write("m.py", MEASURES)
    status, _, err = mcm(f"run {write('s.yaml', PAIR + 'metrics: [m.py:picky]')} {QUIET}")
    assert (status, "m.py:picky raised AssertionError" in err) == (2, True)
    assert len(sweeps.load("results")) >= 1


def test_an_ensemble_is_the_mean_of_its_chosen_members_standardised_scores(mcm):
    write("s.yaml", PAIR + "  both: {ensemble: [knn, lof]}\nselect: label-free")
    assert "Trained 6 fits" in mcm("run s.yaml --executor inline").out
    fits = sweeps.load("results").query("dataset == 'wbc'")
    knn = fits.query("method == 'knn'").sort_values("probe_auc", kind="stable", ascending=False).iloc[0]
    members = [scored(key) for key in (knn["key"], fits.query("method == 'lof'")["key"].item())]
    mean = np.mean(
        [(one["score"] - one["score"].mean()) / one["score"].std(ddof=0) for one in members], axis=0
    )

    np.testing.assert_allclose(scored(fits.query("method == 'ensemble'")["key"].item())["score"], mean)
    expected = average_precision_score(members[0]["label"], mean)
    assert report_table("s-auc-pr").loc["wbc", "both"] == pytest.approx(expected)
    assert "Trained 0 fits" in mcm(f"run s.yaml {QUIET}").out
    assert "refit its members" in mcm("refit results s -d wbc -m both -o m.mcm").err


@pytest.fixture
def shipped_pair(monkeypatch, tmp_path):
    """A package whose shipped fits are those of PAIR."""
    train_inline(write("pair.yaml", PAIR), out="source")
    fits = Store("source").read().fits
    Store("package").add(Delivery(results_of(fits.assign(shipped=True))))
    monkeypatch.setattr(shipping, "FOLDER", tmp_path / "package")


def test_shipped_fits_are_reused_in_a_fresh_folder_only_where_the_study_says_so(mcm, shipped_pair):
    assert "Trained 6 fits" in mcm(f"run pair.yaml {QUIET} --out plain").out
    write("s.yaml", PAIR + "reuse_shipped: true")
    fits = run_inline("s.yaml", methods=["all", "ecod"], datasets="wbc")
    assert fits.groupby("method")["shipped"].all().to_dict() == {"ecod": False, "knn": True, "lof": True}
    assert len(sweeps.load("results")) == 4
    assert report_table("s-auc-pr").loc["wbc", ["knn", "lof", "ecod"]].notna().all()


def test_an_ensemble_trains_only_the_members_whose_scores_are_missing(mcm, shipped_pair):
    write("s.yaml", PAIR + "  both: {ensemble: [knn, lof]}\nreuse_shipped: true\nselect: label-free")
    assert "Trained 4 fits" in mcm(f"run s.yaml {QUIET}").out
    fits = sweeps.load("results")
    assert fits.loc[fits["shipped"], "method"].tolist() == ["knn", "knn"]  # The settings that lost
    assert fits.query("method == 'ensemble'")["status"].tolist() == ["ok", "ok"]
