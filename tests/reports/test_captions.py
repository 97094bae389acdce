"""Captions say what ran, and warn of results that may mislead."""

import pytest
from helpers import TINY, run_inline, write

from sweeps.store.store import Store


def test_overrides_count_only_where_they_reached_a_fit(store):
    study = "datasets: [wine]\nseeds: [0]\nmethods: {mcm: {axes: {epochs: [1, 2]}}, knn: }"
    run_inline(write("s.yaml", study), set=TINY | {"epochs": 77, "knn.n_neighbors": 3})
    caption = store.text("tables/s-auc-pr.md").replace("\\", "")
    assert "77" not in caption.split("|")[0]
    assert "hidden=16 latent=8 n_masks=3 precision=fp32 for mcm; knn.n_neighbors=3." in caption
    assert "Precision: fp32 for mcm." in caption
    assert "Datasets: wine." in caption


def test_a_setting_suggested_twice_counts_once(store):
    store.run("s", {("a", "x"): [[0.1], [0.2], [0.3]]})
    (run,) = Store("results").read().runs
    (cell,) = run.studies[0].cells
    cell.keys, cell.tried = [cell.keys[0] * 2], 6
    Store("results").write_run(run)
    store.report()
    assert "Settings tried per column: 3." in store.text("tables/s.md")

    # A variant that starts from that search
    tuned = {"tuned_by": "tuning", "tried": 6}
    store.run("t", {("a", "x"): [[0.1]]}, version="2", cell=tuned, tuning_keys=cell.keys[0][:3])
    store.report()
    assert "Settings tried per column: 3." in store.text("tables/t.md")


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
        "Fits of x were shipped",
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
