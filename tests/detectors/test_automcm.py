"""AutoMCM's members, thresholds and model files."""

import numpy as np
import pytest
from helpers import TINY, orders
from sklearn.metrics import roc_auc_score

from mcm import MCM, AutoMCM
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import RankScaler
from mcm.detectors.search import RowSearch
from mcm.detectors.thresholds import held_out_threshold


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("n_rows", [3, 100, 5_001])
@pytest.mark.parametrize("hides", [False, True])
def test_the_search_finds_the_nearest_rows(n_rows, hides):
    rows, queries = normal(n_rows, 5), normal(40, 5, seed=1)
    hidden = (normal(40, 5, seed=2) > 1) & hides
    distances = np.linalg.norm((rows - queries[:, None]) * ~hidden[:, None], axis=2)
    found = RowSearch(rows).nearest(queries, 10, hidden if hides else None)
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :10], atol=1e-3)


@pytest.mark.slow
def test_among_equally_near_rows_the_batch_changes_no_score():
    rows = np.random.default_rng(0).integers(3, size=(4_000, 9)) / 7
    neighbours = Neighbours.fit(rows[:3_900])
    alone = [neighbours.scores(row[None])[0] for row in rows[3_850:]]
    np.testing.assert_allclose(neighbours.scores(rows[3_850:]), alone, rtol=1e-9)


def test_ranks_are_log_odds_and_go_on_beyond_the_training_range():
    scaler = RankScaler.fit(np.array([[1.0], [10], [10], [1_000]]))
    scaled = scaler.transform(np.array([[1.0], [10], [1_000], [2_000], [9_000]]))
    np.testing.assert_allclose(scaled[:3, 0] * scaler.scale, np.log([1 / 4, 1, 4]), atol=1e-6)
    assert (np.diff(scaled[:, 0]) > 0).all()
    assert scaler.inverse(scaled)[:, 0].tolist() == [1, 10, 1_000, 1_000, 1_000]


def test_every_member_finds_broken_correlations_in_skewed_columns():
    rows = np.exp(2 * (normal(700, 1) + 0.1 * normal(700, 4, seed=1)))
    scored = np.vstack([rows[500:], np.random.default_rng(0).permuted(rows[500:], axis=0)])
    model = AutoMCM(members="both", budget=0.1, clean=True, calibration="training").fit(rows[:500])
    assert roc_auc_score([0] * 200 + [1] * 200, model.decision_function(scored)) > 0.97
    assert model.members_["source"].tolist() == ["plane", "rows", "cells"] * 2 + ["network"] * 2
    assert model.members_["probe_auc"].min() > 0.7
    why = model.explain(scored)
    for total in (why.scores, why.features.sum(axis=1), why.masks.sum(axis=1)):
        np.testing.assert_allclose(total, model.decision_function(scored), rtol=1e-4)


def test_a_training_row_does_not_vouch_for_itself():
    rows = normal(800, 3)
    rows[0, 1] = 9
    model = AutoMCM(calibration="training").fit(rows[:400])
    assert model.decision_scores_.argmax() == 0
    assert np.median(model.decision_scores_) == pytest.approx(
        np.median(model.decision_function(rows[400:])), 0.1
    )


def test_a_wild_cell_does_not_sway_what_is_expected_of_it():
    table = orders(300).drop(columns=["order", "day"])
    why = AutoMCM(calibration="training").fit(table[50:]).explain(table[:50].assign(weight=999_999))
    assert set(why.features.idxmax(axis=1)) == {"weight"}
    assert (why.expected["weight"] - table["weight"][:50]).abs().median() < 2  # Its deviation is 8.


def test_the_flag_marks_about_the_asked_share_of_fresh_rows():
    shares = []
    for seed in range(4):
        rows = np.exp(normal(1_800, 12, seed=seed) + normal(1_800, 1, seed=seed + 9))
        model = AutoMCM(contamination=0.01).fit(rows[:300])
        scores = model.decision_function(rows[300:])
        shares.append([(scores > model.set_contamination(share).threshold_).mean() for share in (0.01, 0.1)])
    assert (np.mean(shares, axis=0) < [0.02, 0.13]).all()
    assert (np.mean(shares, axis=0) > [0.002, 0.06]).all()


def test_a_threshold_is_an_order_statistic_and_warns_of_too_few_rows():
    assert held_out_threshold(np.arange(299.0), 0.01) == 296
    with pytest.warns(UserWarning, match="about 2% of ordinary rows"):
        assert held_out_threshold(np.arange(49.0), 0.01) == 48


def test_a_held_out_threshold_changes_no_score_of_mcm():
    plain, held_out = (MCM(**TINY, calibration=how).fit(normal(60, 4)) for how in ("training", "held-out"))
    np.testing.assert_array_equal(plain.decision_scores_, held_out.decision_scores_)
    assert plain.threshold_ != held_out.threshold_


def test_the_budget_bounds_the_rows_that_a_long_table_leaves_in_the_model():
    model = AutoMCM(budget=0.05, calibration="training").fit(normal(200_000, 3), max_scored=100)
    assert (len(model.ensemble_.neighbours.rows), len(model.labels_)) == (800, 100)


@pytest.mark.filterwarnings("error")
def test_a_fit_that_diverged_to_finite_scores_warns():
    MCM(**TINY | {"epochs": 30}).fit(normal(60, 4))
    with pytest.warns(UserWarning, match="diverged"):
        MCM(**TINY | {"epochs": 30}, lr=5).fit(normal(60, 4))
