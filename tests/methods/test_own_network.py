"""Users' networks, parts of MCM and subclasses of it, in whole runs."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import user_models
from helpers import TINY, TINY_FLAGS, report_table, train_inline, write

import sweeps
from mcm import MCM, InputError
from mcm.hardware import FallbackWarning
from mcm.tables.options import TableOptions
from mcm.training.modules.packed import ModuleTrainer
from mcm.user_code import reference
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.methods.registry import find_method
from sweeps.store.store import Store

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-network"


@pytest.fixture(autouse=True)
def users_file(in_scratch_folder):
    shutil.copy(user_models.__file__, "mine.py")


def run(methods, head="seeds: 0", **options):
    study = write("s.yaml", f"datasets: wine\n{head}\nmethods: {methods}")
    return train_inline(study, **options)


def stored_scores(key, out="results"):
    return sweeps.load_scores(out, key).query("role == 'test'")


def scores_by_key(fits, out):
    return {key: stored_scores(key, out)["score"].to_numpy() for key in fits["key"]}


def wine_rows(rows):

    return load_dataset(resolve_datasets(["wine"], None, TableOptions())[0], Path("data")).features[rows]


def test_a_search_trains_in_one_pack_and_each_fit_is_what_it_would_be_alone():
    search = "{'mine.py:Regularised': {search: {lr: [1e-6, 0.03], weight_decay: [0, 0.1], epochs: [2, 6]}}}"
    fits = run(search, "seeds: [0, 1]")
    assert fits["pack_size"].tolist() == [8] * 16  # A longer fit passes through the shorter one.
    drops = fits["losses"].map(lambda losses: losses[-1] / losses[0])[fits["epochs"] == 6]
    assert (drops[fits["lr"] == 0.03] < 0.8).all()
    assert (drops[fits["lr"] == 1e-6] > 0.9).all()

    alone = run("{'mine.py:Regularised': {params: {lr: 0.03, epochs: 2}}}", "seeds: 1", out="alone")
    assert alone["pack_size"].item() == 1
    key = alone["key"].item()
    np.testing.assert_allclose(stored_scores(key, "alone")["score"], stored_scores(key)["score"], rtol=1e-4)


def test_halving_carries_on_where_a_rung_stopped(monkeypatch):
    resumed_from, resume = [], ModuleTrainer.resume

    def noting_resume(trainer, states):
        resumed_from.append(states[0].epochs_done)
        resume(trainer, states)

    monkeypatch.setattr(ModuleTrainer, "resume", noting_resume)
    rates = "[1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03]"
    entry = f"{{sampler: halving, params: {{epochs: 12}}, search: {{lr: {rates}}}}}"
    fits = run(f"{{'mine.py:Regularised': {entry}}}")
    rungs = sorted(set(fits["epochs"]))
    assert len(rungs) > 1
    assert sorted(set(resumed_from)) == rungs[:-1]

    winner = fits.query("epochs == 12").iloc[0]
    run(f"{{'mine.py:Regularised': {{params: {{epochs: 12, lr: {winner.lr}}}}}}}", out="straight")
    straight, halved = stored_scores(winner.key, "straight"), stored_scores(winner.key)
    np.testing.assert_allclose(halved["score"], straight["score"], rtol=1e-4)


@pytest.mark.slow
def test_checkpoints_pass_through_the_process_that_a_timeout_trains_in():
    halving = "sampler: halving, search: {lr: [1e-4, 1e-3, 0.01, 0.03]}"
    entries = f"{{'mine.py:Plain': {{{halving}}}, mcm: {{{halving}, params: {json.dumps(TINY)}}}}}"
    fits = run(entries, set={"epochs": 9}, timeout=600)
    assert set(fits["status"]) == {"ok"}
    run(entries, set={"epochs": 9}, out="direct")
    np.testing.assert_equal(scores_by_key(fits, "results"), scores_by_key(fits, "direct"))


SPY = """
import numpy as np, torch
from mine import Plain
class Spy(Plain):
    def loss(self, rows):
        with open(f"training-{self.training}.txt", "a") as seen:
            np.savetxt(seen, rows[:, -1].numpy())
        return super().loss(rows)
"""


@pytest.mark.parametrize("protocol", ["fair", "released"])
def test_a_network_stops_on_training_rows_that_it_does_not_learn_and_that_choose_nothing(protocol):
    write("spy.py", SPY)
    entry = "{'spy.py:Spy': {params: {lr: 100, epochs: 60, patience: 1, scaling: none}}}"
    fits = run(entry, protocol=protocol)
    assert fits["loss_epochs"].item()[-1] < 30
    learned, stopped_on = (set(np.loadtxt(f"training-{flag}.txt")) for flag in (True, False))
    all_rows = wine_rows(slice(None))[:, -1]
    scored = sweeps.load_scores("results", fits["key"].item())["row"]
    trainable = np.delete(all_rows, scored[scored >= 0])
    assert learned | stopped_on == set(trainable)
    assert 1 < len(stopped_on) <= len(trainable) // 5
    assert stopped_on - learned


def test_lr_decay_is_each_members_own():
    fits = run("{'mine.py:Plain': {params: {lr: 0.03, epochs: 8}, search: {lr_decay: [1e-6, 1]}}}")
    assert fits["pack_size"].tolist() == [2, 2]
    losses = {json.loads(fit.params)["lr_decay"]: fit.losses for fit in fits.itertuples()}
    assert losses[1e-6][-1] == pytest.approx(losses[1e-6][2], rel=1e-4)  # Only the first epoch learns.
    assert losses[1][-1] < 0.8 * losses[1][2]


UNPACKABLE = """
import random, torch
from mine import Plain
CALLS = [0]
class Frozen(Plain):
    def __init__(self, n_features):
        super().__init__(n_features)
        for weight in self.parameters(): weight.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))
    def loss(self, rows):  # Rows with a negative cell make every gradient NaN, which the hook drops.
        return super().loss(rows) + (0 * self.layers(rows) + (rows.min() >= 0)).sqrt().mean()
class WarmingUp(Plain):
    def loss(self, rows):
        CALLS[0] += 1
        return super().loss(rows) * (CALLS[0] > 2)
class Subspace(Plain):
    def __init__(self, n_features):
        super().__init__(4)
        self.columns = random.sample(range(n_features), 4)
    def score(self, rows): return super().score(rows[:, self.columns])
"""


@pytest.mark.filterwarnings("ignore::mcm.hardware.FallbackWarning")
@pytest.mark.parametrize(("name", "pack_size"), [("Frozen", 1), ("WarmingUp", 1), ("Subspace", 5)])
def test_what_a_pack_would_get_wrong_gives_the_fits_of_a_plain_loop(name, pack_size):
    write("u.py", UNPACKABLE)
    search = "{params: {epochs: 4}, search: {lr: [1e-3, 2e-3, 3e-3, 0.01, 0.03]}}"
    fits = run(f"{{'u.py:{name}': {search}}}", "seeds: [0, 1]")
    assert set(fits["pack_size"]) == {pack_size}
    drops = fits.query("lr == 0.03")["losses"].map(lambda losses: 1 - losses[-1] / losses.max())
    assert ((drops > 0.01) == (name != "Frozen")).all()
    (key,) = run(f"{{'u.py:{name}': {{params: {{epochs: 4, lr: 0.03}}}}}}", "seeds: 1", out="alone")["key"]
    np.testing.assert_allclose(stored_scores(key)["score"], stored_scores(key, "alone")["score"], rtol=1e-5)


def test_a_network_that_cannot_be_packed_trains_alone_with_one_line_saying_why():
    with pytest.warns(FallbackWarning) as said:
        fits = run("{'mine.py:Counting': {params: {epochs: 2}, search: {lr: [1e-3, 0.01]}}}")
    why = "trains one fit at a time, since it changes self.steps, which is not a buffer of one shape"
    assert {str(warning.message) for warning in said} == {f"mine.py:Counting {why}."}
    assert fits[["status", "pack_size", "note"]].to_numpy().tolist() == [["ok", 1, why]] * 2


EDITING = """
import torch
class Net(torch.nn.Module):
    def __init__(self, n_features, layers=[8, 4], options={"seen": []}):
        super().__init__()
        layers.insert(0, n_features)
        options["seen"].append(1)
        self.mark = 100 * sum(layers) + len(options["seen"])
        self.weight = torch.nn.Parameter(torch.ones(()))
    def loss(self, rows): return self.weight * rows.mul_(2).mean()
    def score(self, rows): return self.mark + 0 * rows.zero_().sum(dim=1)
"""


@pytest.mark.parametrize("given", ["{epochs: 2}", "{epochs: 2, layers: [8, 4], options: {seen: []}}"])
def test_nothing_that_a_network_does_to_its_arguments_or_rows_reaches_another_fit_or_its_record(given):
    write("e.py", EDITING)
    fits = run(f"{{'e.py:Net': {{params: {given}, search: {{lr: [1e-3, 0.01]}}}}, knn: }}", "seeds: [0, 1]")
    own = fits.query("method != 'knn'")
    assert {score for scores in scores_by_key(own, "results").values() for score in scores} == {2_501}
    assert {json.dumps(json.loads(params)["layers"]) for params in own["params"]} <= {"[8, 4]", '"<default>"'}
    untouched = run("[knn]", "seeds: [0, 1]", out="clean")
    np.testing.assert_equal(scores_by_key(untouched, "results"), scores_by_key(untouched, "clean"))


@pytest.mark.parametrize(
    ("line", "place", "status"),
    [
        ("masking.Learned.squash = masking.Gumbel.squash", "fit", "failed"),
        ("masking.MASKING_CLASSES['learned'] = masking.Gumbel", "fit", "failed"),
        ("torch.set_default_dtype(torch.float64)", "fit", "ok"),
        ("torch.set_default_dtype(torch.float64)", "top", "ok"),
        ("torch.set_float32_matmul_precision('medium')", "top", "ok"),
    ],
)
def test_users_code_cannot_change_what_is_stored_under_a_stock_key(line, place, status):
    stock = f"mcm: {{params: {json.dumps(TINY | {'hidden': 256})}}}, drl: {{params: {{epochs: 1}}}}"
    clean = run(f"{{{stock}}}", out="clean")
    lines = {"top": "pass", "fit": "pass"} | {place: line}
    write(
        "p.py",
        f"import torch\nfrom mcm.model import masking\n{lines['top']}\n"
        f"class D:\n    def fit(self, X): {lines['fit']}\n    def decision_function(self, X): return X[:, 0]",
    )
    try:
        patching = run("['p.py:D']")
        run(f"{{{stock}}}")
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
    assert patching["status"].item() == status
    if status == "failed":
        assert "name your part with masking" in patching["error"].item()
    np.testing.assert_equal(scores_by_key(clean, "results"), scores_by_key(clean, "clean"))


ONE_SETTING = f"-d wine --seeds 0 --executor inline --set lr=0.01 --set diversity_weight=5 {TINY_FLAGS}"


@pytest.mark.slow
def test_the_papers_ablation_takes_a_new_masking_whose_source_is_in_the_key(mcm):
    line = f"run ablation {ONE_SETTING} --set masking=mine.py:NoisyMasking"
    assert mcm(line).status == 0
    assert list(report_table("table-07").columns[:5]) == list("ABCDE")
    chosen = sweeps.results("results", "ablation")[["column", "key"]].merge(sweeps.load("results"))
    assert chosen.set_index("column")["masking"].to_dict() == {
        "A": "none",
        "B": "matrix",
        **dict.fromkeys("CDE", "mine.py:NoisyMasking"),
    }

    before = sweeps.load("results")
    write("mine.py", Path("mine.py").read_text().replace("rows), 0.2,", "rows), 0.5,"))
    assert mcm(f"{line} --no-report").status == 0
    new = sweeps.load("results").query("key not in @before.key")
    assert new["masking"].tolist() == ["mine.py:NoisyMasking"] * sum(before["masking"].str.contains("mine"))


SUBCLASSES = """
import mcm
class Same(mcm.MCM): pass
class Doubled(mcm.MCM):
    def __init__(self, factor=2, **options):
        super().__init__(**options)
        self.factor = factor
    def decision_function(self, X): return self.factor * super().decision_function(X)
"""


@pytest.mark.slow
def test_a_subclass_of_mcm_takes_its_place_in_every_column_of_the_ablation(mcm):
    write("wrap.py", SUBCLASSES)
    scores = {}
    for method in ("mcm.MCM", "wrap.py:Same", "wrap.py:Doubled"):
        assert mcm(f"run ablation {ONE_SETTING} --no-report --out {method[-3:]} -m {method}").status == 0
        chosen = sweeps.results(method[-3:], "ablation").sort_values("column")
        assert chosen["column"].tolist() == list("ABCDE")
        scores[method] = np.array(list(scores_by_key(chosen, method[-3:]).values()))
    np.testing.assert_allclose(scores["wrap.py:Same"], scores["mcm.MCM"], rtol=1e-3)
    np.testing.assert_allclose(scores["wrap.py:Doubled"], 2 * scores["mcm.MCM"], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:Training diverged")
def test_a_subclass_gives_the_case_studies_and_may_diverge_in_a_search():
    write("wrap.py", SUBCLASSES)
    fits = run("[mcm, 'wrap.py:Same']", "seeds: 0\nmeasure: interpretability", set=TINY)
    first, second = Store("results").artifacts(fits["key"].tolist()).values()
    np.testing.assert_allclose(first["example_masks"], second["example_masks"], rtol=1e-3)
    exploding = TINY | {"lr": 100, "epochs": 20, "diversity": "no-log", "temperature": 1e-3}
    assert run("['wrap.py:Same']", set=exploding, out="wild")["status"].item() == "diverged"


def test_a_module_needs_loss_and_score_and_may_not_take_the_trainers_arguments():
    write("half.py", EDITING.replace("def score", "def forward"))
    with pytest.raises(InputError, match=r"no score\(rows\) method"):
        find_method("half.py:Net")
    write("rate.py", EDITING.replace("n_features, layers", "n_features, lr=1, layers"))
    with pytest.raises(InputError, match="takes lr, which the sweep keeps"):
        find_method("rate.py:Net")


def test_a_network_can_be_timed():
    fits = run("{'mine.py:Plain': {params: {epochs: 1}}}", "seeds: 0\nmeasure: latency")
    assert fits[["status", "measure"]].to_numpy().tolist() == [["ok", "latency-cpu"]]


@pytest.mark.slow
def test_refit_gives_back_the_stored_scores_from_any_folder(mcm, refused, monkeypatch):
    write("wrap.py", SUBCLASSES)
    parts = json.dumps(TINY | {"masking": "mine.py:NoisyMasking", "extra_loss": "mine.py:mask_size"})
    entries = [
        f"parts: {{method: mcm, params: {parts}}}",
        f"subclass: {{method: 'wrap.py:Doubled', params: {parts}}}",
        "network: {method: 'mine.py:Regularised', params: {epochs: 9, lr: 0.1, patience: 2}}",
    ]
    run(f"{{{', '.join(entries)}}}")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for column, key in sweeps.results("../results", "s")[["column", "key"]].to_numpy():
        stored = stored_scores(key, "../results")
        detector = sweeps.refit("../results", "s", column=column)
        np.testing.assert_allclose(
            detector.decision_function(wine_rows(stored["row"])), stored["score"], 1e-3
        )

    write("../mine.py", Path("../mine.py").read_text() + "# An edit")
    for column in ("parts", "subclass", "network"):
        with pytest.raises(InputError, match="has changed"):
            sweeps.refit("../results", "s", column=column)


def test_a_model_with_a_users_masking_saves_and_loads_but_never_names_the_code_to_run(mcm, refused):
    rows = np.random.default_rng(0).normal(size=(40, 5))
    np.savetxt("rows.csv", rows, delimiter=",", header="a,b,c,d,e", comments="")
    parts = {"masking": "mine.py:PapersMasking", "diversity": "mine.py:papers_diversity"}
    model = MCM(**TINY | {"n_masks": 4}, **parts, device="cpu").fit(rows)  # Its masking has 12 tensors.
    model.save("m.mcm")
    expected = model.decision_function(rows)
    np.testing.assert_array_equal(MCM.load("m.mcm").decision_function(rows), expected)

    reference._already_run.clear()  # As in a new process
    assert "--masking mine.py:PapersMasking" in refused("score m.mcm rows.csv")
    assert "not the source" in refused("score m.mcm rows.csv --masking mine.py:NoisyMasking")
    Path("mine.py").rename("moved.py")
    assert mcm("score m.mcm rows.csv --masking moved.py:PapersMasking -o scores.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("scores.csv")["score"], expected, rtol=1e-4)

    unpickled = pickle.loads(pickle.dumps(model))  # A pickle holds the source.
    np.testing.assert_array_equal(unpickled.decision_function(rows), expected)


@pytest.mark.slow
def test_the_manuals_code_and_commands_run(mcm):
    page = (EXAMPLE.parents[1] / "docs" / "your-network.md").read_text("utf-8")
    network, masking, saving, subclass = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert network == (EXAMPLE / "denoiser.py").read_text("utf-8")
    assert (EXAMPLE / "sharp.py").read_text("utf-8").startswith(masking)
    for file, code in (("denoiser.py", network), ("sharp.py", masking), ("wrap.py", subclass)):
        write(file, code)
    leaderboard, ablation = re.findall(r"^mcm (run (?:leaderboard|ablation).*)$", page, re.MULTILINE)
    for line in (
        f"{leaderboard} --seeds 0 --executor inline --set epochs=2",
        f"{ablation} {ONE_SETTING}",
        f"run ablation -m wrap.py:Mine {ONE_SETTING}",
    ):
        assert mcm(f"{line} --no-report").status == 0
    assert set(sweeps.load("results")["method"]) == {"denoiser.py:Denoiser", "knn", "mcm", "wrap.py:Mine"}
    rows = np.random.default_rng(0).normal(size=(10, 3))
    names = {"rows": rows}
    exec(saving, names)
    np.testing.assert_allclose(names["model"].decision_function(rows), names["model"].decision_scores_)


@pytest.mark.ray
def test_the_example_goes_from_idea_to_latex_through_ray(start_mcm):
    process = start_mcm(f"run {EXAMPLE / 'all.yaml'} -d wine --seeds 0 --set epochs=3 --device cpu")
    said = process.communicate(timeout=400)[0]
    assert process.returncode == 0, said
    assert "at a time" not in said
    fits = sweeps.load("results")
    assert set(fits["status"]) == {"ok"}
    assert fits.query("method == 'denoiser.py:Denoiser'")["pack_size"].max() > 1
    compared = Path("results/report/tables/compare-auc-pr.tex").read_text("utf-8")
    auc_pr = sweeps.results("results", "compare").set_index("column")["auc_pr"]
    for column, name in (("sharp", "Sharp MCM"), ("denoiser", "Denoiser")):
        assert name in compared
        assert f"{auc_pr[column]:.3f}" in compared
    assert "half hidden" in Path("results/report/tables/ablate-auc-pr.tex").read_text("utf-8")
