"""The values in each kind of table, against answers worked out by hand."""

import csv
import math
import re

import numpy as np
import pytest

from sweeps.store.schema import Delivery
from sweeps.store.store import Store

GRID = {
    ("a", "x"): [[0.2, 0.4]],
    ("a", "y"): [[0.5, 0.5]],
    ("b", "x"): [[0.8, 0.8]],
    ("b", "y"): [[0.1, 0.3]],
    ("c", "x"): [[0.4, 1.0]],  # The first seed alone would rank it second.
    ("c", "y"): [[0.5, 0.5]],
}


def test_a_cell_is_marked_where_a_cap_gave_it_fewer_rows_than_its_rivals(store):
    def fit(cap, took_effect=True):
        note = f"trained on at most {cap} rows (max_train_rows)" if cap and took_effect else None
        return [[{"auc_pr": 0.5, "params": f'{{"max_train_rows": {cap}}}', "note": note}]]

    table = {("long", "x"): fit(50), ("long", "y"): fit(0)}
    table |= {("short", "x"): fit(50, took_effect=False), ("short", "y"): fit(0)}
    table |= {("alike", "x"): fit(50), ("alike", "y"): fit(50)}
    store.run("s", table, report="tables: {auc_roc: {columns: [x]}}")
    store.report()
    assert store.table("s-auc-roc")["x cap"].dropna().to_dict() == {"long": 50}  # Also without its rivals
    shown = store.table("s-auc-pr")
    assert shown["x cap"].dropna().to_dict() == {"long": 50}
    assert "y cap" not in shown
    markdown = store.text("tables/s-auc-pr.md")
    assert "| long | **0.5000** § | **0.5000** |" in markdown
    assert "§ marks a cell that trained on fewer rows" in markdown


def test_a_table_of_some_datasets_averages_just_those(store):
    store.run("s", GRID, report="tables: {auc_pr: {datasets: [a, b]}}")
    store.report()
    shown = store.table("s-auc-pr")["x"]
    assert shown.to_dict() == pytest.approx({"a": 0.3, "b": 0.8, "Average": 0.55, "Average rank": 1.5})
    assert "c" in store.table("s-auc-roc").index


def test_cells_averages_ranks_and_places(store):
    table = {("wine", "ecod"): [[0.61, 0.61]], ("pima", "ecod"): [[0.5, 0.5]]}
    table |= {(name, "lof"): [[0.6, 0.6]] for name in ("wine", "pima")}
    # The best single fit belongs to the setting with the worse mean.
    table |= {("wine", "mcm"): [[0.1, 0.9], [0.7, 0.8]], ("pima", "mcm"): [[0.6, 0.6], [0.2, 0.2]]}
    store.run("benchmark", table)
    store.report()
    shown = store.table("table-01")
    assert shown.loc["wine", ["ecod", "lof", "mcm", "mcm sd"]].tolist() == pytest.approx(
        [0.61, 0.6, 0.75, 0.1 / math.sqrt(2)]
    )
    assert shown.loc["Average", ["ecod", "mcm", "mcm sd"]].tolist() == pytest.approx(
        [0.555, 0.675, 0.05 / math.sqrt(2)]
    )
    assert shown.loc["Average rank", ["ecod", "lof", "mcm"]].tolist() == [2.5, 2.25, 1.25]
    assert store.table("table-05").loc["wine", "mcm"] == 0.875  # Of the setting that AUC-PR chose
    markdown = store.text("tables/table-01.md")
    assert "| 0.6000 ± 0.0000 [0.1253] | **0.7500** ± 0.0707 [0.9335] |" in markdown
    assert "| Average rank | 2.50 | <ins>2.25</ins> | **1.25** |" in markdown
    for phrase in (
        "Protocol: released",
        "on test labels",
        "2 for mcm; 1 for ecod, lof",
        "seeds 0, 1",
        "wine 0.125",
    ):
        assert phrase in store.text("tables/table-01.tex")
    assert store.table("benchmark", "Dataset", "Column").loc[("wine", "mcm"), "Setting"] == "k=1"
    assert store.table("table-18").loc["pima", ["Samples", "Dims", "Anomalies"]].tolist() == [9, 2, 1]
    assert store.table("benchmark-chance").loc["pima", "Test anomaly rate"] == 0.125


def test_every_layout_holds_the_same_numbers(store):
    kinds = "averages: {facts: {Deep: {x: yes}}}, averages-across: , metrics-down: , metrics-across: "
    store.run("s", GRID, report=f"tables: {{{kinds}}}", metrics=["auc_pr", "f1", "auc_roc"])
    store.report()
    means = {"AUC-ROC": [0.8, 0.7], "AUC-PR": [0.6, 0.4], "F1": [0.3, 0.2]}
    averages, across = store.table("s-averages"), store.table("s-averages-across")
    down, paired = store.table("s-metrics-down", "Dataset", "Metric"), store.table("s-metrics-across")
    for metric, expected in means.items():
        assert averages[metric].tolist() == pytest.approx(expected)
        assert across.loc[metric, ["x", "y"]].tolist() == pytest.approx(expected)
        assert down.loc[("Average", metric), ["x", "y"]].tolist() == pytest.approx(expected)
        assert paired.loc["Average", [f"x {metric}", f"y {metric}"]].tolist() == pytest.approx(expected)
    assert averages["Deep"].tolist() == ["yes", "–"]
    assert averages["Average rank"].tolist() == pytest.approx([4 / 3, 5 / 3])
    assert down.loc[("b", "F1"), "y"] == paired.loc["b", "y F1"] == pytest.approx(0.1)


def test_another_metric_needs_only_the_report(store, mcm, refused):
    store.run("s", GRID)
    assert mcm("report results --metric f1").status == 0
    assert store.table("s-f1").loc["a", "x"] == pytest.approx(0.15)
    assert "Ranks are by F1" in store.text("tables/s-ranking.md")
    assert not store.files("tables/s-auc*")
    assert "auc_pr" in refused("report results --metric auc-pr")


def test_each_selection_rule_picks_its_own_setting(store):
    def fit(test, validation, probe):
        return {"auc_pr": test, "validation_auc_pr": validation, "probe_auc": probe}

    settings = [
        [fit(0.1, 0, 0)] * 2,
        [fit(0.3, 0, 1), fit(0.2, 0, 0)],
        [fit(0.5, 1, 0), fit(0.5, 1, 1)],
        [fit(0.9, 0, 0)] * 2,
    ]
    store.run("s", {("a", "x"): settings}, protocol="fair", select="label-free")
    store.report()
    columns = ["Settings", "Default", "Label-free", "Validation", "Test-picked", "Leak"]
    assert store.table("s-selection").loc["x", columns].tolist() == pytest.approx(
        [4, 0.1, 0.4, 0.5, 0.9, 0.5]
    )
    assert store.table("s").loc["a", ["k", "AUC-PR", "Chance"]].tolist() == ["1 / 2", 0.4, 0.125]


def test_incomplete_cells_are_marked_counted_and_kept_out_of_every_average(store):
    table = {(name, column): [[0.4, 0.4]] for column in ("ecod", "lof", "mcm") for name in "abcd"}
    table["a", "lof"] = [[0.99, "failed"]]
    table["b", "mcm"] = [["diverged", "diverged"], [0.9, "diverged"], [0.3, 0.3]]
    table["c", "mcm"] = [[0.8, 0.8], ["missing", "missing"]]
    store.run("benchmark", table)
    store.report()
    shown, markdown = store.table("table-01"), store.text("tables/table-01.md")
    assert shown.loc["a", "lof problem"] == "1 of 2 failed"
    assert shown.loc["b", "mcm"] == 0.3
    assert shown.loc["c", "mcm problem"] == "search unfinished"
    assert shown.loc["Average", ["lof", "mcm"]].tolist() == pytest.approx([0.4, 0.35])
    for phrase in (
        "| 0.9900 † 1 of 2 failed |",
        "3 diverged, 1 failed, 2 missing",
        "2 of 4 datasets",
        "incomplete: a, c",
    ):
        assert phrase in markdown
    assert "no p-value" in store.text("tables/benchmark-statistics.md")
    assert "Holm p" not in store.table("benchmark-statistics")


@pytest.mark.figures
def test_a_study_in_which_everything_failed_still_reports(store):
    for name, columns in (("benchmark", ["mcm", "lof"]), ("ablation", "ABCDE")):
        store.run(name, {("wine", column): [["failed", "failed"]] for column in columns})
    store.report()
    assert "– † failed" in store.text("tables/table-01.md")
    assert set(store.table("claims")["datasets"]) == {0}


def test_latency_of_several_methods(store):
    table = {("random-10", column): [[{"status": "ok"}] * 2] for column in ("mcm", "knn")}
    store.run("latency", table, measure="latency")
    keys = Store("results").read().fits["key"]
    times = {
        key: {"train_ms": np.array([1, 2, 90]) + at, "test_ms": np.array([at])} for at, key in enumerate(keys)
    }
    Store("results").add(Delivery(artifacts=times))
    store.report()
    assert store.table("table-16")["2"].to_dict() == {
        "Training, mcm": 2.5,
        "Training, mcm, published (V100)": 8.49,
        "Training, knn": 4.5,
        "Testing, mcm": 0.5,
        "Testing, mcm, published (V100)": 3.58,
        "Testing, knn": 2.5,
    }


def test_feature_shares_and_degeneration(store):
    store.run("interpretability", {("thyroid", "mcm"): [[0.5, 0.5]]}, measure="interpretability")
    shares = np.array([[0.1, 0.5, 0.4, 0, 0, 0], [0.1, 0.7, 0.2, 0, 0, 0]])
    keys = Store("results").read().fits["key"]
    arrays = {
        key: {"anomaly_feature_shares": shares[at], "degeneration": np.array([at])}
        for at, key in enumerate(keys)
    }
    Store("results").add(Delivery(artifacts=arrays))
    store.report()
    top = store.table("interpretability-feature-shares", "Feature").head(3)
    assert top[["Share", "Published"]].T.to_dict("list") == {
        "T3": [0.6, 0.43],
        "TT4": [0.3, 0.01],
        "TSH": [0.1, 0.16],
    }
    assert store.table("interpretability-degeneration").loc["thyroid", "Divergence"] == 0.5


@pytest.mark.figures
def test_figures_draw_the_tables_numbers_and_name_their_axes(store):
    def along(**fields):
        return store.Fields(entry="ours", method="ours", **fields)

    store.run("axis", {("a", str(k), along(axes={"k": k})): [[k / 10, k / 10 + 0.2]] for k in (4, 1, 2)})
    store.run("dirty", {("a", "x", along(train_contamination=r)): [[0.5 - r] * 2] for r in (0.05, 0)})
    store.report()
    found = [
        (axes.get_xlabel(), axes.get_lines()[0].get_xydata().round(6).tolist())
        for figure in store.figures
        for axes in figure.axes
        if axes.get_ylabel() == "AUC-PR"
    ]
    assert found == [
        ("k", [[1, 0.2], [2, 0.3], [4, 0.5]]),
        ("Anomalies in training (%)", [[0, 0.5], [5, 0.45]]),
    ]
    store.figures.clear()
    store.run("words", {("a", kind, along(axes={"kind": kind})): [[0.5]] for kind in ("p", "q")})
    store.run("empty", {("b", "x", along(train_contamination=0)): [["failed"]]})
    store.report()
    words, empty = (figure.axes[0] for figure in store.figures)
    assert (words.get_ylabel(), empty.texts[0].get_text()) == ("kind", "No complete result")
    assert "So 0% differs" in store.text("index.html")


@pytest.mark.figures
def test_a_heat_map_shows_each_setting_in_its_place(store):
    values = {(1, 5): 0.1, (1, 7): 0.2, (2, 5): 0.9, (2, 7): 0.4}
    settings = [[{"auc_pr": value, "params": f'{{"p": {p}, "q": {q}}}'}] for (p, q), value in values.items()]
    store.run("s", {("a", "x"): settings}, cell={"searched": ["p", "q"]})
    store.report()
    axes = store.figures[0].axes[0]
    assert (axes.get_title(), axes.get_ylabel(), axes.get_xlabel()) == ("a", "p", "q")
    assert axes.images[0].get_array().tolist() == [[0.1, 0.2], [0.9, 0.4]]
    assert axes.patches[0].get_center().tolist() == pytest.approx([0, 1])


@pytest.mark.figures
def test_names_stay_text(store):
    store.run("s", {(name, column): [[0.5]] for name in store.AWKWARD for column in store.AWKWARD})
    store.report()
    names = [row[0] for row in csv.reader(store.text("tables/s-auc-pr.csv").splitlines())]
    assert names[1:4] == [store.AWKWARD[0], "'=1+1", store.AWKWARD[2]]
    assert r"| &lt;b&gt;a\_b&amp;c%&lt;/b&gt; |" in store.text("tables/s-auc-pr.md")
    assert r"| \[x\]\|\$y^{2}\$\\z |" in store.text("tables/s-auc-pr.md")
    assert not re.search("<b>|<script>alert", store.text("index.html"))
