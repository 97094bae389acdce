"""`mcm tune`: from a table to one model."""

import re
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_FLAGS, orders

import mcm as detectors
import sweeps

CHEAP = "-m knn -m lof --time 600"


def weights_in(out):
    return {name.strip(): int(weight) for name, weight in re.findall(r"^(\D.*?) {2,}\d.* (\d+)%$", out, re.M)}


def test_a_tuned_model_finds_wrong_cells_and_flags_its_share(mcm):
    orders(500).to_csv("t.csv", index=False)
    status, out, _ = mcm(f"tune t.csv -o m.mcm --id order {CHEAP} -m mcm {TINY_FLAGS} --contamination 0.05")
    assert status == 0
    assert "Tried 12 of 12 settings" in out
    assert sum(weights_in(out).values()) == pytest.approx(100, abs=4)
    assert "holds 500 of the training rows" in out
    assert sorted(path.name for path in Path().iterdir()) == ["m.mcm", "m.mcm.training-rows", "t.csv"]

    new = orders(1_000, seed=1)
    new.loc[:9, "weight"] = 150
    new.to_csv("new.csv", index=False)
    scores = pd.read_csv(StringIO(mcm("score m.mcm new.csv --explain 1").out))
    assert scores["order"].tolist() == new["order"].tolist()
    assert scores.loc[:9, ["anomaly", "column_1"]].drop_duplicates().to_numpy().tolist() == [[1, "weight"]]
    assert scores.loc[10:, "anomaly"].mean() == pytest.approx(0.05, abs=0.03)


def test_without_labels_the_whole_portfolio_ends_in_automcm(mcm):
    orders(100).to_csv("t.csv", index=False)
    assert "no blend has beaten it" in mcm(f"tune t.csv -o m.mcm --time 600 {TINY_FLAGS}").out
    mcm("fit t.csv -o plain.mcm")
    assert mcm("score m.mcm t.csv").out == mcm("score plain.mcm t.csv").out


def test_all_known_anomalies_weigh_the_blend_and_a_blank_label_is_unknown(mcm):
    """They are odd only by a column that is tiny beside another, which no unscaled setting can see."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(400, 3)) * [1_000, 1_000, 0.001], columns=[*"abc"])
    table.loc[:11, "c"] = 0.006
    table.assign(bad=["1"] * 12 + ["0"] * 8 + [""] * 380).to_csv("t.csv", index=False)
    line = "tune t.csv -o m.mcm --label bad -m knn --set knn.scaling=none,standard --time 600 --out kept"
    out = mcm(line).out
    assert "the 12 known anomalies" in out
    assert "Fitted on 388 rows" in out
    assert {own["params"]["scaling"] for own in detectors.Blend.load("m.mcm").members} == {"standard"}
    fits = sweeps.load("kept")
    roles = sweeps.load_scores("kept", fits["key"][0])["role"].value_counts()
    assert (roles["validation"], "test" in roles) == (12, False)
    assert mcm(line).out == out
    assert sweeps.load("kept")["finished_at"].tolist() == fits["finished_at"].tolist()
    assert mcm("status kept").status == 0


def test_with_no_time_it_says_so_and_still_writes_a_model(mcm):
    orders(100).to_csv("t.csv", index=False)
    out = mcm("tune t.csv -o m.mcm --time 0.001").out
    assert "Tried 0 of 20 settings" in out
    assert "Kept mcm-auto clean=auto untried" in out
    assert type(detectors.AutoMCM.load("m.mcm")) is detectors.AutoMCM


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o m.mcm -m ecod", "sweeps.refit"),
        ("-o m.mcm -m kNM", "knn"),
        ("-o m.mcm --time 0", "above 0"),
        ("-o t.csv", "overwrite an input"),
        ("-o m.mcm --label nothing", "nothing"),
        ("-o m.mcm --skip-rows 25", "at least 10"),
        ("-o m.mcm --address auto --executor inline", "Drop one"),
    ],
)
def test_bad_input_is_refused_before_any_training(refused, flags, cause):
    orders(30).to_csv("t.csv", index=False)
    assert cause in refused(f"tune t.csv {flags}")
    assert not Path("m.mcm").exists()
