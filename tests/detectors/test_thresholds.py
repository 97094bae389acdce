"""Every model flags the share of fresh rows that was asked for."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers import train_inline, write
from hypothesis import given
from hypothesis import strategies as st

from mcm import MCM
from mcm.detectors.thresholds import batch_size_of_fold

SMALL = {"n_masks": 2, "hidden": 64, "latent": 64, "lr": 0.01, "precision": "fp32"}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_a_network_that_has_learnt_its_rows_by_heart_flags_the_asked_share():
    model = MCM(**SMALL, epochs=100, contamination=0.1).fit(normal(150, 30))
    fresh = normal(2_000, 30, seed=1)
    assert np.quantile(model.decision_scores_, 0.9) < np.median(model.decision_function(fresh))
    assert 0.05 < model.predict(fresh).mean() < 0.16
    assert 0.2 < np.median(model.predict_proba(fresh)[:, 1]) < 0.7
    assert np.median(model.predict_confidence(fresh)) > 0.99


def test_so_does_one_whose_rows_just_overflow_a_batch():
    model = MCM(**SMALL, epochs=15, batch_size=256, contamination=0.1).fit(normal(300, 8))
    assert 0.06 < model.predict(normal(2_000, 8, seed=1)).mean() < 0.15


@given(st.integers(1, 600), st.integers(50, 5_000))
def test_a_fold_takes_as_many_steps_as_all_rows(batch_size, n_rows):
    n_steps, n_fold_rows = math.ceil(n_rows / batch_size), n_rows * 4 // 5
    size = batch_size_of_fold(batch_size, n_rows, n_fold_rows)
    steps_by_size = np.ceil(n_fold_rows / np.arange(1, batch_size + 1))
    assert math.ceil(n_fold_rows / size) == n_steps or n_steps not in steps_by_size


@pytest.mark.parametrize(
    "method",
    ["mcm-auto: {params: {clean: true}}", "mcm: {params: {epochs: 20, n_masks: 2, hidden: 32, latent: 8}}"],
)
def test_refit_flags_what_fit_flags_and_takes_the_same_flag(mcm, method):
    table = pd.DataFrame(normal(1_020, 4), columns=[*"abcd"]).assign(label=np.arange(1_020) < 20)
    table.to_csv("t.csv", index=False)
    fresh = pd.DataFrame(normal(2_000, 4, seed=1), columns=[*"abcd"])
    train_inline(write("s.yaml", f"{{datasets: t.csv, seeds: 0, methods: {{{method}}}}}"), label="label")
    assert mcm("refit results s -o m.mcm").status == 0
    assert 0.001 < MCM.load("m.mcm").predict(fresh).mean() < 0.025
    assert mcm("refit results s -o m.mcm --contamination 0.2").status == 0
    assert 0.15 < MCM.load("m.mcm").predict(fresh).mean() < 0.25
