"""A value reaches the detector, the store, the tables and `refit` as it was written."""

import json
import pickle
import tarfile
import tempfile
from pathlib import Path

import pytest
from helpers import FIXTURES, report_table, run_inline, train_inline, write
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import sweeps
from mcm import InputError
from sweeps.cli.flags import parse_overrides
from sweeps.values import from_json

# It writes down what it is given, and then edits it, as much PyTorch code does.
RECORDER = """
import pickle

class Recorder:
    def __init__(self, value=None, other=0):
        self.given = pickle.dumps(value)
        with open("given.pickles", "ab") as file:
            file.write(self.given)
        if isinstance(value, list):
            value.insert(0, "edited")
        if isinstance(value, dict):
            value.clear()

    def fit(self, X):
        pass

    def decision_function(self, X):
        return X[:, 0]
"""
TEXT = st.text("aZ01.e-_ ,:#()[]é", max_size=6) | st.sampled_from(["no", "None", "true", "1e3", "null"])
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-3, 2**70)
    | st.sampled_from([0.0, 1.0, 2.0, 1e22])
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.integers(2, 4), inner, max_size=3),
    max_leaves=5,
)


def as_yaml(value):
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def typed(value):
    """Equal only for equal values of exactly the same types."""
    if isinstance(value, list):
        return "list", tuple(map(typed, value))
    if isinstance(value, dict):
        return "dict", frozenset((typed(key), typed(item)) for key, item in value.items())
    return type(value), value


def received():
    found = set()
    with Path("given.pickles").open("rb") as file:
        while file.peek():
            found.add(typed(pickle.load(file)))
    Path("given.pickles").unlink()
    return found


@pytest.mark.slow
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(VALUES, min_size=8, max_size=12, unique_by=typed))
@example([1, 1.0, True, "1", "1.0", "no", "None", None, [1], [1.0], {"2": 1}, {2: 1}, "[1]", ""])
def test_any_yaml_value_reaches_the_detector_the_store_the_tables_and_refit(values):
    write("d.py", RECORDER)
    out = tempfile.mkdtemp(dir=".")
    study = f"""
datasets: wine
seeds: [0, 1]
methods:
  d.py:Recorder:
    axes:
      value: {as_yaml(values)}
"""
    fits = run_inline(write("s.yaml", study), out=out)
    wanted = set(map(typed, values))

    assert received() == wanted
    assert len(fits) == 2 * len(values)
    assert {typed(from_json(params)["value"]) for params in fits["params"]} == wanted
    shown = sweeps.results(out)
    columns = list(dict.fromkeys(shown["column"]))
    assert len(columns) == len(values)
    for column, value in zip(columns, values, strict=True):
        detector = sweeps.refit(out, "s", column=column)
        assert typed(pickle.loads(detector.model.given)) == typed(detector.params["value"]) == typed(value)
    received()


def test_a_detector_that_edits_its_list_spoils_no_other_fit():
    write("d.py", RECORDER)
    study = """
datasets: [wine, wbc]
methods:
  d.py:Recorder: {params: {value: [8, 4]}, search: {other: [1, 2]}}
"""
    fits = train_inline(write("s.yaml", study))
    assert received() == {typed([8, 4])}
    assert [json.loads(params)["value"] for params in fits["params"]] == [[8, 4]] * 12


def test_a_count_and_a_share_are_two_columns_with_their_own_numbers():
    study = """
datasets: wbc
seeds: 0
methods:
  sklearn.ensemble.IsolationForest: {params: {n_estimators: 10}, axes: {max_features: [1, 1.0]}}
"""
    fits = run_inline(write("s.yaml", study))
    stored = {repr(json.loads(fit.params)["max_features"]): fit.auc_pr for fit in fits.itertuples()}
    assert stored["1"] != stored["1.0"]
    assert report_table("s-auc-pr").loc["wbc", ["1", "1.0"]].to_dict() == pytest.approx(stored)
    assert repr(sweeps.refit("results", "s", column="1.0").model.max_features) == "1.0"


def test_an_untyped_store_refits_wherever_its_meaning_is_certain(mcm):
    with tarfile.open(FIXTURES / "store-2-searches.tar.xz") as archive:
        archive.extractall(filter="data")
    assert len(sweeps.load("results")) == 34
    assert mcm("report results").status == 0
    line = "run searches.yaml rounds.yaml --executor inline --no-report"
    assert "Trained 0 fits" in mcm(line).out
    assert repr(sweeps.refit("results", "own", column="default").params["share"]) == "1.0"
    assert repr(sweeps.refit("results", "own", column="whole").params["share"]) == "1"

    # This study searched share over 1 and 1.0, and the store holds one fit for the two.
    with pytest.raises(InputError, match="tried both"):
        sweeps.refit("results", "both")
    fits = train_inline("both.yaml")
    assert {repr(json.loads(params)["share"]) for params in fits["params"]} == {"1", "1.0"}
    assert fits["auc_pr"].nunique() == 2


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("(64,32)", [[64, 32]]),
        ("(64, 32),(8,),(4),()", [[64, 32], [8], [4], []]),
        ("((1,2),(3,4))", [[[1, 2], [3, 4]]]),
        ("('a','b'),{k: (1,2)}", [["a", "b"], {"k": [1, 2]}]),
        ('f(x),"(1,2)"', ["f(x)", "(1,2)"]),
    ],
)
def test_a_tuple_in_a_flag_is_a_list(text, values):
    assert parse_overrides([f"layers={text}"]) == {"layers": values}


@pytest.mark.parametrize("text", ["f(a,b)", "(64,32"])
def test_a_flag_is_never_cut_at_a_comma_inside_parentheses(text):
    with pytest.raises(InputError, match="comma in quotes"):
        parse_overrides([f"layers={text}"])
