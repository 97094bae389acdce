"""examples/own-method, from a table to LaTeX. test_hosts.py sends a user's files to other hosts."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import sweeps

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-method"
FLAGS = "-d mine.csv --label bad --seeds 0 --executor inline"


@pytest.mark.slow
def test_its_ablations_start_from_the_tuned_setting_and_editing_a_helper_retrains_it(mcm):
    shutil.copytree(EXAMPLE, "example")
    table = {"a": [row % 7 for row in range(80)], "b": [0.5, 1.5] * 40, "bad": [0] * 70 + [1] * 10}
    pd.DataFrame(table).to_csv("mine.csv", index=False)
    assert mcm(f"run example/all.yaml {FLAGS}").status == 0
    before = sweeps.load("results")
    assert set(before["status"]) == {"ok"}
    best = sweeps.results("results", "compare").set_index("column").loc["ours"]
    ablations = sweeps.results("results", "ablate").set_index("column")
    assert set(zip(ablations["k"], ablations["scaling"], strict=True)) == {(best["k"], best["scaling"])}
    assert ablations["n_views"].to_dict() == {"full": 8, "mean view": 8, "one view": 1}
    latex = Path("results/report/tables/compare-f1.tex").read_text("utf-8")
    assert r"\textsc{Ours}" in latex
    assert f"{best['f1']:.3f}" in latex

    with Path("example/ours/distances.py").open("a") as helper:
        helper.write("# edited\n")
    assert mcm(f"run example/compare.yaml {FLAGS} --no-report").status == 0
    new = sweeps.load("results").query("key not in @before.key")
    assert new["method"].tolist() == ["model.py:Ours"] * 4
