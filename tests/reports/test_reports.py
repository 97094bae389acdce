"""Reports from a small store whose answers are worked out by hand."""

import csv
import math
import re
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, report_table, run_inline, write

import sweeps
from sweeps.reports.tables.statistics import holm
from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.store.schema import Delivery
from sweeps.store.store import Store, new_id

AWKWARD = ["<b>a_b&c%</b>", "=1+1", "[x]|$y^{2}$\\z"]
DATASETS = ["wine", "breastw", "pima", *AWKWARD]


def make_store(studies):
    """`studies[name][dataset, column]` lists, per setting, each seed's AUC-PR or its status."""
    store, rows, records = Store("results"), [], []
    for study, table in studies.items():
        cells = []
        for (dataset, column), settings in table.items():
            keys = [
                [f"{study}{dataset}{column}{seed}{at}" for at in range(len(settings))] for seed in range(2)
            ]
            cells.append(
                Cell(
                    dataset,
                    column,
                    column,
                    column,
                    keys,
                    tried=len(settings),
                    untuned_keys=[k[0] for k in keys],
                )
            )
            for at, seeds in enumerate(settings):
                for seed, value in enumerate(seeds):
                    outcome = (
                        {"status": value}
                        if isinstance(value, str)
                        else {"status": "ok", "auc_pr": value, "auc_roc": 1 - value}
                    )
                    facts = {
                        "dataset": dataset,
                        "method": column,
                        "params": "{}",
                        "versions": "{}",
                        "fit_seconds": 1.0,
                    }
                    if value != "missing":
                        rows.append(
                            {"key": keys[seed][at], "finished_at": datetime.now(UTC), **facts, **outcome}
                        )
        shapes = {dataset: {"rows": 9, "features": 2, "anomalies": 1} for dataset, _ in table}
        records.append(StudyRecord(study, "", "released", "test", [0, 1], {}, shapes, cells))
    store.add(Delivery(rows))
    store.write_run(RunRecord(new_id(), "mcm run <script>alert(1)</script>", {}, records))
    sweeps.report("results")


def benchmark(datasets=DATASETS):
    """MCM's second setting beats LOF everywhere, and its first nowhere. LOF beats ECOD, but for one loss."""
    table = {}
    for at, dataset in enumerate(datasets):
        table[dataset, "ecod"] = [[0.61, 0.61] if at == 0 else [0.5 - at / 100] * 2]
        table[dataset, "lof"] = [[0.6, 0.6]]
        table[dataset, "mcm"] = [[0.1, 0.1], [0.7 + at / 100, 0.8 + at / 100]]
    return table


def text_of(name):
    return Path("results/report", name).read_text("utf-8")


@pytest.fixture(scope="module")
def complete_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("complete")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_store({"benchmark": benchmark()})
    return folder / "results"


@pytest.fixture
def complete(complete_store):
    shutil.copytree(complete_store, "results")


def test_values_ranks_and_places(complete):
    table = report_table("table-01")
    assert table.loc["wine", ["ecod", "lof", "mcm", "mcm sd"]].tolist() == pytest.approx(
        [0.61, 0.6, 0.75, 0.1 / math.sqrt(2)]
    )
    assert table.loc["Average", ["ecod", "lof", "mcm"]].tolist() == pytest.approx([2.96 / 6, 0.6, 0.775])
    assert table.loc["Average rank", ["ecod", "lof", "mcm"]].tolist() == pytest.approx([17 / 6, 13 / 6, 1])
    assert report_table("table-05").loc["wine", "mcm"] == pytest.approx(
        0.25
    )  # Of the setting that AUC-PR chose
    assert "| wine | <ins>0.6100</ins> ± 0.0000 | 0.6000 ± 0.0000 | **0.7500** ± 0.0707 |" in text_of(
        "tables/table-01.md"
    )
    for phrase in ("Protocol: released", "chosen on test labels", "2 for mcm; 1 for ecod, lof", "seeds 0, 1"):
        assert phrase in text_of("tables/table-01.tex")


def test_p_values(complete):
    pairs = report_table("benchmark-statistics").set_index("Against", append=True)[
        ["Wins", "Ties", "Losses", "Wilcoxon p", "Holm p"]
    ]
    # Of 64 sign patterns, one per side is as extreme as six wins, and two as losing only the smallest gap.
    assert pairs.loc["mcm", "lof"].tolist() == pytest.approx([6, 0, 0, 2 / 64, 6 / 64])
    assert pairs.loc["lof", "ecod"].tolist() == pytest.approx([5, 0, 1, 4 / 64, 6 / 64])
    chi_square = 12 / (6 * 3 * 4) * (6**2 + 13**2 + 17**2) - 3 * 6 * 4
    assert f"p = {math.exp(-chi_square / 2):.3g}" in text_of(
        "tables/benchmark-statistics.md"
    )  # 2 degrees of freedom
    assert Path("results/report/figures/benchmark-critical-difference.pdf").exists()
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_claims_and_published_cells(complete):
    claim = report_table("claims").loc["MCM has the best average"]
    assert claim["As run"] == "holds: 0.7750 against 0.6000 (lof)"
    assert claim["MCM at one fixed setting"] == "fails: 0.1000 against 0.6000 (lof)"
    cells = report_table("benchmark-reproduction").set_index(["Dataset", "Column", "Metric"])
    assert cells.loc[("wine", "mcm", "AUC-PR"), ["Published", "Difference"]].tolist() == pytest.approx(
        [0.9335, 0.75 - 0.9335]
    )
    assert cells.loc[("wine", "mcm", "AUC-PR"), "Within spread"] == "no"
    assert cells.loc[("pima", "mcm", "AUC-PR"), "Within spread"] == "yes"  # 0.77 ± 0.07 against 0.7389
    assert "displaced" in cells.loc[("pima", "lof", "AUC-PR"), "Doubtful"]


def test_incomplete_cells_are_marked_counted_and_kept_out_of_every_average():
    table = benchmark(["a", "b", "c", "d"])
    table["a", "lof"] = [[0.99, "failed"]]
    table["b", "mcm"] = [["diverged", "diverged"], [0.9, "diverged"], [0.3, 0.3]]
    table["c", "mcm"] = [[0.8, 0.8], ["missing", "missing"]]
    make_store({"benchmark": table})
    shown, markdown = report_table("table-01"), text_of("tables/table-01.md")
    assert shown.loc["a", "lof problem"] == "1 of 2 failed"
    assert shown.loc["b", "mcm"] == 0.3
    assert shown.loc["c", "mcm problem"] == "search unfinished"
    assert shown.loc["Average", ["ecod", "mcm"]].tolist() == pytest.approx([0.48, 0.54])
    for phrase in (
        "| 0.9900 † 1 of 2 failed |",
        "3 diverged, 1 failed, 2 missing",
        "2 of 4 rows",
        "incomplete: a, c",
    ):
        assert phrase in markdown
    assert "no p-value" in text_of("tables/benchmark-statistics.md")
    assert "Holm p" not in report_table("benchmark-statistics")


def test_a_study_in_which_everything_failed_still_reports():
    make_store(
        {
            name: {("wine", c): [["failed", "failed"]] for c in columns}
            for name, columns in (("benchmark", ["mcm", "lof"]), ("ablation", "ABCDE"))
        }
    )
    assert "– † failed" in text_of("tables/table-01.md")
    assert set(report_table("claims")["As run"]) == {"not run"}


def test_names_stay_text(complete):
    names = [row[0] for row in csv.reader(text_of("tables/table-01.csv").splitlines())]
    assert names[4:7] == [AWKWARD[0], "'=1+1", AWKWARD[2]]
    assert r"| &lt;b&gt;a\_b&amp;c%&lt;/b&gt; |" in text_of("tables/table-01.md")
    assert r"| \[x\]\|\$y^{2}\$\\z |" in text_of("tables/table-01.md")
    assert not re.search("<b>|<script>alert", text_of("index.html"))


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles(complete, packages):
    inputs = "".join(
        f"\\input{{{path}}}\\clearpage\n" for path in Path("results/report/tables").glob("*.tex")
    )
    write(
        "all.tex",
        f"\\documentclass{{article}}\\usepackage{{{packages}}}\\begin{{document}}\n{inputs}\\end{{document}}",
    )
    built = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], capture_output=True, stdin=subprocess.DEVNULL, check=False
    )
    assert built.returncode == 0, built.stdout.decode(errors="replace")[-2_000:]
    assert re.search(r"<b>a.b&c%</b>", subprocess.check_output(["pdftotext", "all.pdf", "-"], text=True))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(complete):
    from playwright.sync_api import expect, sync_playwright

    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=False
        )
        page = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]).new_page()
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("results/report/index.html").absolute().as_uri())

        table = page.locator("#table-01")
        table.get_by_role("button", name="ecod").click()
        assert table.locator("tbody th").all_inner_texts() == DATASETS[::-1]
        table.get_by_role("button", name="ecod").click()
        assert table.locator("tbody th").all_inner_texts() == DATASETS
        table.get_by_role("button", name="Copy LaTeX").click()
        expect(table.locator(".copy")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == text_of("tables/table-01.tex")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert not faults
        assert len([url for url in requests if not url.startswith("data:")]) == 1


def test_a_users_study_gets_a_table_and_a_plot_from_its_axes():
    study = (
        "datasets: [wine, wbc]\nseeds: [0, 1]\nmethods: {mcm: {axes: {lr: [1e-3, 1e-2], scaling: "
        "[none, minmax]}}}"
    )
    fits = run_inline(write("My study.yaml", study), set=TINY)
    (path,) = Path("results/report/tables").glob("my-study-*-auc-pr.csv")
    expected = fits.query("dataset == 'wbc' and lr == 0.01 and scaling == 'minmax'")["auc_pr"].mean()
    assert report_table(path.stem).loc["wbc", "lr=0.01, scaling=minmax"] == pytest.approx(expected)
    assert len(list(Path("results/report/figures").glob("my-study-*.png"))) == 1
