"""What a detector that trains itself can use: `sweeps.log` and `X_val`."""

import json

import numpy as np
import pytest
import torch
from helpers import train_inline, write
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from sweeps.logbook import MOST_POINTS, Logbook

DETECTOR = """
import sweeps
class D:
    def __init__(self, seed): self.seed = seed
    def fit(self, X, X_val=None):
        self.rows, self.stopped_on = X[:, 0], X_val[:, 0]
        for epoch in (1, 2):
            sweeps.log(step=epoch, loss=self.seed / epoch)
        if self.seed == 4:
            sweeps.log(loss=float("nan"))
            raise ValueError("diverged")
    def decision_function(self, X): return X[:, 0]
"""


@pytest.fixture(autouse=True)
def numbered_rows():
    np.savez("t.npz", X=np.arange(220.0)[:, None], y=np.arange(220) >= 200)
    write("d.py", DETECTOR)


def fits_of(**options):
    return train_inline("benchmark", datasets="t.npz", methods="d.py:D", set={"D.scaling": "none"}, **options)


def test_each_fit_stores_its_own_values_also_when_it_fails():
    fits = fits_of(seeds=[2, 4]).set_index("seed")
    assert json.loads(fits.loc[2, "logged"]) == {"loss": {"steps": [1, 2], "values": [2, 1]}}
    assert json.loads(fits.loc[4, "logged"]) == {"loss": {"steps": [1, 2, 3], "values": [4, 2, None]}}
    assert sweeps.log(loss="outside a sweep, anything goes") is None


@given(n_steps=st.integers(1, 3_000))
def test_a_long_curve_is_thinned_and_keeps_both_ends(n_steps):
    logbook = Logbook()
    with logbook.opened():
        for step in range(n_steps):
            sweeps.log(double=2 * step)
    curve = json.loads(logbook.to_json())["double"]
    assert min(n_steps, MOST_POINTS // 2) <= len(curve["steps"]) <= MOST_POINTS
    assert (curve["steps"][0], curve["steps"][-1]) == (0, n_steps - 1)
    assert curve["values"] == [2 * step for step in curve["steps"]]


def test_a_tensor_counts_as_its_number_and_an_array_is_refused():
    logbook = Logbook()
    with logbook.opened():
        sweeps.log(step=np.int64(3), loss=torch.ones(1, requires_grad=True) / 2)
        with pytest.raises(TypeError, match="single numbers, but loss is"):
            sweeps.log(loss=np.ones(2))
    assert logbook.to_json() == '{"loss": {"steps": [3], "values": [0.5]}}'


@pytest.mark.parametrize(("protocol", "n_rows"), [("fair", 80), ("released", 100)])
def test_the_rows_to_stop_on_are_neither_trained_on_nor_scored(protocol, n_rows):
    key = fits_of(seeds=0, protocol=protocol)["key"].item()
    spy = sweeps.refit("results", "benchmark").model
    assert (len(spy.stopped_on), len(spy.rows)) == (n_rows // 5, n_rows - n_rows // 5)
    assert spy.stopped_on.max() < 200
    assert not set(spy.stopped_on) & {*spy.rows, *sweeps.load_scores("results", key)["row"]}
