"""`sweeps.results` and comparing."""

import math
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import orders, train_inline, write
from scipy.stats import ttest_rel

import sweeps
from mcm.errors import InputError
from sweeps.store.store import Store


def test_results_are_the_selected_fits_of_the_current_version(store):
    store.run(
        "s", {("a", "ours"): [[0.9, 0.9]], ("b", "ours"): [[0.9, 0.9]], ("a", "rival"): [[0.3, "failed"]]}
    )
    best = {"auc_pr": 0.6, "params": '{"k": 7, "method": "mean"}'}
    store.run("s", {("a", "ours"): [[0.1, 0.2], [0.5, best]]}, version="2")
    fits = sweeps.results("results", "s.yaml")
    assert fits[["column", "dataset", "seed", "method_version", "k", "status"]].to_numpy().tolist() == [
        ["ours", "a", 0, "2", 1, "ok"],
        ["ours", "a", 1, "2", 7, "ok"],
        ["rival", "a", 0, "1", 0, "ok"],
        ["rival", "a", 1, "1", 0, "failed"],
    ]
    assert fits["auc_pr"].tolist() == pytest.approx([0.5, 0.6, 0.3, math.nan], nan_ok=True)
    assert fits.loc[1, ["method", "param_method", "f1"]].tolist() == ["ours", "mean", 0.3]
    assert set(fits["key"]) <= set(sweeps.load("results")["key"])
    with pytest.raises(InputError, match="Unknown study 't'"):
        sweeps.results("results", "t")


def test_two_versions_of_a_method(store, mcm):
    old = [0.5, 0.6, 0.7]
    new = {f"d{at}": [0.52 + at / 100, 0.61 + at / 100, 0.76 + at / 100] for at in range(6)}
    first = store.run("s", {(name, column): [old] for name in new for column in ("ours", "rival")})
    store.run("s", {(name, "ours"): [values] for name, values in new.items()}, version="2")
    store.run("s", {("d0", "third"): [old]})
    frame = sweeps.compare("results")
    assert set(frame["column"]) == {"ours"}
    assert frame["difference"].tolist() == pytest.approx([0.03 + at / 100 for at in range(6)])
    assert frame.loc[0, "spread"] == pytest.approx(math.sqrt((0.01 + 0.0147) / 2))
    assert frame.loc[0, "p_seeds"] == pytest.approx(ttest_rel(new["d0"], old).pvalue)
    assert frame.loc[0, "p_datasets"] == pytest.approx(2 / 64)
    assert sweeps.compare("results", runs=first).equals(frame)
    status, out, _ = mcm("compare results")
    assert status == 0
    assert "+0.0550" in out
    assert "ahead on 6 datasets, level on 0 and behind on 0. That is significant" in out


def test_two_stores_and_two_columns(store, mcm, refused):
    store.run("s", {("a", "x"): [[0.5]], ("a", "y"): [[0.2]], ("b", "x"): [[0.5]], ("b", "y"): [["failed"]]})
    type(store)("other").run("s", {("a", "x"): [[0.4]]}, protocol="fair")
    assert sweeps.compare("results", "other", metric="f1")["difference"].tolist() == pytest.approx([-0.05])
    assert "The protocols differ" in mcm("compare results other").out
    frame = sweeps.compare("results", columns=["x", "y"])
    assert frame["difference"].tolist() == pytest.approx([-0.3, math.nan], nan_ok=True)
    assert "Too few datasets" in mcm("compare results --column x --column y").out
    assert "No earlier run" in refused("compare results")
    assert "Unknown column 'z'" in refused("compare results --column x --column z")


def test_a_shipped_fit_has_no_scores_to_load(store):
    store.run("s", {("a", "x"): [[{"auc_pr": 0.5, "shipped": True}]]})
    with pytest.raises(InputError, match="shipped without its scores"):
        sweeps.load_scores("results", sweeps.results("results")["key"].item())


@pytest.mark.slow
@pytest.mark.parametrize("column", ["knn", "changed", "own/d.py:D"])
def test_a_cells_command_gives_its_number_and_trains_its_fits_again(store, mcm, column):
    Path("own").mkdir()
    write("own/d.py", "class D:\n def fit(self, X): pass\n def decision_function(self, X): return X[:, 0]")
    table = orders(80).assign(odd=np.arange(80) % 8 == 0)
    table.to_csv("my orders.csv", sep=";", index=False)
    study = """
datasets: [wine]
methods:
  knn: {search: {n_neighbors: [1, 2]}}
  changed: {method: knn, start: tuned, search: {n_neighbors: [1, 2]}, variant: {scaling: minmax}}
"""
    flags = {
        "seeds": [3, 4],
        "select": "test",
        "set": {"knn.n_neighbors": [3, 4]},
        "ignore": "price",
        "label": "odd",
    }
    train_inline(write("s.yaml", study), datasets="my orders.csv", methods=["all", "own/d.py:D"], **flags)
    store.report()
    name = column.removeprefix("own/")
    _, *words = shlex.split(store.command("s", "my orders", name))
    assert mcm("", *words, "--executor", "inline", "--no-report").status == 0
    again, first = (sweeps.results(out).set_index("column").loc[name] for out in ("rerun", "results"))
    assert again["key"].tolist() == first["key"].tolist()
    assert again["auc_pr"].mean() == pytest.approx(store.table("s-auc-pr").loc["my orders", name])


def test_a_comparison_names_each_run_and_its_commit(store, mcm):
    for version, name, dirty in (("1", "before", False), ("2", "wider net", True)):
        store.run("s", {("a", "x"): [[int(version) / 10]]}, version=version)
        run = Store("results").read().runs[-1]
        Store("results").write_run(replace(run, name=name, commit=version * 40, dirty=dirty))
    first, second = mcm("compare results").out.split("First (")[1].split("Second (")
    assert "“before”, commit 11111111)" in first
    assert "“wider net”, commit 22222222 (dirty))" in second


@pytest.mark.slow
def test_the_command_of_a_networks_cell_fixes_its_precision(store, mcm):
    study = "datasets: [wine]\nseeds: [0]\nmethods: {A: {method: mcm, variant: {masking: none}}, ecod: }"
    train_inline(write("s.yaml", study), set={"epochs": 2, "hidden": 8, "latent": 4})
    store.report()
    _, *words = shlex.split(store.command("s", "wine", "A"))
    assert any(word.startswith("mcm.precision=") for word in words)
    assert mcm("", *words, "--executor", "inline", "--no-report").status == 0
    assert sweeps.results("rerun")["auc_pr"].item() == pytest.approx(store.table("s-auc-pr").loc["wine", "A"])
