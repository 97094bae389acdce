"""The `report:` block."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_inline, write

from sweeps.store.store import Store, new_id
from sweeps.studies.loading import built_in_studies

CAMERA_READY = """
report:
  names: {knn: {text: kNN, latex: '$k$NN'}, wbc: Wbc_2}
  rows: [wbc]
  columns: [lof]
  digits: 2
  spreads: false
  width: column
  footer: false
  tables:
    auc_pr: {number: 3, title: Main results, label: "tab:main"}
    auc_roc: {caption: 100% mine., digits: 3, spreads: true}
  figures:
    columns: {number: 1b, xlabel: Score}
"""


@pytest.mark.figures
@pytest.mark.slow
def test_records_of_the_release_give_the_releases_tables(release_store):
    tables = {path.stem: pd.read_csv(path) for path in Path("results/report/tables").glob("*.csv")}
    shutil.rmtree("results/report")
    release_store.report()
    assert {f"table-{number:02}" for number in range(1, 19)} <= set(tables)
    del tables["claims"]  # It now has a row for each comparison.
    # Since then, times include tuning, overrides are those that were used, and inherited settings are shown.
    corrected = ["Training time", "Share of time", "basis", "Setting"]
    for name, before in tables.items():
        if name.startswith("contamination"):  # No average spans shares of contamination any more.
            before = before[before.iloc[:, 0].str.endswith("contaminated")]
        if name in ("table-04", "anomaly-types-ranking"):  # Types of anomaly are now averaged before ranking.
            before = before[before.iloc[:, 0] != "Average rank"] if "table" in name else before[:0]
        if len(before):
            before = before.drop(columns=corrected, errors="ignore")
            now = pd.read_csv(f"results/report/tables/{name}.csv")
            pd.testing.assert_frame_equal(now.loc[before.index, before.columns], before, obj=name)
    numbered = ("02", "03", "04", "05", "06", "07a", "07b", "07c", "08", "09", "10")
    assert release_store.files("figures/figure-*.svg") == [f"figure-{number}.svg" for number in numbered]


@pytest.mark.slow
def test_every_study_gives_the_same_tables_under_another_name(release_store):
    (run,) = Store("results").read().runs
    copies = [replace(record, name=f"my-{record.name}") for record in run.studies]
    Store("results").write_run(replace(run, id=new_id(), studies=copies))
    shutil.rmtree("results/report")
    release_store.report()
    for number in range(1, 19):
        (copy,) = release_store.files(f"tables/my-*-table-{number:02}.md")
        assert release_store.text(f"tables/{copy}") == release_store.text(f"tables/table-{number:02}.md")
    assert len(release_store.files("figures/my-*-figure-*.svg")) == 11
    claims = release_store.table("claims").drop(columns="basis")
    copied = claims.index.str.contains(r"\[my-")
    assert sorted(claims[copied].to_csv(index=False).split()) == sorted(
        claims[~copied].to_csv(index=False).split()
    )


@pytest.mark.slow
def test_a_copied_study_file_carries_its_block(store):
    shutil.copy(built_in_studies()["benchmark"], "mine.yaml")
    fits = run_inline("mine.yaml", datasets="wine", methods=["lof", "ecod"], seeds=0).set_index("method")
    assert store.table("table-01").loc["wine", "lof"] == pytest.approx(fits.loc["lof", "auc_pr"])
    assert store.table("mine-reproduction", "Column", "Metric").loc[("lof", "AUC-PR"), "Published"] == 0.1253


@pytest.mark.figures
@pytest.mark.slow
def test_editing_the_block_restyles_without_training(store, mcm):
    study = "datasets: [wine, wbc]\nseeds: [0, 1]\nmethods: [knn, lof]"
    fits = run_inline(write("s.yaml", study))
    store.figures.clear()
    assert "Trained 0 fits" in mcm("run", write("s.yaml", study + CAMERA_READY)).out
    means = fits.groupby(["dataset", "method"])["auc_pr"].mean()
    latex = store.text("tables/table-03.tex")
    assert "Dataset & lof & $k$NN \\\\\n\\midrule\nWbc\\_2 & " in latex
    assert f"{{{means['wbc', 'lof']:.2f}}}" in latex
    assert r"\caption{Main results. Protocol: fair." in latex
    assert r"\label{tab:main}" in latex
    assert r"\pm" not in latex
    assert store.table("table-03").loc["Wbc_2", "kNN"] == pytest.approx(
        means["wbc", "knn"]
    )  # CSV loses no digit.
    assert r"\caption{s: AUC-ROC. 100\% mine.}" in store.text("tables/s-auc-roc.tex")
    assert r"$\pm$ 0.0" in store.text("tables/s-auc-roc.tex")
    assert store.files("figures/figure-*.svg") == ["figure-01b.svg"]
    assert not store.files("tables/s-auc-pr.*")
    figure = store.figures[0]
    assert (figure.get_figwidth(), figure.get_supxlabel(), figure.axes[0].get_xlabel()) == (3.25, "", "Score")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["lof", "kNN"]


@pytest.mark.parametrize(
    ("block", "cure"),
    [
        ("tables: {auc-pr: }", "auc_pr"),
        ("digit: 3", "digits"),
        ("published: benchmarks", "benchmark"),
        ("tables: {auc_pr: {number: 1}, f1: {number: 1}}", "same number"),
        ("tables: {auc_pr: {number: ../x}}", "number"),
        ("width: 0", "width"),
    ],
)
def test_a_mistake_in_the_block_is_refused(refused, block, cure):
    assert cure in refused("run", write("s.yaml", f"methods: [knn]\nreport: {{{block}}}"))
