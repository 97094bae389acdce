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

from sweeps.reports.comparison.ratings import elo_ratings, win_rates
from sweeps.reports.comparison.rules import Difference, alike_groups, difference, friedman_p, holm_factors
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
    assert store.answers() == [
        "s: mcm has the best average rank among 3 columns on 6 datasets, with a mean AUC-PR of 0.725. "
        "It is no clear winner, as it is not significantly ahead of lof, ecod."
    ]
    p_values = np.array([0.04, 0.01, 0.03, 0.9])
    assert p_values * holm_factors(p_values) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_p_is_that_of_scipy_also_with_ties():
    gaps = {"ties": [1, 1, 2, -2, 3, 4, 5], "plain": [1, 2, 3, -4, 5, 6, 7], "zero": [0, 1, 2, -3, 4, 5, 6]}
    found = [difference(pd.DataFrame(gaps).assign(rival=0), name, "rival").p for name in gaps]
    assert found == pytest.approx([wilcoxon([gap for gap in own if gap]).pvalue for own in gaps.values()])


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
        Difference(*names, (0.5 if names in differing else 0.0,) * 10, mean=0.0)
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
    times = store.table("s-ranking")[["Fitting", "Tuning", "Scoring", "Training time"]]
    assert times.loc["searched"].tolist() == pytest.approx([4, 16, 0.4, 20])
    assert times.loc["tuned"].tolist() == pytest.approx([2, 30, 0.2, 32])
    (axes,) = [axes for figure in store.figures for axes in figure.axes if "fitting" in axes.get_xlabel()]
    assert axes.get_lines()[0].get_xydata().tolist() == [[10, 0.9]]  # Per dataset and seed


@pytest.mark.figures
def test_a_figure_does_not_count_cases_of_one_dataset_as_datasets(store):
    kinds = [store.Fields(anomaly_type=kind) for kind in ("local", "global", "cluster")]
    store.run("s", {("a", method, kind): [[0.5]] for method in ("lof", "ecod") for kind in kinds})
    store.report()
    titles = {axes.get_title() for figure in store.figures for axes in figure.axes}
    assert {title for title in titles if title} == {"a"}
