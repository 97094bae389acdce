"""The answers of a leaderboard, and the line that a newcomer's run ends with."""

import numpy as np
import pytest
from helpers import run_inline, write

import sweeps
from sweeps.reports.build import closing_lines
from sweeps.store.store import Store

DATASETS = [f"d{at}" for at in range(14)]
MISSES = """
def misses(labels, scores):
    return (scores[labels == 0] > scores[labels == 1].min()).sum()
misses.lower_is_better = True
"""
LEADERBOARD = {"report": "leaderboard: true", "protocol": "fair", "select": "label-free"}


def column(name, values, seconds=1.0, datasets=DATASETS, fields=None):
    """One setting, with a value for each dataset or for all. They wobble, so that tests have a spread."""
    wobble = np.random.default_rng(len(name)).normal(0, 0.002, len(datasets))
    places = [(dataset, name) if fields is None else (dataset, name, fields) for dataset in datasets]
    return {
        place: [[{"auc_pr": value, "fit_seconds": seconds, "score_seconds": 0.0}]]
        for place, value in zip(places, (values + wobble).tolist(), strict=True)
    }


def lines():
    contents = Store("results").read()
    return closing_lines(Store("results"), contents, contents.runs[-1])


@pytest.mark.figures
def test_the_page_opens_with_the_best_choices_and_their_cost(store):
    table = (
        column("slow", 0.9, 100)
        | column("quick", 0.7, 2)
        | column("wasteful", 0.5, 50)
        | column("free", 0.3, 0.5)
    )
    table |= column("peeking", 0.95, fields=store.Fields(tuned_by="published"))
    store.run("s", table, **LEADERBOARD)
    store.report()
    leaders = store.table("s-leaders")
    assert leaders["Time"].to_dict() == {"slow": 100, "quick": 2, "wasteful": 50, "free": 0.5}
    assert leaders["Best trade-off"].dropna().index.tolist() == ["slow", "quick", "free"]
    assert leaders["Elo"].to_dict() == store.table("s-ranking")["Elo"].drop("peeking").to_dict()
    best, how_to_run, for_the_time = store.answers("Which detector")
    assert best.startswith(
        f"Without labels, with clean training rows: slow, Elo {leaders.loc['slow', 'Elo']:.0f} ("
    )
    assert "mcm run s -d TABLE -m slow" in how_to_run
    assert "free (0.5 s), quick (2.0 s), slow (1.7 min)" in for_the_time
    (axes,) = [axes for figure in store.figures for axes in figure.axes if "Seconds" in axes.get_xlabel()]
    assert axes.get_lines()[-1].get_xdata().tolist() == [0.5, 2, 100]
    assert {label.get_text() for label in axes.texts} == set(leaders.index)


def test_a_method_on_a_subset_meets_the_others_only_there(store):
    easy_first = np.repeat([0.9, 0.2], 7)
    table = column("x", easy_first) | column("yy", easy_first - 0.1) | column("zzz", easy_first - 0.15)
    store.run("s", table | column("deep", 0.85, datasets=DATASETS[:7]), **LEADERBOARD)
    store.report()
    assert store.table("s-leaders")["AUC-PR"].to_dict() == pytest.approx(
        {"x": 0.55, "yy": 0.45, "zzz": 0.4}, abs=0.01
    )
    assert "for an average or a rank: deep (7 of 14)." in store.text("tables/s-leaders.md")
    common = store.table("s-in-common")
    assert common.index.tolist() == ["x", "deep", "yy", "zzz"]
    assert common["Datasets in the study"].tolist() == [14, 7, 14, 14]


def test_of_columns_developed_on_the_same_datasets_the_best_elsewhere_is_named(store):
    table = column("early", 0.2) | column("late", 0.6) | column("rival", 0.9)
    seen = DATASETS[:8]
    block = {"report": f"{{leaderboard: true, developed_on: {{early: {seen}, late: {seen}}}}}"}
    store.run("s", table, **LEADERBOARD | block)
    store.report()
    (unseen,) = [answer for answer in store.answers("Which detector") if "were developed" in answer]
    assert "late, the best of them, ranks 2 of 3" in unseen


def test_by_size_on_unseen_datasets_and_with_dirty_rows(store):
    table = column("ours", np.repeat([0.9, 0.1], [8, 6])) | column("rival", 0.5)
    block = {"report": f"{{leaderboard: true, developed_on: {{ours: {DATASETS[:8]}}}}}"}
    store.run("s", table, sizes=dict.fromkeys(DATASETS[8:], 50_000), **LEADERBOARD | block)
    dirty = store.Fields(train_contamination=0.05)
    store.run("t", column("ours", 0.1, fields=dirty) | column("rival", 0.4, fields=dirty), **LEADERBOARD)
    store.report()
    bands = store.table("s-by-size")
    assert bands[["under 2,000 rows (8)", "20,000 rows or more (6)"]].idxmax().tolist() == ["ours", "rival"]
    assert store.table("s-unseen").index.tolist() == ["rival", "ours"]
    assert store.table("s-datasets")["Used to develop ours"].tolist() == ["yes"] * 8 + ["no"] * 6
    best, _, _, unseen, sizes, with_dirt = store.answers("Which detector")
    assert best.startswith("Without labels, with clean training rows: ours")
    assert unseen.startswith("ours was developed on 8 of the datasets.")
    assert "On the 6 that no method was developed on, ours ranks 2 of 2" in unseen
    assert "20,000 rows or more: rival" in sizes
    assert with_dirt.startswith("With 5% anomalies among the training rows: rival")


def test_transfer_is_a_column_and_is_set_against_the_default_and_the_label_free_choice(store):
    def settings(at):  # The probe likes the second. The third is best, except on the first dataset.
        values = [0.5, 0.4 + at / 1_000, 0.7 + at / 1_000 if at else 0.1]
        return [
            [{"auc_pr": value, "probe_auc": probe}] for value, probe in zip(values, (0, 1, 0), strict=True)
        ]

    table = {(dataset, "probed"): settings(at) for at, dataset in enumerate(DATASETS)}
    table |= {
        (dataset, "moved", store.Fields(rule="transfer")): table[dataset, "probed"] for dataset in DATASETS
    }
    store.run("s", table, **LEADERBOARD)
    store.report()
    transferred = np.mean([0.1, *(0.7 + np.arange(1, 14) / 1_000)])
    assert store.table("s-auc-pr").loc["d0", "moved"] == 0.1  # It has not seen this dataset's labels.
    assert store.table("s-ranking").loc["moved", ["AUC-PR", "Tuning"]].tolist() == pytest.approx(
        [transferred, 0]
    )
    assert store.table("s-ranking").loc["probed", "Tuning"] == 28
    row = store.table("s-transfer").loc["probed"]
    assert row[["Default", "Label-free", "Transfer"]].tolist() == pytest.approx([0.5, 0.4065, transferred])
    assert row[["Wins", "Losses", "Best setting"]].tolist() == [13, 1, "k=2"]
    assert (
        f"Its lead over the default is {transferred - 0.5:+.3f} (typ" in store.answers("Which detector")[-1]
    )


def test_a_newcomer_is_told_where_it_stands(store):
    table = column("best", 0.9) | column("twin", 0.5 + np.resize([0.1, -0.1], 14)) | column("weakest", 0.1)
    store.run("s", table | column("deep", 0.2, datasets=DATASETS[:7]), **LEADERBOARD)
    assert lines() == []
    store.run("s", column("m.py:M", 0.51), **LEADERBOARD)
    store.report()
    elo, low, high = store.table("s-leaders").loc["m.py:M", ["Elo", "Low", "High"]]
    assert lines() == [
        f"s: m.py:M ranks 2 of 4 on 14 datasets, Elo {elo:.0f} ({low:.0f} to {high:.0f}); beats weakest, "
        "deep; loses to best (significantly, in AUC-PR on the datasets in common)."
    ]
    assert store.answers()[0] == lines()[0]
    store.run("s", {(dataset, "broken.py:B"): [["failed"]] for dataset in DATASETS}, **LEADERBOARD)
    assert "broken.py:B has no rank" in lines()[-1]


@pytest.mark.slow
@pytest.mark.figures
def test_an_ensemble_and_a_users_metric_are_like_any_other(store, mcm):
    write("m.py", MISSES)
    study = """
datasets: [wine, wbc]
seeds: [0]
metrics: [m.py:misses, auc_pr]
methods: {knn: , ecod: , both: {ensemble: [knn, ecod]}}
report: {tables: {m.py:misses: {number: 1}}}
"""
    fits = run_inline(write("s.yaml", study))
    (own,) = [name for name in fits if name.startswith("m.py:misses")]
    misses = fits.pivot(index="dataset", columns="method", values=own).rename(columns={"ensemble": "both"})
    assert store.table("table-01").loc[misses.index, misses.columns].eq(misses).all(axis=None)
    ranking = store.table("s-ranking")
    assert ranking["Average rank"].to_dict() == misses.rank(axis=1).mean().to_dict()
    trained = fits.loc[fits["method"] != "ensemble", ["fit_seconds", "choice_seconds"]]
    assert ranking.loc["both", "Fitting"] == pytest.approx(trained.sum(axis=None))
    for phrase in ("Lower misses is better.", "both blends the scores of knn, ecod, weighted without"):
        assert phrase in store.text("tables/table-01.tex")
    assert mcm("compare results --column knn --column both --metric misses").status == 0
    assert sorted(sweeps.results("results")["m.py:misses"]) == sorted(misses.to_numpy().ravel())
