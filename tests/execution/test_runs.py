"""Whole runs through the inline executor."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, TINY_FLAGS, free_port, report_table, run_inline, train_inline, write
from sklearn.metrics import average_precision_score

import sweeps
from mcm.model.config import DIVERSITIES, MASKINGS, STRUCTURES
from mcm.training.trainer import Trainer
from sweeps.data.sources import catalogue
from sweeps.execution import worker
from sweeps.methods.mcm import latency, masked

QUICK = f"run quickstart --protocol released --executor inline {TINY_FLAGS}"


def test_a_run_prints_its_table_and_a_second_one_trains_nothing(mcm):
    status, out, _ = mcm(QUICK)
    assert status == 0
    assert re.search(r"wine .* 0\.9538 +0\.9335", out)
    assert "chosen on test labels" in out
    fits = pd.read_parquet("results/fits")
    assert len(fits) == 18
    assert report_table("quickstart").loc["wbc", "AUC-PR"] == pytest.approx(
        fits.query("dataset == 'wbc'")["auc_pr"].max()
    )
    before = {path: path.stat().st_mtime_ns for path in Path("results").rglob("*")}
    assert "Trained 0 fits" in mcm(QUICK).out
    assert before == {path: path.stat().st_mtime_ns for path in Path("results").rglob("*")}
    assert mcm("status results").status == 0


@pytest.mark.slow
def test_in_the_quickstart_every_fit_learns_and_the_rules_stand_side_by_side(mcm):
    status, out, _ = mcm("run quickstart -d wine --executor inline --no-report")
    fits = sweeps.load("results")
    assert (status, len(fits)) == (0, 9)
    assert all(losses[-1] < 0.6 * losses[0] for losses in fits["losses"])
    default = fits.query("lr == 0.001 and diversity_weight == 20")["auc_pr"].item()
    auto, best = sweeps.results("results")["auc_pr"].item(), fits["auc_pr"].max()
    assert re.search(f"{default:.4f} +{auto:.4f} .* {best:.4f} +{best - auto:.4f}", out)


def test_no_report_prints_the_table_and_leaves_the_files_for_later(mcm):
    status, out, _ = mcm("run benchmark -d wine -m lof --seeds 0 --executor inline --no-report")
    assert (status, Path("results/report").exists()) == (0, False)
    stored = sweeps.load("results")["auc_pr"].item()
    assert f"{stored:.4f}" in out
    assert mcm(re.search("mcm (report .*)", out)[1]).status == 0
    assert report_table("table-01").loc["wine", "lof"] == pytest.approx(stored)


@pytest.mark.slow
def test_dry_run_counts_stages_and_writes_nothing(mcm):
    line = f"run ablation -d wine --seeds 0 --executor inline --no-report {TINY_FLAGS}"
    out = mcm(f"{line} --dry-run").out
    assert re.search(r"tuning +36 +0 +36 +[\d.]+ s", out)
    assert re.search(r"ablation +4 +0 +4", out)
    assert not Path("results").exists()
    mcm(line)
    assert re.search(r"All +40 +40 +0", mcm(f"{line} --dry-run").out)


@pytest.mark.slow
@pytest.mark.figures
def test_a_cut_down_paper_makes_every_table_and_figure(mcm, monkeypatch):
    monkeypatch.setattr(latency, "free_bytes", lambda device: 2**26)
    for name, size in {"SYNTHETIC_NORMALS": 400, "SYNTHETIC_ANOMALIES": 40, "_MOST_COMPONENTS": 2}.items():
        monkeypatch.setattr(f"sweeps.data.synthetic.{name}", size)
    cuts = (
        "--set lr=0.001,0.01 --set diversity_weight=1,20 --set icl.n_models=1 --set icl.units=16 "
        "--set goad.n_views=8"
    )
    status, out, _ = mcm(f"run paper -d wine --seeds 0 --executor inline {TINY_FLAGS} --set epochs=2 {cuts}")
    assert status == 0, out
    fits = sweeps.load("results")
    assert fits["method"].nunique() == 12
    for column, variants in (("masking", MASKINGS), ("diversity", DIVERSITIES), ("structure", STRUCTURES)):
        assert set(fits[column].dropna()) == set(variants)
    assert (fits["anomaly_type"].nunique(), fits["train_contamination"].nunique()) == (4, 5)
    skipped = fits[fits["status"] != "ok"]
    assert "random-10000" in set(skipped["dataset"])
    assert skipped["error"].str.contains("more than half").all()
    made = {path.name for path in Path("results/report").rglob("*")}
    assert made >= {f"table-{n:02}.{suffix}" for n in range(1, 19) for suffix in ("csv", "md", "tex")}
    assert made >= {
        f"figure-{n:0>2}.{s}" for n in (2, 3, 4, 5, 6, "07a", "07b", "07c", 8, 9, 10) for s in ("png", "pdf")
    }
    assert len(report_table("verdicts")) == 8


def test_scores_along_the_way_equal_a_shorter_run():
    options = {
        "datasets": "wine",
        "seeds": 0,
        "set": TINY | {"lr": 0.01, "diversity_weight": 5, "epochs": 50},
    }
    along = train_inline("epochs", **options).query("epochs == 50")
    alone = train_inline("tuning", out="alone", **options)
    key = alone["key"].item()
    assert along["key"].item() == key
    pd.testing.assert_frame_equal(sweeps.load_scores("results", key), sweeps.load_scores("alone", key))


def test_stored_scores_give_the_stored_metrics():
    fit = train_inline("benchmark", datasets="wbc", methods="lof", seeds=1, protocol="fair").iloc[0]
    scores = sweeps.load_scores("results", fit["key"])
    assert set(scores["role"]) == {"test", "held-out", "probe", "validation"}
    for roles, column in ((["test"], "auc_pr"), (["held-out", "validation"], "validation_auc_pr")):
        rows = scores[scores["role"].isin(roles)]
        assert average_precision_score(rows["label"], rows["score"]) == pytest.approx(fit[column])


@pytest.mark.slow
def test_shuffling_test_labels_changes_nothing_that_label_free_or_automcm_chooses(monkeypatch):
    study = write("s.yaml", """
datasets: [wbc]
seeds: [0, 1]
sampler: optuna
budget: 6
round_size: 3
methods:
  mcm-auto: {params: {budget: 0.01}}
  ecod:
  knn: {search: {n_neighbors: {low: 1, high: 60}, scaling: [none, standard]}}
  mcm: {search: {lr: {low: 1e-4, high: 0.1, log: true}}}
""")  # fmt: skip
    honest = run_inline(study, set=TINY, out="honest").set_index("key").sort_index()
    make_split = worker.make_split

    def with_shuffled_labels(dataset, spec):
        split = make_split(dataset, spec)
        test = split.scored["test"]
        split.scored["test"] = replace(test, labels=np.random.default_rng(0).permutation(test.labels))
        return split

    monkeypatch.setattr(worker, "make_split", with_shuffled_labels)
    shuffled = run_inline(study, set=TINY, out="shuffled").set_index("key").sort_index()
    assert (honest["auc_pr"] != shuffled["auc_pr"]).all()
    pd.testing.assert_series_equal(honest["probe_auc"], shuffled["probe_auc"])
    assert (
        report_table("s", "honest")["Setting"].tolist() == report_table("s", "shuffled")["Setting"].tolist()
    )
    automatic = honest.index[honest["method"] == "mcm-auto"]
    assert len(automatic) == 2
    for key in automatic:
        assert sweeps.load_scores("honest", key)["score"].equals(sweeps.load_scores("shuffled", key)["score"])
    assert {"Default", "Label-free", "Test-picked", "Leak"} <= set(report_table("s-selection", "honest"))


@pytest.mark.slow
def test_a_pack_out_of_memory_is_split_and_a_raising_fit_fails_alone_and_is_retried(mcm, monkeypatch):
    def fussy(recipe, members, *rest):
        if len(members) > 2:
            raise torch.OutOfMemoryError("out of memory")
        if any((member.lr, member.diversity_weight) == (0.01, 20) for member in members):
            raise RuntimeError("bad luck")
        return Trainer(recipe, members, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(masked, "Trainer", fussy)
        status, out, _ = mcm(f"{QUICK} -d wine --no-report")
    assert (status, mcm("status results").status) == (1, 1)
    assert "RuntimeError: bad luck" in out
    assert sweeps.load("results")["status"].value_counts().to_dict() == {"ok": 8, "failed": 1}
    status, out, _ = mcm(f"{QUICK} -d wine --no-report")
    assert status == 0
    assert "Trained 1 fits" in out
    assert sweeps.load("results")["status"].tolist() == ["ok"] * 9


def test_diverged_fits_count_as_done(mcm):
    write(
        "nan.py",
        "class D:\n def fit(self, X): pass\n def decision_function(self, X): return X[:, 0] * float('nan')",
    )
    line = "run benchmark -d wine --seeds 0 -m nan.py:D --executor inline --no-report"
    assert mcm(line).status == 0
    assert sweeps.load("results")["status"].item() == "diverged"
    assert "Trained 0 fits" in mcm(line).out


def test_the_documented_detector_reaches_the_leaderboard_and_editing_it_retrains_it(mcm):
    page = (Path(__file__).parents[2] / "docs" / "your-detector.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    command = re.search(r"^mcm (run leaderboard.*)$", page, re.MULTILINE)[1] + " --executor inline --seeds 0"
    assert len([line for line in code.splitlines() if line]) + 1 < 10
    write("my_detector.py", code)
    assert mcm(command).status == 0
    assert report_table("leaderboard-ranking").loc["my_detector.py:MyDetector", "AUC-ROC"] > 0.9
    write("my_detector.py", code + "# edited\n")
    assert "Trained 2 fits" in mcm(command).out


@pytest.mark.slow
def test_classes_by_import_path_with_a_search_space():
    study = write("s.yaml", """
datasets: wbc
seeds: 0
methods:
  pyod.models.hbos.HBOS: {search: {n_bins: [5, 10]}}
  forest: {method: sklearn.ensemble.IsolationForest, params: {n_estimators: 20}}
""")  # fmt: skip
    fits = train_inline(study)
    assert sorted(json.loads(params).get("n_bins", 0) for params in fits["params"]) == [0, 5, 10]
    assert (fits["auc_roc"] > 0.85).all()


@pytest.fixture
def offline(monkeypatch):
    source = catalogue()["pima"]
    file = replace(source.files[0], url=f"http://127.0.0.1:{free_port()}/pima.mat")
    monkeypatch.setitem(catalogue(), "pima", replace(source, files=(file,)))


def test_a_missing_dataset_stops_the_run_before_training_unless_skipped(mcm, refused, offline):
    assert re.search(
        r"pima.mat is not in .*data.*http://.*--skip-missing", refused(f"{QUICK} -d wine -d pima")
    )
    assert not Path("results").exists()
    assert mcm(f"{QUICK} -d wine -d pima --skip-missing").status == 0
    assert "could not be had: pima" in Path("results/report/tables/quickstart.md").read_text("utf-8")
    Path("data/pima.mat").write_text("not a dataset")
    assert "corrupt" in refused(f"{QUICK} -d pima")


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("run tunning", "Did you mean tuning"),
        ("run tuning -d brestw", "Did you mean breastw"),
        ("run tuning -m gaod", "Did you mean goad"),
        ("run tuning --set epoch=3", "Did you mean epochs"),
        ("run tuning --set lr=-1", "must be a number above 0"),
        ("run tuning --set lr=0,01", "must be a number above 0"),
        ("run tuning --set lr=.nan", "must be a number"),
        ("run tuning --set epochs=1.5", "whole number"),
        ("run tuning --set masking=gumble", "Did you mean gumbel"),
        ("run tuning --set lr", "--set lr=V1,V2"),
        ("run tuning --set lr=[", "KEY=V1,V2"),
        ("run benchmark --set gaod.lr=1", "Did you mean goad"),
        ("run benchmark -m goad --set lr=1", "--set goad.lr"),
        ("run tuning --seeds a", "such as 0,1,2"),
        ("run tuning --seeds -1", "from 0"),
        ("run tuning --select label-free", "--protocol fair"),
        ("run tuning --protocol fare", "Did you mean fair"),
        ("run tuning -d absent.csv", "no file absent.csv"),
        ("run tuning -m absent.py:A", "no file absent.py"),
        ("run tuning -m pyod.models.hbos.HBOSS", "HBOS"),
        ("run ablation -d letter --published-settings", "no published settings"),
        (f"run quickstart --out {'x' * 300}", "too long"),
        (f"run quickstart -d {'x' * 300}.csv", "too long"),
        ("run quickstart --timeout 0", "above 0"),
        ("run quickstart --workers 0", "at least 1"),
        ("run quickstart --set bias=maybe", "true or false"),
        ("run quickstart --set lr=2024-01-01", "KEY=V1,V2"),
        ("run quickstart --protocol given", "no split of its own"),
        ("run contamination --protocol adbench", "fair or released"),
        ("run quickstart --protocol adbench --select validation", "--protocol fair"),
        ("run quickstart -d .", "holds no dataset"),
        ("report absent", "holds no results"),
        ("status .", "holds no results"),
        ("list method", "Did you mean methods"),
    ],
)
def test_bad_commands_get_one_line_with_the_cure(refused, line, cure):
    assert cure in refused(line)
    assert not Path("results").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused(refused):
    assert "no GPU" in refused("run quickstart --device cuda")


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("dataset: [wine]\nmethods: [knn]", "Did you mean datasets"),
        ("methods: {mcm: {serach: {lr: [1]}}}", "Did you mean search"),
        ("methods: {mcm: {search: {lr: {low: 1, hihg: 2}}}}", "Did you mean high"),
        ("methods: {mcm: {search: {lr: {low: 1e-3, high: 1}}}}", "sampler: random"),
        ("methods: {mcm: {search: {lr: []}}}", "at least 1"),
        ("methods: {knn: {start: tuned}}", "no entry searches knn"),
        ("methods: [knn]\nprotocol: fare", "'fair'"),
        ("methods: [knn\n", "not valid YAML"),
        ("methods: [knn]\nmethods: [lof]", "duplicate key"),
        ("", "holds no study"),
        ("methods: !!set {knn, lof}", "holds a set"),
        ("methods: &a [*a]", "over 200,000"),
        ("methods: {knn: {params: {layers: (64, 32)}}}", "Write a list in [ ]"),
        ("methods:\n  knn:\n    params:\n      layers: (64, 32)", "Write a list in [ ]"),
        ("methods: {knn: {params: {[1, 2]: 3}}}", "as a key"),
        ("methods: " + "[" * 60 + "]" * 60, "over 50 levels deep"),
        ("methods: " + "[" * 600, "over 50 levels deep"),
        ("methods: {both: {ensemble: [knn, lof]}, knn: }", "ensemble both"),
        (
            "methods: {mcm: {search: {lr: {values: [1], when: {bias: 7}}, bias: [true]}}}",
            "never is",
        ),
        ("methods: {knn: {search: {n_neighbors: [1, 2]}, budget: 1}}", "ignores the budget"),
        ("datasets: wine\nselect: transfer\nmethods: {knn: {search: {n_neighbors: [1, 2]}}}", "Add datasets"),
        (
            "\n".join(
                ["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40))]
            ),
            "over 200,000",
        ),
        ("sampler: random\nmethods: {mcm: {search: {noise: {low: 0, high: .inf}}}}", "less than"),
        ("sampler: random\nmethods: {mcm: {search: {noise: {low: .nan, high: 1}}}}", "low"),
        ("sampler: halving\nmethods: {mcm: {search: {epochs: [1, 2]}}}", "one value"),
        ("measure: interpretability\nmethods: [knn]", "Take it out"),
        ("methods: {knn: {start: published}}", "no published settings"),
        ("include: [s.yaml]", "includes itself"),
        (
            "methods: "
            f"{{mcm: {{axes: {{epochs: &a {[*range(1, 200)]}, n_masks: *a, hidden: *a, latent: *a}}}}}}",
            "limit is 1,000,000",
        ),
    ],
)
def test_bad_study_files_get_one_line_with_the_cure(refused, text, cure):
    assert cure in refused("run", write("s.yaml", text))


@pytest.mark.parametrize(
    ("kind", "name"), [("studies", "leaderboard"), ("datasets", "nslkdd"), ("methods", "dte-c")]
)
def test_list(mcm, kind, name):
    assert name in mcm(f"list {kind}").out


def test_different_files_of_one_name_are_refused(refused):
    for version in (1, 2):
        Path(f"v{version}").mkdir()
        write(f"v{version}/d.py", f"from pyod.models.knn import KNN  # {version}")
        np.savez(f"v{version}/data.npz", X=np.full((20, 2), version), y=np.arange(20) < 3)
        write(f"v{version}/s{version}.yaml", "datasets: data.npz\nmethods: [knn]")
    assert "datasets are named 'data'" in refused("run v1/s1.yaml v2/s2.yaml")
    assert "detectors are named" in refused("run quickstart -m v1/d.py:KNN -m v2/d.py:KNN")


def test_a_subclass_of_a_scikit_learn_detector_keeps_the_right_sign():
    write("f.py", "from sklearn.ensemble import IsolationForest\nclass F(IsolationForest): pass")
    assert train_inline("benchmark", datasets="wbc", methods="f.py:F", seeds=0)["auc_roc"].item() > 0.9
