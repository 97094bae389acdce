"""Two versions of a method or a dataset never share a column or a row."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import train_inline, write

import sweeps
from sweeps.store.store import Store

DETECTOR = "class D:\n def fit(self, X): pass\n def decision_function(self, X): return {sign}X[:, 0]\n"


def cells(store):
    """Each cell's AUC-PR, by dataset and column."""
    return sweeps.results(store.out).groupby(["dataset", "column"])["auc_pr"].mean().to_dict()


def copy_in(other):
    shutil.copytree(other, "results", dirs_exist_ok=True)


@pytest.mark.slow
def test_a_colleagues_later_run_of_older_code_gets_its_own_column_until_the_study_runs_again(store):
    def run(sign, datasets, out):
        write("d.py", DETECTOR.format(sign=sign))
        fits = train_inline(write("s.yaml", "methods: [d.py:D, ecod]"), datasets=datasets, seeds=0, out=out)
        return fits.query("method != 'ecod'").set_index("dataset")["auc_pr"]

    fixed, older = run("", ["wine", "wbc"], "results"), run("-", "wine", "theirs")
    copy_in("theirs")
    store.report()
    shown = store.table("s-auc-pr")
    theirs, mine = (name for name in shown if name.startswith("d.py:D") and name.endswith(")"))
    if np.isnan(shown.loc["wbc", mine]):
        theirs, mine = mine, theirs
    assert shown.loc[fixed.index, mine].tolist() == pytest.approx(fixed.tolist())
    assert shown.loc["wine", theirs] == pytest.approx(older["wine"])
    assert shown.loc[["wine", "wbc"], "ecod"].notna().all()
    assert "To keep only yours, run the study again" in store.text("index.html")

    run("", ["wine", "wbc"], "results")
    assert {column for _, column in cells(store)} == {"d.py:D", "ecod"}
    assert cells(store)["wine", "d.py:D"] == fixed["wine"]


@pytest.mark.parametrize("theirs_is_later", [True, False])
def test_two_versions_on_other_datasets_do_not_fill_one_column(store, theirs_is_later):
    runs = [(store, "a", "2"), (type(store)("theirs"), "b", "1")]
    for owner, dataset, version in runs if theirs_is_later else runs[::-1]:
        owner.run("s", {(dataset, "knn"): [[int(version) / 10]]}, version=version)
    copy_in("theirs")
    assert cells(store) == {("a", "knn (version 2)"): 0.2, ("b", "knn (version 1)"): 0.1}


def test_a_version_that_its_own_store_replaced_does_not_come_back(store):
    for version in "12":
        store.run("s", {("a", "x"): [[int(version) / 10]]}, version=version)
    type(store)("theirs").run("s", {("a", "x"): [[0.3]]}, version="3")
    copy_in("theirs")
    assert cells(store) == {("a", "x (version 2)"): 0.2, ("a", "x (version 3)"): 0.3}


def test_a_store_of_an_older_release_cannot_have_known_a_newer_run(store):
    store.run("s", {("a", "x"): [[0.2]]}, version="2")
    store.run("s", {("a", "x"): [[0.1]]})
    Store("results").write_run(replace(Store("results").read().runs[-1], follows=None))
    assert cells(store) == {("a", "x (version 2)"): 0.2, ("a", "x (version 1)"): 0.1}


def test_other_settings_and_an_ensemble_of_them_are_told_apart_by_their_runs(store):
    def run(owner, dataset, k):
        table = {(dataset, "x"): [[k / 10]], (dataset, "both", store.Fields(members=["x"])): [[k / 20]]}
        return owner.run("s", table, overrides={"x.k": [k]})[-6:]

    mine, theirs = run(store, "a", 2), run(type(store)("theirs"), "b", 4)
    copy_in("theirs")
    assert cells(store) == {
        ("a", f"x (run {mine})"): 0.2,
        ("a", f"both (run {mine})"): 0.1,
        ("b", f"x (run {theirs})"): 0.4,
        ("b", f"both (run {theirs})"): 0.2,
    }


@pytest.mark.slow
def test_a_changed_data_file_is_another_row_in_a_copied_store_and_replaces_its_own_row(store):
    def run(seed, out):
        rows = np.random.default_rng(seed).normal(size=(60, 2))
        np.savez("t.npz", X=rows, y=np.arange(60) < 12)
        study = write("s.yaml", "methods: [ecod]")
        return train_inline(study, datasets=Path("t.npz"), seeds=0, out=out)["auc_pr"].item()

    mine, theirs = run(0, "results"), run(1, "theirs")
    copy_in("theirs")
    assert sorted(cells(store).values()) == sorted([mine, theirs])
    assert all(dataset.startswith("t (version ") for dataset, _ in cells(store))
    edited = run(2, "results")
    assert cells(store) == {("t", "ecod"): edited}
