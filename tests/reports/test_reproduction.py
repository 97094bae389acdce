"""Claims and published cells."""

import pytest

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


@pytest.mark.parametrize(
    ("n_datasets", "mcm", "verdict", "as_run", "record"),
    [
        (6, 0.75, "holds", "holds: 0.7500 against 0.6000 (lof)", [6, 0, 0]),
        (6, 0.6, "tie", "tie: 0.6000 against 0.6000 (lof)", [0, 6, 0]),
        (6, 0.55, "fails", "fails: 0.5500 against 0.6000 (lof)", [0, 0, 6]),
        (5, 0.75, "too few datasets", "too few datasets, ahead: 0.7500 against 0.6000 (lof)", [5, 0, 0]),
    ],
)
def test_a_verdict_comes_with_its_coverage(store, n_datasets, mcm, verdict, as_run, record):
    store.run("benchmark", benchmark(store.PAPER[:n_datasets], mcm))
    store.report()
    claim = store.table("claims").loc["MCM has the best average"]
    assert claim[["Verdict", "As run", "Datasets", "Rivals", "Control"]].tolist() == [
        verdict,
        as_run,
        n_datasets,
        2,
        0.9,
    ]
    assert claim["Coverage"] == f"{n_datasets} of 20 datasets, 2 of 9 rivals"
    assert claim[["Wins", "Ties", "Losses"]].tolist() == record
    assert claim["MCM at one fixed setting"].endswith(": 0.1000 against 0.6000 (lof)")
    if verdict == "holds":  # Six wins of six
        assert "Against lof, that is significant (p = 0.031)." in store.text("index.html")
    assert "Untuned, mcm has k=0." in store.text("tables/claims.md")
    assert (
        f"<strong>{verdict.capitalize()}:</strong> MCM has the best average ({n_datasets} of 20"
        in store.text("index.html")
    )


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
    assert store.table("claims")["Published mean"].tolist() == pytest.approx(
        [(0.9335 + 0.7389) / 2, 0.9335], abs=1e-4
    )
    assert store.table("claims").loc["Each ablated part helps", "Control"] == 0.9  # From the benchmark
    assert "norm" not in store.table("table-01")
    largest = store.table("largest-gaps")["Difference"]
    assert largest.iloc[0] == pytest.approx(0.6 - 0.1253)
    assert largest.abs().is_monotonic_decreasing
    assert largest.min() < 0
    assert "Largest gaps: lof on wine (benchmark), AUC-PR +0.475" in store.text("index.html")


def test_a_claim_about_contamination_compares_the_change(store):
    losses = {"mcm": (0.5, 0.45), "icl": (0.9, 0.7), "goad": (0.6, 0.5)}
    table = {
        (name, column, store.Fields(train_contamination=ratio)): [[value]]
        for name in ("cardiotocography", "breastw", "cardio", "wbc")
        for column, values in losses.items()
        for ratio, value in zip((0, 0.05), values, strict=True)
    }
    store.run("contamination", table)
    store.report()
    assert store.table("claims")["As run"].item() == "holds: -0.0500 against -0.1000 (goad)"


def test_a_fit_that_did_not_learn_is_no_plain_reproduction(store):
    fits = {"wbc": {"auc_pr": 0.889, **BLEW_UP}, "wine": {"auc_pr": 0.93, **LEARNED}}
    store.run("benchmark", {(name, "mcm"): [[fit]] for name, fit in fits.items()})
    store.report()
    cells = store.table("benchmark-reproduction", "Metric", "Dataset").loc["AUC-PR"]
    assert cells[["Within spread", "Learned"]].to_numpy().tolist() == [["yes", "no"], ["yes", "yes"]]
    average = store.table("benchmark").loc["Average", ["AUC-PR", "Published AUC-PR"]]
    assert average.tolist() == pytest.approx([(0.889 + 0.93) / 2, cells["Published"].mean()])
    assert store.table("table-01").loc["wbc", "mcm warning"] == "did not learn"
    assert "| wbc | 0.8890 ‡ |\n| wine | 0.9300 |" in store.text("tables/table-01.md")
    assert "In 1 of those a fit did not learn" in store.text("index.html")
    (axes,) = store.figures[-1].axes
    curves = [(line.get_linestyle(), line.get_ydata()[-1]) for line in axes.get_lines()[:2]]
    assert curves == [("--", pytest.approx(1.18 / 1.2)), ("-", pytest.approx(0.5 / 1.2))]


def test_figures_of_accuracy_name_the_fits_that_did_not_learn(store):
    fits = {"mcm": BLEW_UP, "goad": LEARNED}
    store.run("s", {(name, m): [[{"auc_pr": 0.8, **fit}]] for name in "ab" for m, fit in fits.items()})
    store.report()
    assert "It includes fits that did not learn: mcm on a, mcm on b." in store.text("index.html")


def test_a_users_own_published_cells_and_claim(store):
    block = "{published: {auc_pr: {x: {a: 0.7}, y: {a: 0.8}}}, claim: {text: X wins, column: x}}"
    store.run("s", {("a", "x"): [[0.5]], ("a", "y"): [[0.4]]}, report=block)
    store.report()
    assert store.table("s-reproduction")["Difference"].tolist() == pytest.approx([-0.2, -0.4])
    assert store.table("claims").loc["X wins", ["Verdict", "Published verdict"]].tolist() == [
        "holds",
        "fails",
    ]
