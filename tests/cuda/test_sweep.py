"""Whole sweeps with `--device cuda`, from the command line through Ray Tune to Parquet and a table."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, report_table, run_inline, write

import sweeps
from sweeps.methods.registry import built_in_methods

pytestmark = pytest.mark.cuda
SETTINGS = TINY | {"epochs": 8, "batch_size": 128}
GRID = {"lr": [1e-3, 5e-3], "diversity_weight": [1, 20]}


def stored(out):
    return pd.read_parquet(f"{out}/fits").set_index("key").sort_index()


def assert_trained_on_the_gpu(study, overrides):
    fits = sweeps.run(study, set=overrides, device="cuda", executor="inline")
    assert set(zip(fits.status, fits.device, strict=True)) == {("ok", "cuda")}, fits.error.dropna().tolist()
    return fits


@pytest.mark.ray
def test_tuning_on_the_gpu_through_ray_gives_the_table_of_the_cpu(start_mcm):
    overrides = {name: [value] for name, value in SETTINGS.items()} | GRID
    flags = " ".join(f"--set {name}={','.join(map(str, values))}" for name, values in overrides.items())
    process = start_mcm(f"run tuning -d wine -d wbc --seeds 42 --device cuda --out gpu {flags}")
    said = process.communicate(timeout=400)[0]
    assert process.returncode == 0, said
    assert "failed its check" not in said
    run_inline("tuning", datasets=["wine", "wbc"], seeds=42, set=overrides, out="cpu")

    on_gpu, on_cpu = stored("gpu"), stored("cpu")
    assert len(on_gpu) == 8
    assert set(on_gpu.status) == {"ok"}
    assert set(zip(on_gpu.device, on_gpu.device_name, strict=True)) == {
        ("cuda", torch.cuda.get_device_name())
    }
    assert on_gpu.pack_size.min() > 1
    numbers = ["auc_roc", "auc_pr"]
    pd.testing.assert_frame_equal(on_gpu[numbers], on_cpu[numbers], atol=2e-3)
    np.testing.assert_allclose(np.stack(on_gpu.losses), np.stack(on_cpu.losses), rtol=1e-3)
    pd.testing.assert_frame_equal(report_table("tuning", "gpu"), report_table("tuning", "cpu"), atol=2e-3)


@pytest.mark.slow
def test_every_gpu_method_trains_and_scores_on_the_device():
    names = [name for name, method in built_in_methods().items() if method.uses_gpu]
    study = write("gpu.yaml", f"datasets: [wine]\nseeds: [0]\nmethods: [{', '.join(names)}]")
    overrides = {"epochs": 2, "dte-c.max_steps": 2, "icl.n_models": 1}
    assert set(assert_trained_on_the_gpu(study, overrides).method) == set(names)


@pytest.mark.parametrize("measure", ["interpretability", "latency"])
def test_measures_run_on_the_device(measure):
    study = write("look.yaml", f"datasets: [wine]\nseeds: [0]\nmeasure: {measure}\nmethods: [mcm]")
    assert_trained_on_the_gpu(study, TINY)
