"""Model files and pickles of every format. Never make these fixtures again: add others beside them.

Each CSV file holds rows, and the scores that the release which wrote the models gave them.
"""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from safetensors.numpy import load_file

from mcm import MCM
from mcm.tables.parsing import parse_table

# The model, its rows, and the column of their scores
OLD_MODELS = [
    ("model-1-mcm.mcm", "model-1-rows.csv", "model-1-mcm"),
    ("model-1-mcm.pickle", "model-1-rows.csv", "model-1-mcm"),
    ("model-1-auto.mcm", "model-1-rows.csv", "model-1-auto"),
    ("model-2-auto.mcm", "model-2-rows.csv", "model-2-auto"),
    ("model-2-mixed-mcm.mcm", "model-2-mixed-rows.csv", "score-mcm"),
    ("model-2-mixed-mcm.pickle", "model-2-mixed-rows.csv", "score-mcm"),
    ("model-2-mixed-auto.mcm", "model-2-mixed-rows.csv", "score-auto"),
    ("model-2-mixed-auto.pickle", "model-2-mixed-rows.csv", "score-auto"),
    ("model-3-mixed-mcm.mcm", "model-3-mixed-rows.csv", "score-mcm"),
    ("model-3-mixed-mcm.pickle", "model-3-mixed-rows.csv", "score-mcm"),
    ("model-3-mixed-auto.mcm", "model-3-mixed-rows.csv", "score-auto"),
    ("model-3-mixed-auto.pickle", "model-3-mixed-rows.csv", "score-auto"),
    ("model-3-dirty-auto.mcm", "model-3-plain-rows.csv", "score-auto"),
    ("model-3-quantile-mcm.mcm", "model-3-plain-rows.csv", "score-mcm"),
    ("model-4-mixed-mcm.mcm", "model-4-mixed-rows.csv", "score-mcm"),
    ("model-4-mixed-mcm.pickle", "model-4-mixed-rows.csv", "score-mcm"),
    ("model-4-mixed-auto.mcm", "model-4-mixed-rows.csv", "score-auto"),
    ("model-4-mixed-auto.pickle", "model-4-mixed-rows.csv", "score-auto"),
    ("model-4-mixed-blend.mcm", "model-4-mixed-rows.csv", "score-blend"),
]


def opened(name):
    if name.endswith(".pickle"):
        return pickle.loads((FIXTURES / name).read_bytes())
    return MCM.load(FIXTURES / name)


@pytest.mark.parametrize(("name", "rows_name", "column"), OLD_MODELS)
def test_an_old_model_gives_its_stored_scores_also_once_it_is_saved_again(name, rows_name, column):
    rows = pd.read_csv(FIXTURES / rows_name)
    model = opened(name)
    model.save("again.mcm")
    for copy in (model, MCM.load("again.mcm"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.decision_function(rows), rows[column], rtol=1e-4)
    np.testing.assert_allclose(model.explain(rows).features.sum(axis=1), rows[column], rtol=1e-4)


@pytest.mark.parametrize("suffix", ["mcm", "pickle"])
@pytest.mark.parametrize("method", ["mcm", "auto"])
@pytest.mark.parametrize(("version", "identifier"), [(2, "order_id"), (3, "order")])
def test_an_old_model_flags_the_same_rows_and_describes_its_columns(version, identifier, method, suffix):
    rows = pd.read_csv(FIXTURES / f"model-{version}-mixed-rows.csv", dtype="str")
    model = opened(f"model-{version}-mixed-{method}.{suffix}")
    assert model.predict(rows).tolist() == rows[f"flag-{method}"].astype(int).tolist()
    assert model.columns_[identifier] == "left out: looks like an identifier"
    assert model.columns_["arrived"] == "date: time since left"
    assert model.get_params()["calibration"] == "held-out"


@pytest.mark.parametrize(
    "name", ["dirty-auto.mcm", "quantile-mcm.mcm", "mixed-auto.mcm", "mixed-auto.pickle"]
)
def test_saving_a_model_of_format_3_again_moves_its_rows_out(name):
    model, rows = map(load_file, opened(f"model-3-{name}").save("again.mcm"))
    assert rows
    assert not [name for name in model if name.endswith((".rows", ".knots", ".ordered"))]


def test_a_model_of_format_1_reads_cells_as_it_learnt_them():
    rows = pd.read_csv(FIXTURES / "model-1-rows.csv")
    in_another_zone = (pd.to_datetime(rows["at"]) + pd.Timedelta(hours=2)).astype("str") + "+02:00"
    rewritten = rows.assign(at=in_another_zone, weight=rows["weight"].astype("str") + "%")
    scores = opened("model-1-auto.mcm").decision_function(rewritten)
    np.testing.assert_allclose(scores, rows["model-1-auto"], rtol=1e-4)


@pytest.mark.slow
def test_a_pickle_of_format_1_opens_with_nothing_imported_first():
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    pickled = (FIXTURES / "model-1-mcm.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled).strip() == b"MCM"


def test_importing_the_package_loads_no_large_library():
    script = "import sys, mcm; print(sorted({'numpy', 'pandas', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[]"


def test_a_model_of_format_2_keeps_its_rules_for_units_percentages_and_stated_formats():
    notation = opened("model-2-mixed-auto.mcm").encoder_.notation
    notation = replace(notation, units={"power": "MW"}, date_format="%Y/%d/%m")
    cells = pd.DataFrame({"power": ["5 mW", "5 MW"], "rate": ["5%", "5"], "day": "2024/01/02"})
    parsed = parse_table(cells, {"power": "number", "rate": "number", "day": "date"}, notation)
    day = pd.Timestamp("2024-01-02")
    assert parsed.to_numpy().tolist() == [[5, 0.05, day], [5, 5, day]]
