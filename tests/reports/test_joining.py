"""A report shows all comparable results in the store, and names the rest."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import run_inline, train_inline, write

import sweeps
from sweeps.store.store import Store


@pytest.mark.slow
def test_a_second_method_and_a_copied_store_join_the_first(store, mcm):
    run_inline("benchmark", datasets="wine", methods="ecod", seeds=0)
    run_inline("benchmark", datasets="wbc", methods=["lof", "ecod"], seeds=0, out="other")
    shutil.copytree("other", "results", dirs_exist_ok=True)
    status, out, _ = mcm("run benchmark -d wine -m lof --seeds 0 --executor inline")
    assert status == 0
    expected = sweeps.load("results").pivot(index="dataset", columns="method", values="auc_pr")
    shown = store.table("table-01").loc[expected.index, expected.columns]
    assert shown.to_numpy() == pytest.approx(expected.to_numpy())
    assert f"{expected.loc['wbc', 'ecod']:.4f}" in out
    assert mcm("status results").out.split("benchmark")[1].split()[:2] == ["4", "4"]


@pytest.mark.parametrize(
    ("earlier", "why"),
    [
        ({"seeds": [7]}, "seeds 7"),
        ({"protocol": "fair"}, "protocol fair"),
        ({"overrides": {"epochs": [2]}}, "overrides epochs=2"),
        ({"definition": {"sampler": "random"}}, "sampler random"),
        ({"overrides": {"x.k": [2]}}, "other settings"),
        ({"definition": {"methods": {"x": {"params": {"k": 2}}}}}, "other settings"),
        ({"version": "0"}, "other settings, code or data"),
    ],
)
def test_what_is_not_comparable_is_named_with_the_way_to_it(store, mcm, earlier, why):
    first = store.run("s", {("a", "x"): [[0.1]]}, **earlier)
    store.run("s", {("b", "x"): [[0.2]]})
    store.report()
    assert store.table("s").index.tolist() == ["b"]
    for text in (store.text("index.html"), mcm("status results").out):
        assert f"x on a ran earlier with {why}" in text
        assert f"mcm report OUT --run {first}" in text
    store.report(run=first)
    assert store.table("s")["AUC-PR"].to_dict() == {"a": 0.1}


def test_a_run_with_only_the_first_seed_adds_whole_datasets_which_weigh_like_the_others(store, mcm):
    store.run("s", {("big", "x"): [[0.9]], ("big", "y"): [[0.1]], ("small", "z"): [[0.7]]})
    store.run("s", {("small", "x"): [[0.2, 0.3, 0.4]], ("small", "y"): [[0.5, 0.5, 0.8]]})
    store.report()
    table = store.table("s-auc-pr")
    assert table.loc[["small", "big", "Average"], "x"].tolist() == pytest.approx([0.3, 0.9, 0.6])
    assert table.loc["Average", "y"] == pytest.approx(0.35)
    assert "z" not in table  # Its one seed would meet the three of the others in its row.
    page = store.text("index.html")
    assert "over seeds 0, 1, 2, but only seed 0 on big." in page
    assert "incomplete cells" not in page
    assert "z on small ran earlier with seeds 0" in page
    assert "--seeds 0 " in store.command("s", "big", "x")
    assert sweeps.results("results").groupby("dataset")["seed"].nunique().to_dict() == {"big": 1, "small": 3}
    assert mcm("status results").out.split("\ns ")[1].split()[:2] == ["8", "8"]


def test_more_seeds_on_some_of_a_real_runs_datasets_keep_its_others():
    study = write("s.yaml", "datasets: [wine, wbc]\nmethods: {lof: }")
    train_inline(study, seeds=[0])
    train_inline(study, seeds=[0, 1], datasets=["wine"])
    assert sweeps.results("results").groupby("dataset")["seed"].nunique().to_dict() == {"wbc": 1, "wine": 2}


def test_an_edited_method_replaces_its_column_and_keeps_the_others(store):
    store.run("s", store.field("ab", ["ours", "rival"]), overrides={"rival.k": [0, 1]})
    store.run("s", {("a", "ours"): [[0.9] * 3]}, version="2")
    store.report()
    shown = store.table("s-auc-pr")
    assert shown.loc["a", "ours"] == 0.9
    assert shown.loc["b", "ours problem"] == "not planned"
    assert shown["rival"].notna().all()
    assert "rival.k=0,1" in store.text("tables/s-auc-pr.md")


def test_results_on_an_earlier_version_of_a_file_are_not_joined(store, mcm):
    store.run("s", {("a.csv", "x"): [[0.1]]})
    (run,) = Store("results").read().runs
    run.studies[0].datasets["a.csv"]["content_hash"] = "before"
    Store("results").write_run(run)
    store.run("s", {("a.csv", "y"): [[0.2]]})
    assert sweeps.results("results")["column"].tolist() == ["y"]
    assert "x on a.csv ran earlier with other settings, code or data" in mcm("status results").out


def test_an_abandoned_plan_and_hidden_columns_do_not_count(store, mcm):
    store.run("s", {("a", "x"): [[0.1]], ("b", "x"): [["missing"]], ("a", "broken"): [["failed"]]})
    store.run("s", {("a", "y"): [[0.2]]}, report="hide: [broken]")
    assert mcm("status results").status == 0
    store.report()
    assert store.table("s-auc-pr").iloc[0].drop("basis").to_dict() == {"x": 0.1, "y": 0.2}
    assert "Hidden by the study's report block: broken." in store.text("tables/s-auc-pr.md")


@pytest.mark.parametrize(
    "damage",
    [{"select": "by-eye"}, {"seeds": [0, 1]}, {"datasets": {}}, {"report": {"digits": "x"}}],
)
def test_one_bad_study_does_not_stop_the_others(store, mcm, damage):
    path = Path(f"results/runs/{store.run('bad', {('a', 'x'): [[0.1]]})}.json")
    content = json.loads(path.read_text())
    content["studies"][0] |= damage
    path.write_text(json.dumps(content))
    store.run("good", {("a", "y"): [[0.2]]})
    status, _, err = mcm("report results")
    assert status == 0
    assert err.startswith("bad")
    assert "is left out of the report" in store.text("index.html")
    assert store.table("good").loc["a", "AUC-PR"] == 0.2
    assert "good" in mcm("status results").out


def test_status_shows_tracebacks_when_asked(store, mcm):
    failure = {
        "status": "failed",
        "error": "ValueError: no",
        "traceback": 'File "ours.py", line 3\nValueError: no',
    }
    store.run("s", {("a", "x"): [[failure] * 2]})
    assert "line 3" not in mcm("status results").out
    status, out, _ = mcm("status results --traceback")
    assert status == 1
    assert 'x on a (2 fits):\nFile "ours.py", line 3' in out


@pytest.mark.parametrize("latest", ["tuning", "published"])
def test_a_study_that_ran_tuned_and_at_the_published_settings_shows_both(store, mcm, latest):
    def run(start):
        datasets, lead = (store.PAPER[:8], -0.1) if start == "tuning" else (store.PAPER[:15], 0.1)
        table = {(name, column): [[0.5]] for name in datasets for column in "ABCD"}
        table |= {(name, "E"): [[0.5 + lead + at / 1_000]] for at, name in enumerate(datasets)}
        store.run("ablation", table, version=start, cell={"tuned_by": start})

    for start in sorted(["tuning", "published"], key=lambda start: start == latest):
        run(start)
    store.report()
    tuned, published = "table-02", "ablation-published-settings-table-02"
    if latest == "published":
        tuned, published = "ablation-tuned-table-02", "table-02"
    assert store.table(tuned).loc["E", "AUC-PR"] == pytest.approx(0.4035)
    assert store.table(published).loc["E", "AUC-PR"] == pytest.approx(0.607)
    assert "averaged over datasets (published settings)" in store.text(f"tables/{published}.md")
    assert store.table("verdicts")["Verdict"].to_dict() == {
        "Each ablated part helps": "supported",
        "Each ablated part helps [ablation (tuned)]": "contradicted",
    }
    assert store.answers("What reproduces")[0].startswith("Supported: “Each ablated part helps”")
    assert "left out" not in mcm("status results").out
