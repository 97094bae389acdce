"""Captions say what ran, and warn of results that may mislead."""

import pytest
from helpers import TINY, run_inline, write

from sweeps.reports.wording import some


def test_names_with_commas_stay_apart_in_a_list():
    assert some(["wine", "wbc"]) == "wine, wbc"
    assert some(["wine, local", "wine, global"]) == "wine, local; wine, global"


@pytest.mark.slow
def test_overrides_count_only_where_they_reached_a_fit(store):
    study = "datasets: [wine]\nseeds: [0]\nmethods: {mcm: {axes: {epochs: [1, 2]}}, knn: }"
    run_inline(write("s.yaml", study), set=TINY | {"epochs": 77, "knn.n_neighbors": 3})
    caption = store.text("tables/s-auc-pr.md").replace("\\", "")
    assert "77" not in caption.split("|")[0]
    assert "hidden=16 latent=8 n_masks=3 precision=fp32 for mcm; knn.n_neighbors=3." in caption
    assert "Precision: fp32 for mcm." in caption
    assert "Datasets: wine." in caption


@pytest.mark.slow
def test_a_variant_does_not_claim_the_search_that_gave_its_start(store):
    study = """
datasets: [wine]
seeds: [0]
methods:
  whole: {method: knn, search: {n_neighbors: [1, 2, 3]}}
  changed: {method: knn, start: tuned, search: {n_neighbors: [1, 2, 3]}, variant: {scaling: minmax}}
"""
    run_inline(write("s.yaml", study))
    caption = store.text("tables/s-auc-pr.md")
    assert "The start for changed is the setting that tuning chose for each dataset among 3" in caption
    assert "Settings tried per column: 3 for whole; 1 for changed." in caption


def test_each_columns_own_rule_sampler_and_protocol_are_named(store):
    table = store.field("ab", ["x"])
    for dataset, protocol in (("a", None), ("b", "given")):
        table[dataset, "y", store.Fields(rule="transfer", protocol=protocol)] = table[dataset, "x"]
        table[dataset, "x", store.Fields(sampler="halving", protocol=protocol)] = table.pop((dataset, "x"))
    store.run("s", table, protocol="fair", select="label-free")
    store.report()
    for phrase in (
        "Protocol: fair on 1 dataset; given (each file's own split) on 1 dataset.",
        "transfer for y (settings were chosen on the test labels of the other datasets)",
        "label-free for x (settings were chosen without labels, but with sight of the unlabelled test rows)",
        "the weaker ones for fewer epochs for x.",
    ):
        assert phrase in store.text("tables/s-auc-pr.md")


def test_many_seeds_are_counted_and_not_listed(store):
    store.run("s", {("a", "x"): [[0.5] * 300]})
    store.report()
    assert "standard deviation over 300 seeds." in store.text("tables/s.md")
    assert "298, 299" not in store.text("index.html")


def test_values_that_differ_only_in_type_are_told_apart(store):
    def setting(text, value):
        return [{"auc_pr": value, "params": f'{{"k": {text}}}'}]

    table = {
        ("a", "x"): [setting("1", 0.9), setting("1.0", 0.1)],
        ("b", "x"): [setting("1", 0.1), setting("1.0", 0.9)],
    }
    store.run("s", table, overrides={"k": [1, 1.0]})
    store.report()
    for phrase in ("| a | 1 |", "| b | 1.0 |", "Overrides: k=1,1.0."):
        assert phrase in store.text("tables/s.md")
    assert [line.split(",")[1] for line in store.text("tables/s.csv").splitlines()[1:3]] == ["1", "1.0"]


def test_a_choice_that_saw_the_test_rows_says_so(store):
    store.run("s", store.field("a", "x"), protocol="given", select="label-free")
    store.report()
    assert "without labels, but with sight of the unlabelled test rows" in store.text("tables/s.md")


def test_caps_shipped_fits_and_the_protocols_limits_are_named(store):
    capped = {"auc_pr": 0.5, "note": "trained on at most 9 rows", "shipped": True, "device_name": "Far CPU"}
    store.run("s", {("a", "x"): [[capped]], ("a", "y"): [[0.4]]}, protocol="adbench")
    store.report()
    for phrase in (
        "On a, x trained on at most 9 rows",
        "Shipped with mcm-sweeps: 1 of 2 fits, of x.",
        "not comparable with ADBench",
    ):
        assert phrase in store.text("tables/s-auc-pr.md")
    shipped_row = store.text("index.html").split(">shipped</th>")[1].split("</tr>")[0]
    assert ">x<" in shipped_row
    assert "Far CPU" in shipped_row


@pytest.mark.parametrize(("second_roc", "warned"), [(0.2, True), (0.55, False)])
def test_a_method_below_chance_everywhere_is_pointed_out(store, second_roc, warned):
    fits = {"a": {"auc_pr": 0.1, "auc_roc": 0.03}, "b": {"auc_pr": 0.1, "auc_roc": second_roc}}
    store.run("s", {(name, "x"): [[fit]] for name, fit in fits.items()})
    store.report()
    for name in ("index.html", "tables/s.md"):
        assert ("x is below chance on every dataset" in store.text(name)) == warned
    assert store.table("s").loc["a", "AUC-ROC"] == 0.03  # Never flipped


def test_what_holds_for_some_fits_is_said_of_those_only(store):
    def fit(**fields):
        return {"auc_pr": 0.5, "params": '{"precision": "fp32"}'} | fields

    odd = fit(shipped=True, note="stopped early", params='{"precision": "bf16"}')
    table = {(name, column): [[fit()] * 3] for name in "abc" for column in ("knn", "lof")}
    store.run("s", table | {("a", column): [[odd, odd, fit()]] for column in ("knn", "lof")})
    store.report()
    for phrase in (
        "Shipped with mcm-sweeps: 4 of 18 fits",
        "On a, knn (2 of 3 fits), lof (2 of 3 fits) stopped early.",
        "bf16 for knn (2 of 9 fits), lof (2 of 9 fits)",
    ):
        assert phrase in store.text("tables/s-auc-pr.md")
