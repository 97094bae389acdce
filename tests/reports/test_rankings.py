"""Tests, ratings and times, against independent calculations."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, wilcoxon
from sklearn.linear_model import LogisticRegression

from sweeps.reports.differences import Difference
from sweeps.reports.statistics import alike_groups, elo_ratings, friedman_p, holm, wilcoxon_p, win_rates
from sweeps.store.schema import Delivery, Result
from sweeps.store.store import Store


def test_p_values_win_rates_and_the_winner(store):
    table = {}
    for at in range(6):  # MCM always wins. LOF beats ECOD, but for the smallest gap.
        table[f"d{at}", "ecod"] = [[0.61 if at == 0 else 0.5 - at / 100]]
        table[f"d{at}", "lof"] = [[0.6]]
        table[f"d{at}", "mcm"] = [[0.7 + at / 100]]
    store.run("s", table)
    store.report()
    pairs = store.table("s-statistics", "Column", "Against")[
        ["Wins", "Ties", "Losses", "Wilcoxon p", "Holm p"]
    ]
    # Of 64 sign patterns, one per side is as extreme as six wins, and two as losing only the smallest gap.
    assert pairs.loc["mcm", "lof"].tolist() == pytest.approx([6, 0, 0, 2 / 64, 6 / 64])
    assert pairs.loc["lof", "ecod"].tolist() == pytest.approx([5, 0, 1, 4 / 64, 6 / 64])
    chi_square = 12 / (6 * 3 * 4) * (6**2 + 13**2 + 17**2) - 3 * 6 * 4  # With 2 degrees of freedom
    assert f"p = {math.exp(-chi_square / 2):.3g}" in store.text("tables/s-statistics.md")
    assert store.table("s-win-rates").loc["lof", ["mcm", "ecod"]].tolist() == pytest.approx([0, 5 / 6])
    ranking = store.table("s-ranking")
    assert ranking["Average rank"].to_dict() == pytest.approx({"mcm": 1, "lof": 13 / 6, "ecod": 17 / 6})
    assert ranking.index.tolist() == ranking["Elo"].sort_values(ascending=False).index.tolist()
    page = store.text("index.html")
    assert (
        "mcm has the best average rank among 3 methods on 6 datasets, then lof (mean AUC-PR 0.725 and 0.600)"
        in page
    )
    low, high = store.table("s-statistics", "Column", "Against").loc[("mcm", "lof"), ["Low", "High"]]
    assert (
        f"Its lead is +0.125 (95% interval {low:+.3f} to {high:+.3f}, p &lt; 0.0001), which is significant."
        in page
    )
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@given(st.lists(st.integers(-4, 6).filter(bool), min_size=6, max_size=6))
def test_the_signed_rank_test_is_scipys_also_with_ties(gaps):
    assert wilcoxon_p(pd.DataFrame({"x": gaps, "y": 0}), "x", "y") == pytest.approx(wilcoxon(gaps).pvalue)


def test_friedmans_test_allows_for_ties():
    means = pd.DataFrame([[1, 2, 3]] * 6 + [[5, 5, 5]])  # A full tie says nothing either way.
    assert friedman_p(means) == pytest.approx(math.exp(-12 / 2))
    assert friedman_p(means.tail(1)) == 1


def test_scenarios_on_one_dataset_count_as_their_mean(store):
    values = {"x": {"local": 0.9, "global": 0.1}, "y": {"local": 0.6, "global": 0.6}}
    store.run(
        "s",
        {
            ("a", name, store.Fields(anomaly_type=kind)): [[value]]
            for name, found in values.items()
            for kind, value in found.items()
        },
    )
    store.report()
    assert store.table("s-statistics").loc["y", ["Wins", "Ties", "Losses"]].tolist() == [1, 0, 0]


def test_bars_join_only_columns_that_no_test_parts():
    differing = {("a", "c"), ("a", "d"), ("a", "e"), ("b", "e"), ("c", "e"), ("d", "e")}
    pairs = [
        Difference(*names, 10, 0.5 if names in differing else 0.0, 0.1, 0, 0)
        for names in permutations("abcde", 2)
    ]
    assert alike_groups(list("abcde"), pairs) == [(0, 1), (1, 3)]


def logistic_elo(means):
    games = []
    for first, second in permutations(means.columns, 2):
        sides = (means.columns == first) * 1.0 - (means.columns == second)
        won = (means[first] > means[second]).sum() + (means[first] == means[second]).sum() / 2 + 0.5
        games += [(sides, 1, won), (sides, 0, len(means) + 1 - won)]
    sides, outcomes, weights = zip(*games, strict=True)
    model = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10, max_iter=1_000)
    strengths = model.fit(sides, outcomes, sample_weight=weights).coef_[0]
    return 1_000 + 400 / math.log(10) * (strengths - strengths.mean())


@given(st.integers(0, 999), st.integers(1, 40), st.integers(2, 15), st.sampled_from([0, 0.3, 50]))
def test_elo_is_the_logistic_regression_on_all_games(seed, n_datasets, n_columns, lead):
    noise = np.random.default_rng(seed).normal(size=(n_datasets, n_columns))
    means = pd.DataFrame((noise + lead * np.arange(n_columns)).round(1))  # With ties, or with no upset at all
    np.testing.assert_allclose(elo_ratings(means)["elo"], logistic_elo(means), atol=0.5)
    np.testing.assert_allclose(win_rates(means) + win_rates(means).T, 1)


def test_the_elo_interval_is_the_bootstraps():
    # With two columns a resample's rating depends only on its number of wins, which is binomial.
    means = pd.DataFrame({"x": [1] * 70 + [0] * 30, "y": 0.5})
    wins = binom.ppf([0.025, 0.975], 100, 0.7)
    expected = 1_000 + 200 * np.log10((wins + 0.5) / (100.5 - wins))
    np.testing.assert_allclose(elo_ratings(means).loc["x", ["low", "high"]], expected, atol=5)


@pytest.mark.figures
def test_fitting_tuning_and_scoring_are_timed_apart(store):
    def fit(value, seconds):
        return [{"auc_pr": value, "fit_seconds": seconds, "score_seconds": seconds / 10}] * 2

    table = {("a", "searched"): [fit(0.1, 8), fit(0.9, 2)], ("b", "searched"): [fit(0.9, 1_000)]}
    table["a", "tuned", store.Fields(tuned_by="tuning", start_tried=3)] = [fit(0.5, 1)]
    store.run("s", table, tuning_keys=["t0", "t1", "t2"])
    stage = [store.fit(f"t{at}", "a", "tuned", outcome=fit(0.3, 10)[0]) for at in range(3)]
    Store("results").add(Delivery([Result(**row) for row in stage]))
    store.report()
    # Dataset b counts for neither, as one column lacks it.
    times = store.table("s-ranking")[["Fitting", "Tuning", "Scoring", "Training time", "Share of time"]]
    assert times.loc["searched"].tolist() == pytest.approx([4, 16, 0.4, 20, 20 / 52])
    assert times.loc["tuned"].tolist() == pytest.approx([2, 30, 0.2, 32, 32 / 52])
    (axes,) = [axes for axes in store.figures[-1].axes if "fitting" in axes.get_xlabel()]
    assert axes.get_lines()[0].get_xydata().tolist() == [[10, 0.9]]  # Per dataset and seed


@pytest.mark.figures
def test_a_figure_does_not_count_cases_of_one_dataset_as_datasets(store):
    kinds = [store.Fields(anomaly_type=kind) for kind in ("local", "global", "cluster")]
    store.run("s", {("a", method, kind): [[0.5]] for method in ("lof", "ecod") for kind in kinds})
    store.report()
    titles = {axes.get_title() for figure in store.figures for axes in figure.axes}
    assert {title for title in titles if title.startswith("Mean over")} == {"Mean over 3 cases"}
