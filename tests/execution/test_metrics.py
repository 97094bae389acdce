import numpy as np
import pytest
from helpers import TINY, run_inline
from hypothesis import given
from hypothesis import strategies as st

from sweeps.execution.metrics import with_metrics
from sweeps.store.f1 import f1_at_n
from sweeps.store.schema import Result


@given(st.integers(0, 999), st.integers(-200, 200), st.integers(-(2**40), 2**40))
def test_a_positive_rescaling_or_shift_of_the_scores_changes_no_metric(seed, exponent, shift):
    generator = np.random.default_rng(seed)
    sizes = {"test": 40, "held-out": 9, "validation": 3, "probe": 12}
    scores = {role: generator.integers(20, size=n).astype(float) for role, n in sizes.items()}  # With ties
    labels = np.arange(40) >= 33
    moved = {role: (values + shift) * 10.0**exponent for role, values in scores.items()}
    blank = Result(key="k", dataset="d", method="m", status="ok")
    assert with_metrics(blank, labels, moved) == with_metrics(blank, labels, scores)


def test_f1_flags_as_many_rows_as_there_are_anomalies_and_shares_ties():
    labels = np.array([0, 0, 0, 1, 1, 1])
    assert f1_at_n(labels, np.array([0, 1, 9, 2, 7, 8])) == pytest.approx(2 / 3)
    assert f1_at_n(labels, np.array([0, 5, 5, 5, 5, 8])) == pytest.approx((1 + 2 * 2 / 4) / 3)
    assert f1_at_n(labels, np.zeros(6)) == 0.5


def test_the_loss_curve_is_stored_from_the_untrained_model_to_the_last_epoch():
    settings = TINY | {"epochs": 60, "lr": 0.01, "diversity_weight": 1}
    fit = run_inline("tuning", datasets="wbc", seeds=0, set=settings, no_report=True).iloc[0]
    assert (fit["loss_epochs"][:3].tolist(), fit["loss_epochs"][-1]) == ([0, 1, 2], 60)
    assert len(fit["losses"]) == len(fit["loss_epochs"]) <= 24
    assert fit["losses"][0] == pytest.approx(1.2, abs=0.05)  # The mean length of Wbc's training rows
    assert fit["losses"][-1] < fit["losses"][0] / 2
