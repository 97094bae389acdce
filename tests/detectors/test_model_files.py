"""What a model's two files hold, who may read them, and what happens if they do not match."""

import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, train_inline, write
from safetensors.numpy import load_file

from mcm import MCM, AutoMCM, InputError

# The columns rise together, so that sorting each by itself leaves the rows whole.
ROWS = np.sort(np.random.default_rng(0).normal(size=(60, 3)), axis=0)
QUICK = {"calibration": "training"}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def cells_in(name):
    """How many of the training cells are among the file's numbers, in any order and float width."""
    stored = np.concatenate(
        [values.ravel() for values in load_file(name).values() if values.dtype.kind == "f"]
    )
    return np.isin(ROWS.astype(np.float32), stored.astype(np.float32)).sum()


@pytest.mark.parametrize(
    ("model", "needs_rows"),
    [
        (AutoMCM(), True),
        (AutoMCM(clean=True, **QUICK), True),
        (AutoMCM(clean=False, **QUICK), True),
        (AutoMCM(members="both", budget=0.004, **QUICK), True),
        (AutoMCM(members="networks", budget=0.004), False),
        (MCM(**TINY), False),
        (MCM(**TINY, scaling="quantile"), True),
        (MCM(**TINY, scaling="minmax"), True),
        (MCM(**TINY, scaling="none", masking="shuffle"), True),
    ],
)
def test_a_model_file_holds_no_training_cell_and_the_model_comes_back_whole(model, needs_rows):
    files = model.fit(ROWS).save("m.mcm")
    assert cells_in("m.mcm") == 0
    assert sorted(Path().iterdir()) == files
    assert [mode(file) for file in files] == [0o644, 0o600][: 1 + needs_rows]
    for copy in (MCM.load("m.mcm"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.decision_function(ROWS), model.decision_scores_, rtol=1e-5)
        assert copy.set_contamination(0.3).threshold_ == model.set_contamination(0.3).threshold_


def test_the_names_of_categories_go_with_the_rows():
    AutoMCM(**QUICK).fit(pd.DataFrame({"x": ROWS[:, 0], "ward": ["oncology", "surgery"] * 30})).save("m.mcm")
    assert b"oncology" not in Path("m.mcm").read_bytes()


def test_missing_foreign_and_damaged_rows_are_named():
    AutoMCM(**QUICK).fit(ROWS).save("m.mcm")
    AutoMCM(**QUICK).fit(ROWS + 1).save("other.mcm")
    rows = Path("m.mcm.training-rows")
    with pytest.raises(InputError, match="Name the model file itself"):
        MCM.load(rows)
    rows.write_bytes(rows.read_bytes()[:-3] + b"odd")
    with pytest.raises(InputError, match=r"m\.mcm\.training-rows is damaged"):
        MCM.load("m.mcm")
    Path("other.mcm.training-rows").replace(rows)
    with pytest.raises(InputError, match="rows of another model"):
        MCM.load("m.mcm")
    with pytest.raises(InputError, match=r"other\.mcm\.training-rows is missing.*members=networks"):
        MCM.load("other.mcm")


def test_saving_again_closes_old_rows_or_takes_them_away():
    model = AutoMCM(**QUICK).fit(ROWS)
    model.save("m.mcm")[1].chmod(0o644)
    assert mode(model.save("m.mcm")[1]) == 0o600
    MCM(**TINY, **QUICK).fit(ROWS).save("m.mcm")
    assert list(Path().iterdir()) == [Path("m.mcm")]


def test_a_failure_to_write_the_rows_leaves_the_old_model():
    MCM(**TINY, **QUICK).fit(ROWS).save("m.mcm")
    Path("m.mcm.training-rows").mkdir()
    with pytest.raises(InputError, match="Cannot write"):
        AutoMCM(**QUICK).fit(ROWS).save("m.mcm")
    assert type(MCM.load("m.mcm")) is MCM


def test_rows_lie_beside_the_model_that_a_link_names():
    Path("v1").mkdir()
    Path("current.mcm").symlink_to("v1/m.mcm")
    model = AutoMCM(**QUICK).fit(ROWS)
    model.save("current.mcm")
    assert MCM.load("current.mcm").threshold_ == MCM.load("v1/m.mcm").threshold_ == model.threshold_


@pytest.mark.parametrize("table_mode", [0o600, 0o644])
def test_what_the_commands_write_is_as_private_as_the_table(mcm, refused, table_mode):
    table = pd.DataFrame(ROWS, columns=[*"abc"]).assign(label=np.arange(60) % 6 == 0)
    table.to_csv("t.csv", index=False)
    table.to_csv("open.csv", index=False)
    Path("t.csv").chmod(table_mode)
    assert "m.mcm.training-rows holds 50 of the training rows" in mcm("fit t.csv -o m.mcm --label label").out
    mcm("score m.mcm open.csv -o by-model.csv --explain 1")
    mcm("check t.csv -o checked.csv --set clean=true")
    train_inline(write("s.yaml", "{datasets: t.csv, seeds: 0, methods: mcm-auto}"), label="label")
    assert "refit.mcm.training-rows" in mcm("refit results s -o refit.mcm").out
    assert {mode(name) for name in ("m.mcm", "by-model.csv", "checked.csv", "refit.mcm")} == {table_mode}
    assert "overwrite an input" in refused("score m.mcm t.csv -o m.mcm.training-rows")
