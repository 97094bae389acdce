"""Time and peak memory at scale. Name the parts to run: census, scoring, csv, report, idle."""

import json
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import random_table, run_mcm

import sweeps
from mcm import MCM, AutoMCM
from sweeps.data.sources import catalogue
from sweeps.execution.preparation import Preparation
from sweeps.execution.results import bare_result
from sweeps.store.records import RunRecord
from sweeps.store.schema import Delivery
from sweeps.store.store import new_id
from sweeps.studies.request import Request

ONE_SETTING = ["--seeds", "0", "--set", "lr=0.001", "--set", "diversity_weight=20", "--device", "cpu"]


def census(folder: Path) -> None:
    """One epoch and scoring on a generated table of Census's shape."""
    np.savez(folder / "wide.npz", X=random_table(299_285, 500), y=np.arange(299_285) < 18_568)
    flags = [*ONE_SETTING, "--set", "epochs=1", "--executor", "inline", "--out", folder / "out"]
    print(
        "299,285 × 500, one epoch: {:.0f} s, {:.2f} GiB".format(
            *run_mcm("run", "tuning", "-d", folder / "wide.npz", *flags)
        )
    )


def scoring(folder: Path) -> None:
    """Scoring ten times the rows, and the memory that it needs beyond its input and output."""
    model = MCM(epochs=1, device="cpu").fit(random_table(512, 30))
    for n_rows in (40_000, 400_000):
        rows, process = random_table(n_rows, 30), psutil.Process()
        resident, started = process.memory_info().rss, time.perf_counter()
        tracemalloc.start()
        scores = model.decision_function(rows)
        arrays = tracemalloc.get_traced_memory()[1] - scores.nbytes
        tracemalloc.stop()
        growth = process.memory_info().rss - resident - scores.nbytes
        print(
            f"{n_rows:,} rows: {time.perf_counter() - started:.1f} s, "
            f"arrays peak at {arrays / 2**20:.0f} MiB, process grew {growth / 2**20:.0f} MiB"
        )


def csv(folder: Path) -> None:
    """`mcm score` on a million rows."""
    table = pd.DataFrame(random_table(1_000_000, 30).round(5)).add_prefix("c")
    table.to_csv(folder / "big.csv", index=False)
    AutoMCM(budget=0.01).fit(table.head(1_000)).save(folder / "m.mcm")
    measured = run_mcm("score", folder / "m.mcm", folder / "big.csv", "-o", folder / "scores.csv")
    print("1,000,000 × 30 from CSV: {:.0f} s, {:.2f} GiB".format(*measured))


def _large_study(folder: Path, n_seeds: int) -> Path:
    """1,000 fits per seed: 20 datasets, 2 columns, 25 settings."""
    search = {"lr": [1e-4, 1e-3, 5e-3, 0.01, 0.1], "diversity_weight": [1, 5, 10, 20, 50]}
    methods = {"mcm": {"search": search, "axes": {"n_masks": [5, 15]}}}
    path = folder / f"large-{n_seeds}.yaml"
    path.write_text(json.dumps({"seeds": list(range(n_seeds)), "methods": methods}))
    return path


def _fill_store(study: Path, out: Path) -> float:
    """Store made-up results for the study. Returns the seconds that planning it took."""
    started = time.perf_counter()
    ready = Preparation(Request([str(study)], out=str(out), device="cpu"), print)
    plan = ready.planner(ready.hardware()).plan
    planning_seconds = time.perf_counter() - started
    generator = np.random.default_rng(0)
    names = ("auc_roc", "auc_pr", "validation_auc_pr", "probe_auc", "fit_seconds")
    rows = [
        replace(
            bare_result(ready.methods["mcm"], fit, "ok"),
            split_key=None,
            **dict(zip(names, generator.random(5), strict=True)),
        )
        for fit in plan.fits.values()
    ]
    for start in range(0, len(rows), 50):
        ready.store.add(Delivery(rows[start : start + 50]))
    ready.store.write_run(RunRecord(new_id(), "benchmark", {}, plan.studies))
    return planning_seconds


def report(folder: Path) -> None:
    """Planning and reporting, as the number of fits grows. Parts hold 50 fits each."""
    for n_seeds in (10, 100):
        planned = _fill_store(_large_study(folder, n_seeds), out := folder / f"out-{n_seeds}")
        print(
            f"{n_seeds * 1_000:,} fits: planned in {planned:.1f} s; report in",
            "{:.0f} s, {:.2f} GiB".format(*run_mcm("report", out)),
        )


def idle(folder: Path) -> None:
    """Commands that have nothing to train."""
    print(f"--help: {min(run_mcm('--help')[0] for _ in range(5)):.2f} s")
    _fill_store(Path("tuning"), folder / "out")
    sweeps.report(folder / "out")
    n_fits = 108 * sum("paper" in source.suites for source in catalogue().values())
    rerun = min(run_mcm("run", "tuning", "--device", "cpu", "--out", folder / "out")[0] for _ in range(3))
    print(f"rerun of {n_fits:,} stored fits: {rerun:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (census, scoring, csv, report, idle)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
