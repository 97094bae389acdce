"""AutoMCM with anomalies among its training rows, with copied rows, and with categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from mcm import MCM, AutoMCM, InputError
from mcm.detectors.copies import find_originals, is_original


def with_clump(n_normals, n_anomalies, seed):
    """Correlated normal rows, and a tight clump of anomalies beside them. Returns rows and labels."""
    generator = np.random.default_rng(seed)
    normals = generator.normal(size=(n_normals, 1)) + 0.3 * generator.normal(size=(n_normals, 6))
    anomalies = [3, -3, 3, -3, 3, -3] + 0.05 * generator.normal(size=(n_anomalies, 6))
    return np.vstack([normals, anomalies]), np.repeat([0, 1], [n_normals, n_anomalies])


def fitted(rows, **params):
    return AutoMCM(calibration="training", random_state=0, **params).fit(rows)


def test_anomalies_vouch_for_each_other_only_if_the_rows_are_called_clean():
    train, (test, labels) = with_clump(760, 40, seed=0)[0], with_clump(380, 20, seed=1)
    with pytest.warns(UserWarning, match="look dirty: about 5% .* clean=False"):
        trusting = fitted(train, clean=True)
    assert average_precision_score(labels, trusting.decision_function(test)) < 0.2
    for wary in (fitted(train), fitted(train, clean=False)):
        assert average_precision_score(labels, wary.decision_function(test)) > 0.95


def test_mcm_fit_finds_what_is_like_the_anomalies_hidden_among_its_rows(mcm):
    (train, _), (test, labels) = with_clump(582, 18, seed=0), with_clump(190, 10, seed=1)
    pd.DataFrame(train).add_prefix("c").to_csv("past.csv", index=False)
    pd.DataFrame(test).add_prefix("c").to_csv("new.csv", index=False)
    assert mcm("fit past.csv -o m.mcm").status == mcm("score m.mcm new.csv -o s.csv").status == 0
    assert average_precision_score(labels, pd.read_csv("s.csv")["score"]) > 0.95


def test_a_placeholder_that_repeats_in_one_column_does_not_vouch_for_itself():
    rows = np.random.default_rng(0).normal(size=(800, 6))
    is_faulty = np.arange(800) % 33 == 0
    rows[is_faulty, 2] = 999_999
    why = fitted(rows[:500]).explain(rows[500:])
    assert average_precision_score(is_faulty[500:], why.scores) == pytest.approx(1)
    assert set(why.features[is_faulty[500:]].idxmax(axis=1)) == {"x2"}


def test_networks_alone_are_not_fooled_by_a_clump_either():
    train, (test, labels) = with_clump(380, 16, seed=0)[0], with_clump(380, 20, seed=1)
    model = fitted(train, members="networks", budget=0.2, precision="fp32")
    assert average_precision_score(labels, model.decision_function(test)) > 0.7


def test_a_clump_relies_on_remote_rows_and_a_long_tail_does_not():
    rows, labels = with_clump(388, 12, seed=0)
    reliance = fitted(rows).ensemble_.bulk.scores(rows)[:, -1]
    in_the_tail = np.abs(rows.mean(axis=1)) > 2
    assert reliance[labels == 1].min() > 2 * reliance[in_the_tail].max()


def test_clean_is_auto_true_or_false():
    with pytest.raises(InputError, match="auto, true or false"):
        fitted(np.eye(3), clean="maybe")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [np.asarray, np.exp])
def test_clean_rows_get_no_warning_even_with_long_tails(shape):
    model = fitted(shape(with_clump(800, 0, seed=0)[0]), clean=True)
    assert model.ensemble_.bulk is None


@pytest.mark.parametrize("clean", ["auto", False])
def test_a_slip_still_leads_among_dirty_rows(clean):
    model = fitted(with_clump(760, 40, seed=0)[0], clean=clean)
    rows = with_clump(200, 0, seed=1)[0]
    rows[0] = [1.5, 1.5, -1.5, 1.5, 1.5, 1.5]  # Each cell is ordinary for its column.
    why = model.explain(rows)
    assert (why.scores.argmax(), why.features.iloc[0].argmax()) == (0, 2)


@pytest.mark.parametrize("clean", ["auto", False])
def test_a_model_of_dirty_rows_scores_alike_saved_explained_and_row_by_row(clean):
    model = fitted(with_clump(380, 20, seed=0)[0], clean=clean)
    rows = with_clump(30, 5, seed=1)[0]
    scores, why = model.decision_function(rows), model.explain(rows)
    model.save("m.mcm")
    for same in (
        MCM.load("m.mcm").decision_function(rows),
        pickle.loads(pickle.dumps(model)).decision_function(rows),
        [model.decision_function(row[None])[0] for row in rows],
        why.features.sum(axis=1),
        why.masks.sum(axis=1),
    ):
        np.testing.assert_allclose(same, scores, rtol=1e-9)


def test_the_number_of_threads_changes_no_score():
    rows = with_clump(4_000, 0, seed=0)[0]
    model = fitted(rows[:300], clean=False)
    alone = model.decision_function(rows)
    torch.set_num_threads(3)
    try:
        np.testing.assert_array_equal(model.decision_function(rows), alone)
    finally:
        torch.set_num_threads(1)


def test_check_finds_a_clump_of_anomalies(mcm):
    rows, labels = with_clump(475, 25, seed=0)
    pd.DataFrame(rows).add_prefix("c").to_csv("t.csv", index=False)
    assert mcm("check t.csv -o wary.csv").status == 0
    assert mcm("check t.csv -o trusting.csv --set clean=true").status == 0
    assert roc_auc_score(labels, pd.read_csv("wary.csv")["score"]) > 0.98
    assert average_precision_score(labels, pd.read_csv("trusting.csv")["score"]) < 0.2


def test_categories_that_mean_nothing_do_not_drown_the_measurements():
    generator = np.random.default_rng(0)
    size = generator.normal(size=800)
    table = pd.DataFrame({"length": size, "weight": size + 0.05 * generator.normal(size=800)})
    for name in "abcdefgh":
        table[name] = generator.choice(["x", "y", "z"], 800)
    scored = table[600:].copy()
    scored.iloc[100:, 1] = generator.permutation(scored["weight"][100:])
    scores = fitted(table[:600], clean=True).decision_function(scored)
    assert roc_auc_score([0] * 100 + [1] * 100, scores) > 0.75


@pytest.mark.parametrize("times", [2, 3, 5])
def test_a_table_that_was_exported_several_times_flags_the_asked_share(times):
    rows = np.random.default_rng(times).normal(size=(2_300, 4))
    with pytest.warns(UserWarning, match=f"exactly {times} times.* count as 300"):
        model = AutoMCM(contamination=0.01, clean=True).fit(np.tile(rows[:300], (times, 1)))
    assert model.predict(rows[300:]).mean() < 0.03


@given(st.integers(2, 5), st.integers(1, 4), st.integers(50, 3_000), st.integers(0, 99))
def test_rows_that_repeat_by_chance_are_no_copies(n_levels, n_columns, n_rows, seed):
    rows = np.random.default_rng(seed).integers(n_levels, size=(n_rows, n_columns)).astype(float)
    assert is_original(find_originals(rows)).all()


def test_rows_that_truly_repeat_vouch_for_new_ones():
    generator = np.random.default_rng(0)
    colours = generator.choice(["red", "green", "blue"], 600)
    table = pd.DataFrame({"colour": colours, "lid": colours, "size": generator.choice(["s", "m", "l"], 600)})
    model = AutoMCM(contamination=0.01, random_state=0).fit(table[:400])
    mismatched = pd.DataFrame({"colour": ["red"], "lid": "blue", "size": "m"})
    assert (model.predict(table[400:]).sum(), model.predict(mismatched).sum()) == (0, 1)
