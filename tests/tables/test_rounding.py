"""A difference of rounding is no difference, and any other one stays."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, TINY
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mcm import MCM, AutoMCM
from mcm.tables.options import TableOptions
from mcm.tables.rounding import KnownValues, widened, without_twins
from sweeps.data.content import content_hash
from sweeps.data.loading import read_user_file


def measurements(n_rows, seed):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "rate": generator.choice([0.05, 0.1, 0.3], n_rows),
            "thirds": generator.integers(1, 6, n_rows) / 3,
            "constant": 0.1,
            "large": 123_456_789.0,
            "one": 1.0,
            "size": generator.normal(1_000, 1, n_rows),
        }
    )


ROUNDINGS = [
    lambda table: table.astype("float32"),
    lambda table: table.astype("float32").astype(float),
    lambda table: table * 3 / 10 / 0.3,
]
MODELS = [AutoMCM(), AutoMCM(members="networks", budget=0.02), MCM(**TINY), MCM(**TINY, scaling="quantile")]


@settings(max_examples=16, phases=[Phase.generate])
@given(st.sampled_from(MODELS), st.sampled_from(ROUNDINGS), st.booleans(), st.booleans(), st.integers(0, 99))
def test_a_rows_score_does_not_depend_on_its_float_width(model, rounded, in_training, as_array, seed):
    form = np.asarray if as_array else pd.DataFrame
    training = measurements(150, seed)
    rows = pd.concat([training, measurements(30, seed + 1)])
    model.set_params(calibration="training").fit(form(rounded(training) if in_training else training))
    scores = model.decision_function(form(rows))
    np.testing.assert_allclose(scores[:150], model.decision_scores_, rtol=0.01)
    # Rounding moves `size` by up to 0.00003 deviations, and one member takes the root of such distances.
    on_a_step = np.zeros(len(rows), dtype=bool)
    if getattr(model, "members", None) == "networks":
        # Its ranks are among 50 means of rows, and rounding may carry a value across one of them.
        means = model.ensemble_.parts[0].scaler.landmarks[:, -1]
        on_a_step = np.abs(rows["size"].to_numpy()[:, None] - means).min(axis=1) < 1e-4
    moved = model.decision_function(form(rounded(rows)))
    np.testing.assert_allclose(moved[~on_a_step], scores[~on_a_step], rtol=0.01)


def test_an_old_model_knows_its_values_in_float32_too():
    rows = pd.read_csv(FIXTURES / "model-3-mixed-rows.csv")
    numbers = ["weight", "price", "length", "width"]
    rows[numbers] = rows[numbers].astype("float32").astype(float)
    scores = MCM.load(FIXTURES / "model-3-mixed-auto.mcm").decision_function(rows)
    np.testing.assert_allclose(scores, rows["score-auto"], rtol=1e-4)


def test_score_gives_a_float32_parquet_file_the_scores_of_float64(mcm):
    measurements(150, 0).to_parquet("past.parquet")
    assert mcm("fit past.parquet -o m.mcm --set clean=true").status == 0
    found = []
    for width in ("float64", "float32"):
        measurements(100, 1).astype(width).to_parquet("new.parquet")
        for flag in ("", "--explain 1"):
            found.append(pd.read_csv(io.StringIO(mcm(f"score m.mcm new.parquet {flag}").out)))
            np.testing.assert_allclose(found[-1]["score"], found[0]["score"], rtol=0.01)
    assert found[-1]["anomaly"].sum() <= 5


def with_some_rows_rounded(table):
    rounded = table[["rate", "thirds", "constant"]].astype("float32").astype(float)
    table = table.copy()
    table.update(rounded[:3])
    table.update(table[3:5] * 3 / 10 / 0.3)
    return table.assign(size=measurements(len(table), 0)["size"])


def test_check_does_not_find_the_rows_that_were_rounded_otherwise(mcm):
    clean = measurements(60, 0)
    scores = []
    for table in (clean, with_some_rows_rounded(clean)):
        table.to_csv("t.csv", index=False)
        assert mcm("check t.csv --set clean=true -o found.csv").status == 0
        scores.append(pd.read_csv("found.csv")["score"])
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("name", ["t.parquet", "t.npz"])
def test_a_study_cannot_tell_anomalies_by_their_rounding(name):
    clean, labels = measurements(60, 0), np.arange(60) < 5
    hashes = set()
    for table in (clean, with_some_rows_rounded(clean)):
        table.assign(bad=labels).to_parquet("t.parquet")
        np.savez("t.npz", X=table, y=labels)
        hashes.add(content_hash(read_user_file(Path(name), "bad", TableOptions())))
    assert len(hashes) == 1


def test_a_fit_on_an_array_takes_twins_for_one_value():
    clean = measurements(60, 0)
    scores = [
        AutoMCM(clean=True, calibration="training").fit(table.to_numpy()).decision_scores_
        for table in (clean, with_some_rows_rounded(clean))
    ]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("width", ["float16", "float32"])
def test_a_narrow_float_stands_for_its_decimal(width):
    decimals = [0.05, 0.1, -12.3, 2048, np.nan, np.inf]
    np.testing.assert_array_equal(widened(np.array(decimals, dtype=width)), decimals)


@pytest.mark.parametrize(
    ("offset", "step"), [(0, 1), (0, 1e-20), (1, 1e-9), (40.7, 1e-5), (1e6, 1e-3), (1e9, 1), (1e12, 1e-3)]
)
def test_values_that_truly_differ_keep_every_digit(offset, step):
    table = offset + step * np.random.default_rng(0).normal(size=(2_000, 1))
    assert without_twins(table) is table
    np.testing.assert_array_equal(KnownValues(table[:1_000]).restored(table), table)


def test_whole_numbers_that_float32_would_join_stay_apart():
    table = np.array([[1e9], [1e9 + 1], [1e9]])
    assert without_twins(table) is table
    assert KnownValues(np.array([[123_456_789.0]])).restored(np.array([[123_456_788.0]])) == 123_456_788
