import math
from collections import Counter

import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

from sweeps.execution.ray.tune import interleaved, resources_of
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.registry import built_in_methods
from sweeps.planning import packing, search
from sweeps.planning.design import design_studies
from sweeps.planning.estimates import TYPICAL_RATES, TimeModel
from sweeps.planning.planner import Planner
from sweeps.store.records import Cell
from sweeps.store.selection import Result, choose
from sweeps.studies.loading import built_in_studies
from sweeps.studies.request import Request
from sweeps.studies.schema import Range


def planner_for(*studies, device="cpu", **options):
    request = Request(list(studies), **{"datasets": ["wine"], "seeds": [0], **options})
    published = request.published_settings
    return Planner(
        design_studies(request), request.overrides, device=device, precision="fp32", published=published
    )


def columns_of(planner, merit=lambda fit: 0.5):
    """Each column's parameters, once every stage has results."""
    results = {}
    while len((plan := planner.plan(results)).fits.keys() - results):
        results |= {key: Result("ok", 0.5, merit(fit), 0.5, 0.5) for key, fit in plan.fits.items()}
    return {cell.column: plan.fits[cell.keys[0][0]].params for cell in plan.studies[-1].cells}


def key_of(method="mcm", protocol="released", precision="fp32", seed=42, **params):
    return Fit(
        SplitSpec("wine", "abc", protocol, seed),
        built_in_methods()[method].setting(params, protocol, precision),
    ).key


def test_keys_are_pinned():
    """Stored results hang on these. If this fails, users' fits would all be trained again."""
    assert [key_of(), key_of("lof", "fair"), next(iter(planner_for("quickstart").plan({}).fits))] == [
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
    assert (
        planner_for("tuning", device="cuda").plan({}).fits.keys()
        == planner_for("tuning").plan({}).fits.keys()
    )


@pytest.mark.parametrize("name", built_in_studies())
def test_every_built_in_study_plans(name):
    assert columns_of(planner_for(name))


def test_variants_wait_for_tuning_and_start_from_its_winner():
    planner = planner_for("ablation", overrides={"diversity_weight": [5, 50], "epochs": [3]})
    first = planner.plan({})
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
    plan = planner_for("batch-size", datasets=["cardio"], published_settings=True).plan({})
    assert {
        (f.params["lr"], f.params["diversity_weight"], f.params["n_masks"]) for f in plan.fits.values()
    } == {(0.05, 100, 10)}
    assert len(plan.fits) == 5
    assert "tuning" not in [
        study.name for study in planner_for("paper", published_settings=True).plan({}).studies
    ]


def test_choosing_a_method_drops_the_stages_that_it_does_not_need():
    plan = planner_for("paper", methods=["goad"]).plan({})
    assert [study.name for study in plan.studies] == ["benchmark", "contamination", "anomaly-types"]
    assert {fit.setting.method for fit in plan.fits.values()} == {"goad"}


def test_the_leaderboard_gives_equal_budgets_and_tries_each_default():
    plan = planner_for("leaderboard").plan({})
    tried = Counter(fit.setting.method for fit in plan.fits.values())
    assert tried == dict.fromkeys(built_in_methods(), 12) | {"mcm-auto": 1, "ecod": 1, "norm": 4}
    for cell in plan.studies[0].cells:
        default = built_in_methods()[cell.method].setting({}, "fair", "fp32")
        assert plan.fits[cell.untuned_keys[0]].setting.identity == default.identity


@given(st.integers(1, 30))
def test_random_search_stays_in_range_and_a_larger_budget_only_adds(count):
    space = {
        "lr": Range(low=1e-4, high=0.1, log=True),
        "k": Range(low=2, high=9, whole=True),
        "s": ["a", "b"],
    }
    default = search.default_setting(space, {"lr": 0.5, "k": 3, "s": "b"})
    settings = search.sample(space, default, count)
    assert settings[0] == {"lr": 1e-4, "k": 3, "s": "b"}
    assert settings == search.sample(space, default, 30)[:count]
    assert all(1e-4 <= setting["lr"] <= 0.1 and setting["k"] in range(2, 10) for setting in settings)


def test_optuna_goes_round_by_round_towards_the_optimum():
    study = (
        "sampler: optuna\nbudget: 32\nselect: test\nmethods: {mcm: {search: {lr: {low: 1e-6, high: "
        "1, log: true}}}}"
    )
    planner, results, rounds = planner_for(write("s.yaml", study)), {}, []
    while new := {key: fit for key, fit in planner.plan(results).fits.items() if key not in results}:
        rounds.append([abs(math.log10(fit.params["lr"]) + 1) for fit in new.values()])
        results |= {key: Result("ok", 0, 1 - gap / 6, 0, 0) for key, gap in zip(new, rounds[-1], strict=True)}
    assert len(rounds) == 4
    assert sum(rounds[-1]) < sum(rounds[0]) / 2


def picks(rule, by_seed):
    """`by_seed` holds a (test, validation, probe) triple or a status for each seed and setting."""
    keys = [[f"{seed}-{at}" for at in range(len(row))] for seed, row in enumerate(by_seed)]
    results = {
        key: Result(value, 1, 1, 1, 1) if isinstance(value, str) else Result("ok", 0, *value)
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


def packs_for(*studies, device, workers, **options):
    fits = planner_for(*studies, device=device, **options).plan({}).fits
    sources = design_studies(Request(["tuning"]))[0].sources
    estimator = TimeModel(built_in_methods(), sources, device, TYPICAL_RATES[device])
    packs = packing.make_packs(fits.values(), estimator, {"cpu": workers, "cuda": workers})
    assert sorted(fit.key for pack in packs for fit in pack.fits) == sorted(fits)
    return packs


@pytest.mark.parametrize("workers", [1, 16])
def test_packs_are_short_longest_first_and_enough_for_every_worker(workers):
    packs = packs_for("benchmark", device="cuda", workers=workers, datasets=["paper"], seeds=[0, 1, 2])
    assert [pack.seconds for pack in packs] == sorted((pack.seconds for pack in packs), reverse=True)
    assert all(pack.seconds <= packing.LONGEST_SECONDS or len(pack.fits) == 1 for pack in packs)
    assert sum(pack.device == "cuda" for pack in packs) >= 4 * workers
    assert max(len({fit.split.seed for fit in pack.fits}) for pack in packs if pack.method.name == "mcm") == 3
    asked = {pack.method.name: resources_of(pack) for pack in packs}
    assert (asked["lof"], asked["icl"]) == ({"CPU": 1}, {"GPU": 0.5})
    assert {pack.device for pack in interleaved(packs)[:2]} == {"cpu", "cuda"}


def test_the_epochs_study_is_one_training_run():
    (pack,) = packs_for("epochs", device="cpu", workers=8, published_settings=True)
    assert len({pack.method.lineage(fit) for fit in pack.fits}) == 1
