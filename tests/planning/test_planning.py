import math
import random
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from planning_helpers import planner_for, rounds_of

from sweeps.data.sources import catalogue
from sweeps.execution.cluster import Cluster
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.registry import built_in_methods
from sweeps.planning import packing
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.planning.samplers import rungs
from sweeps.planning.space import Space
from sweeps.store.records import Cell
from sweeps.store.selection import Scorecard, choose
from sweeps.store.upgrade import FormerKeys
from sweeps.studies.loading import built_in_studies
from sweeps.studies.request import Request
from sweeps.studies.schema import Range


def columns_of(planner, merit=lambda fit: 0.5):
    """Each column's parameters, once every stage has results."""
    rounds_of(planner, merit)
    return {cell.column: planner.plan.fits[cell.keys[0][0]].params for cell in planner.plan.studies[-1].cells}


def key_of(method="mcm", protocol="released", precision="fp32", seed=42, **params):
    return Fit(
        SplitSpec("wine", "abc", protocol, seed),
        built_in_methods()[method].setting(params, protocol, precision),
    ).key


def test_keys_are_pinned():
    """Stored results hang on these. If this fails, users' fits would all be trained again."""
    planned = planner_for("tuning", overrides={"lr": [0.001], "diversity_weight": [5]}).plan.fits
    assert [key_of(), key_of("lof", "fair"), *planned] == [
        "a658154adceef7186da04b17e8abfeb6",
        "ceacb9c7018e73cc9889d1bf171dda4c",
        "ca34051b365ec97328ad3fc4a915afc8",
    ]


def test_keys_hash_what_decides_a_result_and_nothing_else():
    assert key_of(diversity_weight=20) == key_of(diversity_weight=20.0) == key_of(noise=0) == key_of()
    assert key_of(masking="matrix", diversity_weight=1) == key_of(masking="matrix", diversity_weight=5)
    assert key_of("lof", precision="bf16") == key_of("lof")
    others = [key_of(), key_of(precision="bf16"), key_of(seed=0), key_of(protocol="fair"), key_of(noise=0.1)]
    assert len(set(others)) == len(others)
    assert planner_for("tuning", device="cuda").plan.fits.keys() == planner_for("tuning").plan.fits.keys()


@pytest.mark.parametrize("name", built_in_studies())
def test_every_built_in_study_plans(name):
    planner = planner_for(name, datasets=[] if name == "paper-small" else ["wine", "wbc"])
    rounds_of(planner)
    cells = [cell for study in planner.plan.studies for cell in study.cells]
    assert cells
    assert all(cell.keys for cell in cells if cell.method != "ensemble")  # Those wait for their members.


def test_a_cap_for_processors_reaches_only_its_dataset_and_can_be_lifted():
    def caps(**options):
        plan = planner_for("published", datasets=["census", "wine"], methods=["mcm"], **options).plan
        return {fit.split.dataset: fit.params["max_train_rows"] for fit in plan.fits.values()}

    assert caps() == {"census": 5_000, "wine": 0}
    assert caps(device="cuda") == caps(overrides={"max_train_rows": [0]}) == {"census": 0, "wine": 0}


def test_variants_wait_for_tuning_and_start_from_its_winner():
    planner = planner_for("ablation", overrides={"diversity_weight": [5, 50], "epochs": [3]})
    first = planner.plan
    assert (len(first.fits), first.studies[0].waiting) == (12, 4)
    columns = columns_of(
        planner, lambda fit: (fit.params["lr"], fit.params["diversity_weight"]) == (0.05, 50)
    )
    shown = {
        task: [columns[task][name] for name in ("masking", "n_masks", "diversity_weight", "lr", "epochs")]
        for task in "ABCD"
    }
    assert shown == {
        "A": ["none", 1, 0, 0.05, 3],
        "B": ["matrix", 15, 0, 0.05, 3],
        "C": ["learned", 1, 0, 0.05, 3],
        "D": ["learned", 15, 0, 0.05, 3],
    }


def test_overrides_never_replace_a_studys_own_axis():
    columns = columns_of(planner_for("diversity-weight", overrides={"diversity_weight": [7], "lr": [0.02]}))
    assert {name: (p["diversity_weight"], p["lr"]) for name, p in columns.items()} == {
        str(weight): (weight, 0.02) for weight in (1, 5, 10, 20, 50, 100)
    }


def test_a_bare_key_is_mcms_but_epochs_goes_to_every_method_that_has_it():
    columns = columns_of(
        planner_for("benchmark", overrides={"goad.epochs": [9], "epochs": [2], "lr": [0.02]})
    )
    assert [columns[name].get("epochs") for name in ("mcm", "icl", "goad", "lof")] == [2, 2, 9, None]
    assert (columns["mcm"]["lr"], columns["goad"]["lr"]) == (0.02, 1e-3)
    assert (columns["mcm"]["scaling"], columns["lof"]["scaling"]) == ("none", "standard")


def test_published_settings_skip_tuning():
    plan = planner_for("batch-size", datasets=["cardio"], published_settings=True).plan
    assert {
        (f.params["lr"], f.params["diversity_weight"], f.params["n_masks"]) for f in plan.fits.values()
    } == {(0.05, 100, 10)}
    assert len(plan.fits) == 5
    assert "tuning" not in [
        study.name for study in planner_for("paper", published_settings=True).plan.studies
    ]


def test_choosing_a_method_drops_the_stages_that_it_does_not_need():
    plan = planner_for("paper", methods=["goad"]).plan
    assert [study.name for study in plan.studies] == ["benchmark", "contamination", "anomaly-types"]
    assert {fit.setting.method for fit in plan.fits.values()} == {"goad"}


def test_the_leaderboard_gives_equal_budgets_and_tries_each_default():
    plan = planner_for("leaderboard").plan
    tried = Counter(fit.setting.method for fit in plan.fits.values())
    entered = built_in_methods().keys() - {"autoencoder", "dte-np", "gmm", "tccm"}
    assert tried == dict.fromkeys(entered, 12) | {"mcm-auto": 1, "ecod": 1, "norm": 4}
    for cell in plan.studies[0].cells:
        default = built_in_methods()[cell.method].setting({}, "fair", "fp32")
        assert plan.fits[cell.untuned_keys[0]].setting.identity == default.identity


@given(st.integers(1, 30))
def test_random_search_stays_in_range_and_a_larger_budget_only_adds(count):
    space = Space(
        {"lr": Range(low=1e-4, high=0.1, log=True), "k": Range(low=2, high=9, whole=True), "s": ["a", "b"]}
    )
    default = space.default({"lr": 0.5, "k": 3, "s": "b"})
    settings = space.sample(default, count, repr)
    assert settings[0] == {"lr": 1e-4, "k": 3, "s": "b"}
    assert settings == space.sample(default, 30, repr)[:count]
    assert all(1e-4 <= setting["lr"] <= 0.1 and setting["k"] in range(2, 10) for setting in settings)


def test_optuna_goes_round_by_round_towards_the_optimum():
    study = (
        "sampler: optuna\nbudget: 32\nselect: test\nmethods: {mcm: {search: {lr: {low: 1e-6, high: "
        "1, log: true}}}}"
    )

    def gap(fit):
        return abs(math.log10(fit.params["lr"]) + 1)

    rounds = [
        [*map(gap, fits)] for fits in rounds_of(planner_for(write("s.yaml", study)), lambda f: 1 - gap(f) / 6)
    ]
    assert len(rounds) == 4
    assert sum(rounds[-1]) < sum(rounds[0]) / 2


def picks(rule, by_seed):
    """`by_seed` holds a (test, validation, probe) triple or a status for each seed and setting."""
    keys = [[f"{seed}-{at}" for at in range(len(row))] for seed, row in enumerate(by_seed)]
    results = {
        key: Scorecard(value, 1, 1, 1, 1) if isinstance(value, str) else Scorecard("ok", 0, *value)
        for names, row in zip(keys, by_seed, strict=True)
        for key, value in zip(names, row, strict=True)
    }
    return choose(rule, Cell("d", "c", "c", "mcm", keys), results)


def test_each_rule_reads_its_own_criterion_and_only_test_pools_seeds():
    by_seed = [
        [(0.9, 0.1, 0.2), (0.6, 0.5, 0.1), (0.1, 0.2, 0.9)],
        [(0.2, 0.9, 0.2), (0.6, 0.5, 0.8), (0.1, 0.2, 0.3)],
    ]
    assert [picks(rule, by_seed) for rule in ("test", "validation", "label-free")] == [[1, 1], [1, 0], [2, 1]]


def test_unsound_fits_never_win_and_ties_go_to_grid_order():
    low, high = (0.3,) * 3, (0.99,) * 3
    assert picks("test", [["diverged", high, low, low], ["failed", "diverged", low, low]]) == [2, 2]
    assert picks("label-free", [[(math.nan,) * 3, low]]) == [1]


def packs_for(*studies, device, workers, in_order=False, **options):
    plan = planner_for(*studies, device=device, **options).plan
    queue = packing.PackQueue(TimeModel(built_in_methods(), catalogue(), device), plan, in_order=in_order)
    queue.add(plan.fits.values())
    packs = list(queue.drain({"cpu": workers, "cuda": workers}))
    assert sorted(fit.key for pack in packs for fit in pack.fits) == sorted(plan.fits)
    return packs


@pytest.mark.parametrize("workers", [1, 16])
def test_cpu_packs_are_short_and_enough_for_every_worker_and_the_longest_fit_goes_first(workers):
    packs = packs_for("benchmark", device="cpu", workers=workers, datasets=["paper"], seeds=[0, 1, 2])
    too_long = [pack for pack in packs if pack.seconds > 1.1 * packing.LONGEST_SECONDS and len(pack.fits) > 1]
    # Only its steps are so small that a longer stack saves time on a CPU.
    assert {pack.method.name for pack in too_long} <= {"autoencoder"}
    assert len(packs) >= 4 * workers
    assert packs[0].dataset == "fraud"


def test_a_run_that_may_end_early_takes_its_entries_in_their_order():
    packs = packs_for("portfolio", device="cpu", workers=1, in_order=True, datasets=["cardio"])
    methods = [name for name, _ in groupby(pack.method.name for pack in packs)]
    assert methods == ["mcm-auto", "knn", "ocsvm", "mcm", "lof", "iforest"]


def test_a_gpu_is_filled_even_where_that_takes_long_and_a_lone_fit_is_priced_as_one():
    packs = packs_for("tuning", device="cuda", workers=2, datasets=["paper"], seeds=[0, 1, 2])
    assert min(len(pack.fits) for pack in packs) >= 4
    assert max(len({fit.split.seed for fit in pack.fits}) for pack in packs) == 3

    def seconds_per_fit(n_seeds):
        options = {
            "datasets": ["wbc"],
            "seeds": [*range(n_seeds)],
            "overrides": {"lr": [0.1], "diversity_weight": [1]},
        }
        (pack,) = packs_for("tuning", device="cuda", workers=1, **options)
        return pack.seconds / n_seeds - 0.02  # Less metrics and storing

    # The prototype took 0.143 s alone, and 0.028 s in a pack of 30.
    assert [seconds_per_fit(1), seconds_per_fit(30)] == pytest.approx([0.143, 0.028], rel=0.1)


def test_packs_ask_for_their_device_and_their_memory():
    packs = packs_for("benchmark", device="cuda", workers=2, datasets=["wine", "census"])
    cluster = Cluster([{"CPU": 4, "GPU": 1, "memory": 12 * 2**30}])
    asked = {(pack.method.name, pack.dataset): cluster.request(pack) for pack in packs}
    assert asked["lof", "wine"] == {"CPU": 1, "memory": 2**29}
    assert asked["icl", "census"] == {"GPU": 0.5, "memory": 4 * 2**30}
    assert asked["ecod", "census"]["memory"] == 12 * 2**30  # More would never be scheduled.


def test_the_epochs_study_is_one_training_run():
    (pack,) = packs_for("epochs", device="cpu", workers=8, published_settings=True)
    assert len({pack.method.lineage(fit) for fit in pack.fits}) == 1


def by_lr(fit):
    return 1 - abs(math.log10(fit.params["lr"]) + 2 + fit.split.seed) / 9


@pytest.mark.parametrize("select", ["test", "label-free"])
def test_halving_keeps_the_best_settings_of_each_rung(select):
    study = write("s.yaml", f"""
sampler: halving
select: {select}
methods:
  mcm: {{search: {{lr: [1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1], diversity_weight: [1, 5, 10, 20, 50, 100]}}}}
""")  # fmt: skip
    planner = planner_for(study, seeds=[0, 2])
    rounds = rounds_of(planner, by_lr)
    assert [(len(fits), {fit.params["epochs"] for fit in fits}) for fits in rounds] == [
        (72, {22}),
        (24, {67}),
        (16, {200}),
    ]
    best = {0: 0.01, 2: 1e-4} if select == "label-free" else {0: 1e-4, 2: 1e-4}
    assert sum(fit.params["lr"] == best[fit.split.seed] for fit in rounds[-1]) == 12  # With each λ
    (record,) = planner.plan.studies
    assert record.keys() == planner.plan.fits.keys()
    assert (record.cells[0].tried, record.waiting) == (36, 0)
    assert all(planner.plan.fits[planner.plan.follows[fit.key]].params["epochs"] == 67 for fit in rounds[-1])


@given(st.integers(6, 500), st.integers(18, 1_000))
def test_halving_trains_at_most_two_fifths_of_the_grids_epochs(n_settings, epochs):
    counts, lengths = zip(*rungs(n_settings, epochs), strict=True)
    assert (counts[0], lengths[-1]) == (n_settings, epochs)
    assert sum(counts * np.diff([0, *lengths])) <= 0.4 * n_settings * epochs


@pytest.mark.parametrize("sampler", ["grid", "random", "optuna", "halving"])
def test_a_plan_does_not_depend_on_the_order_in_which_results_arrive(sampler):
    study = write("s.yaml", f"""
sampler: {sampler}
budget: 9
round_size: 3
methods:
  full: {{method: dagmm, search: {{lr: [1e-4, 1e-3, 0.01, 0.1], n_components: [2, 4, 8]}}}}
  wide: {{method: dagmm, start: tuned, axes: {{code: [2, 3]}}}}
  same: {{method: dagmm, start: tuned}}
""")  # fmt: skip
    at_once, one_by_one = (planner_for(study, seeds=[0, 1]) for _ in range(2))
    rounds_of(at_once, by_lr)
    generator = random.Random(0)
    while new := [fit for key, fit in one_by_one.plan.fits.items() if key not in one_by_one._results]:
        fit = generator.choice(new)
        one_by_one._results[fit.key] = at_once._results[fit.key]
        one_by_one.advance()
    one_by_one.combine()
    resumed = planner_for(study, seeds=[0, 1], results=at_once._results)
    assert one_by_one.plan.studies == at_once.plan.studies == resumed.plan.studies
    full, wide, _, same = at_once.plan.studies[0].cells
    assert same.keys == full.keys
    for seed, (key,) in enumerate(wide.keys):
        winner = max((at_once.plan.fits[key] for key in full.keys[seed]), key=by_lr)
        assert at_once.plan.fits[key].params == winner.params | {"code": 2}


def test_a_tuned_start_finds_its_search_in_the_entry_or_in_another_study():
    write("tune.yaml", "methods: {knn: {search: {n_neighbors: [3, 7]}}}")
    write("vary.yaml", "methods: {knn: {start: tuned, axes: {scaling: [none, minmax]}}}")
    write(
        "own.yaml",
        "methods: {knn: {start: tuned, search: {n_neighbors: [2, 4], scaling: [none]}, "
        "variant: {scaling: minmax}}}",
    )
    most = lambda fit: fit.params["n_neighbors"] / 10  # noqa: E731
    assert {p["n_neighbors"] for p in columns_of(planner_for("tune.yaml", "vary.yaml"), most).values()} == {7}
    own = columns_of(planner_for("tune.yaml", "own.yaml"), most)["knn"]
    assert (own["n_neighbors"], own["scaling"]) == (4, "minmax")


def methods_by_study(*studies, methods):
    return {s.name: {c.method for c in s.cells} for s in planner_for(*studies, methods=methods).plan.studies}


def test_chosen_methods_join_every_comparison_and_no_study_of_one_method():
    assert methods_by_study("benchmark", "contamination", methods=["lof", "knn"]) == {
        "benchmark": {"lof", "knn"},
        "contamination": {"lof", "knn"},
    }
    assert methods_by_study("benchmark", "ablation", methods=["mcm", "knn"]) == {
        "benchmark": {"mcm", "knn"},
        "ablation": {"mcm"},
    }
    assert methods_by_study("quickstart", methods=["all", "knn"]) == {"quickstart": {"mcm", "knn"}}


def test_studies_may_include_the_same_third_and_share_a_file_name():
    for folder in "ab":
        Path(folder).mkdir()
        write(f"{folder}/all.yaml", "include: [../common.yaml]")
    write("common.yaml", "datasets: [mine.npz]\nmethods: [knn]")
    write("all.yaml", "seeds: [7]\ninclude: [a/all.yaml, b/all.yaml]")
    (study,) = planner_for("all.yaml", seeds=[]).plan.studies
    assert (study.name, study.seeds) == ("common", [7])


def test_a_timing_belongs_to_its_hardware_and_a_first_release_one_is_kept_there():
    designs = design_studies(Request(["latency"]))

    def first_key(name, timed_on):
        stored = pd.DataFrame({"key": [*timed_on], "device_name": [*timed_on.values()]})
        former = FormerKeys(stored.assign(measure="latency-cpu", status="ok"), set(timed_on), [])
        planner = Planner(designs, Hardware(names={"cpu": name}), {}, former.stored_as)
        return next(iter(planner.plan.fits.values()))

    old = replace(first_key("EPYC", {}), marks=()).key
    assert len({old, first_key("EPYC", {}).key, first_key("Xeon", {}).key}) == 3
    assert first_key("EPYC", {old: "EPYC"}).key == old != first_key("Xeon", {old: "EPYC"}).key


@pytest.mark.parametrize(
    ("method", "params", "protocol", "n_features", "moved"),
    [
        ("mcm", {"precision": "bf16"}, "fair", 127, False),
        ("mcm", {"precision": "bf16"}, "fair", 128, True),
        ("mcm", {"precision": "fp32"}, "fair", 500, False),
        ("lof", {}, "fair", 9, False),
        ("lof", {"scaling": "none"}, "fair", 9, True),
        ("ecod", {}, "released", 9, False),
        ("ecod", {}, "fair", 9, True),
    ],
)
def test_only_results_that_a_correction_moves_get_new_keys(method, params, protocol, n_features, moved):
    method = built_in_methods()[method]
    assert bool(method.marks(method.setting(params, protocol, "fp32").params, protocol, n_features)) == moved
