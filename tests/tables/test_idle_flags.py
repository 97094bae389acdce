"""A flag of `fit`, `score` or `check` that can have no effect says so."""

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_FLAGS

TABLE = pd.DataFrame({"size": np.arange(24) % 7 + 0.5, "name": [f"n{at}" for at in range(24)]})
FIT = "fit -o m.mcm --set calibration=training"


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    TABLE.to_csv("t.csv", index=False)
    TABLE.to_parquet("t.parquet")
    TABLE.to_excel("t.xlsx", index=False)


def idle_flags(finished):
    assert finished.status == 0, finished.err
    lines = [line for line in finished.err.splitlines() if " has no effect" in line]
    return {line.removeprefix("Warning: ").partition(" has no effect")[0] for line in lines}


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        (f"{FIT} t.csv -m mcm {TINY_FLAGS} --budget 1", {"--budget"}),
        (f"check t.csv -m mcm {TINY_FLAGS} --budget 0.1", {"--budget"}),
        (f"{FIT} t.csv --budget 2 --set budget=3 --seed 1 --set random_state=2", {"--budget", "--seed"}),
        (f"{FIT} t.csv --set precision=fp32", {"--set precision"}),
        (f"{FIT} t.csv --sheet A --date-format %d/%m/%Y", {"--sheet", "--date-format"}),
        (f"{FIT} t.csv --categorical name", {"--categorical name"}),
        (f"{FIT} t.xlsx --sep ; --encoding cp1252", {"--sep", "--encoding"}),
        (f"{FIT} t.parquet --skip-rows 1 --decimal ,", {"--skip-rows", "--decimal"}),
        ("check t.csv --explain 1 --contamination 0.1", {"--explain", "--contamination"}),
        ("check t.csv --set calibration=training", {"--set calibration"}),
        ("check t.csv -o o.csv --explain 1 --contamination 0.1 --budget 2 --sep , --categorical size", set()),
    ],
)
def test_fit_and_check(mcm, line, idle):
    assert idle_flags(mcm(line)) == idle


def test_score(mcm):
    mcm(f"{FIT} t.csv")
    assert idle_flags(mcm("score m.mcm t.csv --sheet A --date-format %Y")) == {"--sheet", "--date-format"}
    assert not idle_flags(mcm("score m.mcm t.csv --decimal . --device cpu"))


@pytest.mark.cuda
def test_a_gpu_is_of_no_use_to_neighbours(mcm):
    assert idle_flags(mcm(f"{FIT} t.csv --device cuda")) == {"--device cuda"}
    assert idle_flags(mcm("score m.mcm t.csv --device cuda")) == {"--device cuda"}
