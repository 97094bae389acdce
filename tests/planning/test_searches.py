"""Searches as people write them: conditions, a budget for each entry, and rules across datasets."""

import json

import numpy as np
import pytest
from helpers import train_inline, write
from hypothesis import given
from hypothesis import strategies as st
from planning_helpers import planner_for, rounds_of

import sweeps
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import Scorecard, Selection

TWO_KINDS = """
class Net:
    def __init__(self, kind="ae", beta=None, hidden=1): pass
    def fit(self, X): pass
    def decision_function(self, X): return X[:, 0]
"""


def settings_tried(study, merit=lambda fit: 0.5):
    planner = planner_for(write("s.yaml", study))
    rounds_of(planner, merit)
    (record,) = planner.plan.studies
    by_column = {
        cell.column: [planner.plan.fits[key].params for key in cell.keys[0]] for cell in record.cells
    }
    return record, by_column


@pytest.mark.parametrize("sampler", ["grid", "random", "optuna"])
def test_a_parameter_is_passed_and_counted_only_when_its_condition_holds(sampler):
    write("net.py", TWO_KINDS)
    record, tried = settings_tried(f"""
sampler: {sampler}
budget: 50
methods:
  net:
    method: net.py:Net
    search: {{kind: [ae, vae], hidden: [1, 2, 3], beta: {{values: [0.1, 1, 4], when: {{kind: vae}}}}}}
""")
    settings = [(params["kind"], params["hidden"], params["beta"]) for params in tried["net"]]
    assert len(set(settings)) == len(settings) == record.cells[0].tried == 12
    assert {beta for kind, _, beta in settings if kind == "ae"} == {None}


@pytest.mark.parametrize(("budget", "space", "expected"), [
    (12, "{n_neighbors: [1, 2, 3, 5, 8], scaling: [none, standard, minmax]}", 12),
    (20, "{n_neighbors: [1, 2, 3, 5, 8]}", 5),
    (9, "{n_neighbors: {low: 1, high: 10}}", 9),
])  # fmt: skip
def test_optuna_spends_its_whole_budget_on_different_settings(budget, space, expected):
    study = f"sampler: optuna\nbudget: {budget}\nround_size: 2\nmethods: {{knn: {{search: {space}}}}}"
    record, tried = settings_tried(study, lambda fit: 1 / fit.params["n_neighbors"])
    assert len(set(map(repr, tried["knn"]))) == len(tried["knn"]) == record.cells[0].tried == expected


def test_an_entry_may_have_its_own_sampler_budget_and_resources():
    study = """
methods:
  knn: {search: {n_neighbors: [1, 2, 3, 4]}}
  lof: {search: {n_neighbors: {low: 2, high: 50}}, sampler: random, budget: 3, resources: {cpus: 2}}
"""
    plan = planner_for(write("s.yaml", study)).plan
    assert [(cell.sampler, cell.tried) for cell in plan.studies[0].cells] == [("grid", 4), ("random", 3)]
    assert [(plan.fits[key].setting.method, asked.cpus) for key, asked in plan.resources.items()] == [
        ("lof", 2)
    ] * 3


def test_a_variant_counts_its_own_setting_apart_from_those_behind_its_start():
    planner = planner_for("ablation")
    rounds_of(planner)
    counts = {cell.column: (cell.tried, cell.start_tried) for cell in planner.plan.studies[0].cells}
    assert counts == dict.fromkeys("ABCD", (1, 36)) | {"E": (36, 1)}


@given(st.integers(0, 999), st.integers(2, 6), st.integers(2, 5))
def test_transfer_takes_the_best_setting_elsewhere_and_never_sees_the_datasets_own_results(
    seed, n_datasets, n_settings
):
    generator = np.random.default_rng(seed)
    merits = generator.random((n_datasets, n_settings))
    cells = [
        Cell(f"d{row}", "knn", "knn", "knn", [[f"{row}-{at}" for at in range(n_settings)]])
        for row in range(n_datasets)
    ]
    record = StudyRecord("s", "", "fair", "transfer", [0], {}, {}, cells)

    def chosen_for_the_first():
        results = {f"{row}-{at}": Scorecard("ok", 0, merit) for (row, at), merit in np.ndenumerate(merits)}
        return Selection(record, results).keys(cells[0])

    assert chosen_for_the_first() == [f"0-{merits[1:].mean(axis=0).argmax()}"]
    before = chosen_for_the_first()
    merits[0] = generator.random(n_settings)
    assert chosen_for_the_first() == before


def test_one_dataset_leaves_out_only_the_columns_that_need_others():
    study = "methods: {knn: , moved: {method: knn, search: {n_neighbors: [1, 2]}, select: transfer}}"
    with pytest.warns(UserWarning, match="needs a second dataset: moved"):
        (record,) = planner_for(write("s.yaml", study)).plan.studies
    assert [cell.column for cell in record.cells] == ["knn"]


def test_a_leaderboard_marks_the_datasets_that_a_method_was_developed_on():
    study = write("s.yaml", "methods: [knn, neutralad]\nreport: {leaderboard: true}")
    (record,) = planner_for(study, datasets=["wine", "cardio"]).plan.studies
    assert record.report["developed_on"] == {"neutralad": ["wine"]}
    write(
        study, "methods: [knn, neutralad]\nreport: {leaderboard: true, developed_on: {neutralad: [cardio]}}"
    )
    (record,) = planner_for(study, datasets=["wine", "cardio"]).plan.studies
    assert record.report["developed_on"] == {"neutralad": ["cardio", "wine"]}


def test_a_cap_reaches_every_method_and_subsets_of_datasets_are_nested():
    study = """
datasets: [paper]
max_train_rows: 100
methods: {knn: , ocsvm: , goad: {most_datasets: 8}, icl: {most_datasets: 3}}
"""
    plan = planner_for(write("s.yaml", study), datasets=[], methods=["all", "lof"]).plan
    assert {fit.params["max_train_rows"] for fit in plan.fits.values()} == {100}
    covered = {}
    for cell in plan.studies[0].cells:
        covered.setdefault(cell.method, set()).add(cell.dataset)
    assert [len(covered[name]) for name in ("icl", "goad", "lof")] == [3, 8, 20]
    assert covered["icl"] < covered["goad"]


def test_naming_datasets_gives_a_costly_method_none_that_the_study_spared_it():
    study = write("s.yaml", "datasets: [paper]\nmethods: {knn: , icl: {most_datasets: 3}}")

    def covered(method, **flags):
        fits = planner_for(study, **flags).plan.fits.values()
        return {fit.split.dataset for fit in fits if fit.setting.method == method}

    drawn = covered("icl", datasets=[])
    kept, spared = min(drawn), min(covered("knn", datasets=[]) - drawn)
    assert covered("icl", datasets=[kept, spared]) == {kept}
    with pytest.warns(UserWarning, match="Left out.*add -m icl"):
        assert covered("icl", datasets=[spared]) == set()
    assert covered("icl", datasets=[spared], methods=["all", "icl"]) == {spared}


def test_each_suite_may_have_its_own_protocol():
    study = "datasets: [wine, ALLPatientData]\nprotocols: {oddbench: given}\nmethods: [knn]"
    fits = planner_for(write("s.yaml", study), datasets=[]).plan.fits.values()
    assert {fit.split.dataset: fit.split.protocol for fit in fits} == {
        "wine": "fair",
        "ALLPatientData": "given",
    }


def test_a_files_own_split_is_contaminated_as_far_as_its_anomalies_reach():
    rows = np.random.default_rng(0).normal(size=(160, 3))
    labels = np.arange(60) < 8  # 5% takes 5 of them, and 10% would take 11.
    np.savez("own.npz", train=rows[:100], train_labels=np.zeros(100), test=rows[100:], test_labels=labels)
    study = (
        "datasets: own.npz\nseeds: 0\nprotocol: given\ntrain_contamination: [0, 0.05, 0.1]\nmethods: [knn]"
    )
    fits = train_inline(write("s.yaml", study)).set_index("train_contamination")
    assert fits["status"].to_dict() == {0: "ok", 0.05: "ok", 0.1: "skipped"}
    tested = [
        sweeps.load_scores("results", fits.loc[share, "key"]).query("role == 'test'") for share in (0, 0.05)
    ]
    assert tested[0]["row"].tolist() == tested[1]["row"].tolist()
    assert tested[0]["label"].sum() == 3
    assert json.loads(fits.loc[0, "params"]) == json.loads(fits.loc[0.05, "params"])


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        ("benchmark -m lof --published-settings", "--published-settings"),
        ("benchmark -m lof --select test", "--select"),
        ("benchmark -m lof --label y --sep ;", "--sep"),
    ],
)
def test_a_flag_that_can_have_no_effect_says_so(mcm, flags, idle):
    finished = mcm(f"run {flags} -d wine --seeds 0 --executor inline --no-report")
    assert (finished.status, f"{idle} has no effect" in finished.err) == (0, True)
