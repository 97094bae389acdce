"""Published cells, controls and masks, and the sentences that open the page."""

import numpy as np
import pytest

from sweeps.store.schema import Delivery
from sweeps.store.store import Store

BLEW_UP = {"loss_epochs": [0, 3, 200], "losses": [1.2, 599, 1.18]}
LEARNED = {"loss_epochs": [0, 3, 200], "losses": [1.2, 599, 0.5]}


def benchmark(datasets, mcm=0.75):
    columns = {
        "ecod": [[0.5] * 2],
        "lof": [[0.6] * 2],
        "mcm": [[0.1] * 2, [mcm - 0.05, mcm + 0.05]],
        "norm": [[0.9] * 2],
    }
    return {(name, column): settings for column, settings in columns.items() for name in datasets}


def test_published_cells_gaps_and_the_control(store):
    store.run("benchmark", benchmark(["wine", "pima"]))
    store.run("ablation", {("wine", column): [[0.9] * 2] for column in "AE"})
    store.report()
    cells = store.table("benchmark-reproduction", "Dataset", "Column", "Metric")
    wine, pima = (cells.loc[name, "mcm", "AUC-PR"] for name in ("wine", "pima"))
    assert wine[["Table", "Published", "Difference", "Control"]].tolist() == pytest.approx(
        [1, 0.9335, -0.1835, 0.9]
    )
    assert (wine["Within spread"], pima["Within spread"]) == ("no", "yes")  # 0.75 ± 0.07 against 0.7389
    assert "displaced" in cells.loc[("pima", "lof", "AUC-PR"), "Doubtful"]
    assert set(store.table("ablation-reproduction")["Control"].round(9)) == {0.9, 0.95}  # From the benchmark
    shown = store.table("table-01")
    assert shown.loc["wine", ["norm", "mcm published"]].tolist() == [0.9, 0.9335]
    assert shown.loc["Average", "mcm published"] == pytest.approx((0.9335 + 0.7389) / 2)
    assert "Controls: norm (a row's length with no training)." in store.text("tables/table-01.md")
    largest = store.table("largest-gaps")["Difference"]
    assert largest.iloc[0] == pytest.approx(0.6 - 0.1253)
    assert largest.abs().is_monotonic_decreasing
    assert largest.min() < 0
    assert "furthest from it on wine (-0.183) and pima (+0.011)." in store.text("index.html")  # MCM's own


@pytest.mark.figures
def test_a_fit_that_did_not_learn_is_no_plain_reproduction(store):
    fits = {"wbc": {"auc_pr": 0.889, **BLEW_UP}, "wine": {"auc_pr": 0.93, **LEARNED}}
    store.run("benchmark", {(name, "mcm"): [[fit]] for name, fit in fits.items()})
    store.report()
    cells = store.table("benchmark-reproduction", "Metric", "Dataset").loc["AUC-PR"]
    assert cells[["Within spread", "Learned"]].to_numpy().tolist() == [["yes", "no"], ["yes", "yes"]]
    average = store.table("benchmark").loc["Average", ["AUC-PR", "Published AUC-PR"]]
    assert average.tolist() == pytest.approx([(0.889 + 0.93) / 2, cells["Published"].mean()])
    assert store.table("table-01").loc["wbc", "mcm warning"] == "did not learn"
    assert "| wbc | 0.8890 ‡ [0.8887] |\n| wine | 0.9300 [0.9335] |" in store.text("tables/table-01.md")
    assert "In 1 of those a fit did not learn" in store.text("index.html")
    (axes,) = store.figures[-2].axes  # The first screen's picture comes last.
    curves = [(line.get_linestyle(), line.get_ydata()[-1]) for line in axes.get_lines()[:2]]
    assert curves == [("--", pytest.approx(1.18 / 1.2)), ("-", pytest.approx(0.5 / 1.2))]


def test_figures_of_accuracy_name_the_fits_that_did_not_learn(store):
    fits = {"mcm": BLEW_UP, "goad": LEARNED}
    store.run("s", {(name, m): [[{"auc_pr": 0.8, **fit}]] for name in "ab" for m, fit in fits.items()})
    store.report()
    assert "It includes fits that did not learn: mcm on a, mcm on b." in store.text("index.html")


def test_a_gap_says_when_its_cell_was_capped(store):
    note = "trained on at most 5,000 rows (max_train_rows)"
    capped = {"auc_pr": 0.2, "params": '{"max_train_rows": 5000}', "note": note}
    whole = {"auc_pr": 0.4, "params": '{"max_train_rows": 0}'}
    block = "{published: {auc_pr: {x: {a: 0.7}, y: {a: 0.8}}}, headline: {column: x, name: X}}"
    store.run("s", {("a", "x"): [[capped]], ("a", "y"): [[whole]]}, report=block)
    store.report()
    assert "a (-0.500, trained on 5,000 rows)" in store.text("index.html")
    gaps = store.text("tables/s-reproduction.md")
    assert "0.2000 §" in gaps
    assert "0.4000 §" not in gaps
    assert gaps.count("§ marks") == 1


def test_a_users_own_published_cells(store):
    block = "{published: {auc_pr: {x: {a: 0.7}, y: {a: 0.8}}}, claim: {text: X wins, column: x}}"
    store.run("s", {("a", "x"): [[0.5]], ("a", "y"): [[0.4]]}, report=block)
    store.report()
    assert store.table("s-reproduction")["Difference"].tolist() == pytest.approx([-0.2, -0.4])
    places = store.table("verdicts").loc["X wins", ["Place here", "Place published"]]
    assert places.tolist() == ["1 of 2", "2 of 2"]


def test_the_page_opens_with_what_has_the_most_evidence(store):
    def columns(datasets, **values):
        return {
            (name, column): [[value + at % 2 * (column == "mcm") / 50]]
            for column, value in values.items()
            for at, name in enumerate(datasets)
        }

    rivals = {"iforest": 0.1, "lof": 0.2, "ocsvm": 0.3, "ecod": 0.4}
    store.run("published", columns(store.PAPER[:10], mcm=0.7, norm=0.5, **rivals))
    store.run("benchmark", columns(store.PAPER[:6], mcm=0.6, norm=0.9, autoencoder=0.8), version="2")
    store.report()
    mean, norm, autoencoder, claims, gaps = store.answers("What reproduces")
    published = store.table("published-reproduction").query("Column == 'mcm' and Metric == 'AUC-PR'")[
        "Published"
    ]
    assert f"MCM's mean AUC-PR over 10 datasets is 0.710 here and {published.mean():.3f} as published" in mean
    assert (
        "no training, reaches 0.500: MCM's lead is +0.210 (typically +0.210, 95% interval +0.200 to +0.220"
        in norm
    )
    assert "no masks, reaches 0.800, against 0.610 on 6 datasets (benchmark, seed 0)" in autoencoder
    assert "so it is significantly behind" in autoencoder
    assert claims.startswith("Of 4 claims, 2 are supported (“At the published settings")
    assert "1 is contradicted (“MCM beats its own network without masks”) and 1 is not settled" in claims
    assert "furthest from it on glass (+0.529), census (+0.478)" in gaps
    what, holds = store.answers()
    assert what.startswith("What is MCM? MCM is a neural network that finds unusual rows in a table")
    assert holds.endswith(
        "of 4 tested claims 2 are confirmed and 1 is refuted, and it does not clearly beat a simple stand-in "
        "(MCM's own network with no masks)."
    )


def test_the_first_screen_calls_a_tie_a_tie(store):
    cells = {}
    for at, dataset in enumerate(store.PAPER[:10]):
        cells[dataset, "mcm"] = [[0.7 + 0.001 * (at - 4.5)]]
        cells[dataset, "autoencoder"] = [[0.7]]
    store.run("published", cells)
    store.report()
    holds = store.answers()[1]
    assert "none is confirmed and 1 ends in a tie" in holds
    assert "refuted" not in holds


def test_the_masks_table_leaves_out_fits_without_the_check(store):
    def checked(auc_pr, flat, mean=0.5):
        return [[{"auc_pr": auc_pr, "flat_mask_auc_pr": flat, "mask_mean": mean, "mask_sd": 0.25}]]

    fits = {
        "a": checked(0.8, 0.7),
        "b": checked(0.8, 0.801),
        "c": checked(0.5, 0.6),
        "d": checked(0.9, 0.9, 0),
    }
    store.run("s", {(name, "mcm"): fit for name, fit in (fits | {"old": [[0.3]]}).items()})
    store.report()
    masks = store.table("s-masks")
    assert masks["Change"].to_dict() == pytest.approx({"a": -0.1, "b": 0.001, "c": 0.1, "d": 0})
    assert masks["The masks"].tolist() == [
        "they help",
        "they change little",
        "they hurt",
        "they hide everything",
    ]
    assert "Fits on old were stored without this check." in store.text("tables/s-masks.md")


def test_the_masks_table_names_the_seeds_that_it_leaves_out(store):
    checked = {"auc_pr": 0.8, "flat_mask_auc_pr": 0.7, "mask_mean": 0.5, "mask_sd": 0.25}
    store.run("s", {("a", "mcm"): [[0.2, checked]]}, seeds=[42, 0])
    store.report()
    assert store.table("s-masks").loc["a", ["AUC-PR", "Change"]].tolist() == pytest.approx([0.8, -0.1])
    assert "without this check are left out (seed 42)" in store.text("tables/s-masks.md")


def test_the_masks_table_has_no_note_on_a_column_without_masks(store):
    checked = {"auc_pr": 0.8, "flat_mask_auc_pr": 0.7, "mask_mean": 0.5, "mask_sd": 0.25}
    store.run("s", {("a", "mcm"): [[checked]], ("a", "rival"): [[{"auc_pr": 0.5, **BLEW_UP}]]})
    store.report()
    assert "rival on a" in store.text("tables/s-auc-pr.md")
    assert "rival" not in store.text("tables/s-masks.md")


@pytest.mark.parametrize(("darkest", "is_flat"), [(0.48, True), (0.1, False)])
@pytest.mark.figures
def test_a_caption_says_why_a_picture_of_masks_is_grey(store, darkest, is_flat):
    fit = {"auc_pr": 0.8, "flat_mask_auc_pr": 0.797}
    store.run("s", {("a", "mcm"): [[fit]]}, measure="interpretability")
    masks = np.full((3, 2, 4), 0.5)
    masks[:, 0, 0] = darkest
    arrays = {"example_masks": masks, "example_errors": np.ones((3, 2)), "example_rows": np.ones((3, 4))}
    arrays |= {f"feature_{part}": np.ones((2, 5)) for part in ("train", "normal", "anomaly")}
    arrays |= {"feature_train": np.ones(5), "feature": np.zeros(1)}
    (key,) = Store("results").read().fits["key"]
    Store("results").add(Delivery(artifacts={key: arrays}))
    store.report()
    said = "between 0.48 and 0.50, so they single out no feature. "
    said += "Setting every mask to 0.5 changes its AUC-PR by -0.003"
    assert (said in store.text("index.html")) == is_flat
    assert ("nearly flat" in store.text("index.html")) == is_flat


@pytest.mark.parametrize(("losses", "warning"), [([-1, -1], "did not learn"), ([-1, -2], None)])
def test_a_negative_loss_must_fall_too(store, losses, warning):
    store.run("s", {("a", "x"): [[{"auc_pr": 0.5, "loss_epochs": [0, 1], "losses": losses}]]})
    store.report()
    assert store.table("s").loc["a"].get("AUC-PR warning") == warning
