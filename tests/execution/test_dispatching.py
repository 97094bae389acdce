"""The dispatcher with real plans and packs, and with workers that are played here."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, TINY_FLAGS, run_inline, write
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from mcm.training.trainer import Trainer
from sweeps.data.sources import catalogue
from sweeps.execution import preparation, run_hardware
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.metrics import with_metrics
from sweeps.execution.ray.cluster import Cluster
from sweeps.execution.updates import Update
from sweeps.methods.mcm import latency
from sweeps.methods.registry import built_in_methods
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.f1 import f1_at_n
from sweeps.store.schema import Delivery, Result
from sweeps.studies.request import Request

DATASETS = ["wine", "wbc", "glass", "pima", "breastw", "cardio", "thyroid", "satellite"]


def dispatcher_for(*studies, device="cpu", **options):
    results, stored, said = {}, [], []
    planner = Planner(design_studies(Request(list(studies), seeds=[0], **options)), Hardware(device), results)
    model = TimeModel(built_in_methods(), catalogue(), device)
    return Dispatcher(planner, results, model, lambda d: stored.extend(d.results), said.append), stored, said


def play(dispatcher, pack, gpu=None, fails=lambda fit: False):
    facts = {"method": pack.method.name, "dataset": pack.dataset, "fit_seconds": 1, "score_seconds": 0}
    rows = [
        Result(key=fit.key, status="failed" if fails(fit) else "ok", error="boom", auc_pr=0.5, **facts)
        for fit in pack.fits
    ]
    dispatcher.receive(pack, Update(Delivery(rows)), gpu)
    dispatcher.finish(pack, gpu)


def test_dependent_fits_do_not_wait_for_an_unrelated_slow_one():
    dispatcher, stored, _ = dispatcher_for("ablation", "benchmark", datasets=["wine"], methods=["mcm", "lof"])
    slow = None
    while dispatcher.has("cpu"):
        pack = dispatcher.take("cpu", 2)
        if pack.method.name == "lof":
            slow = pack
        else:
            play(dispatcher, pack)
    assert (len(stored), dispatcher.done) == (36 + 4, False)
    play(dispatcher, slow)
    assert dispatcher.done


def on_two_gpus(seed, broken, fails=lambda fit: False):
    dispatcher, stored, said = dispatcher_for("ablation", device="cuda", datasets=DATASETS)
    dispatcher.gpus.count_gpus(2)
    generator, running, used = np.random.default_rng(seed), {}, Counter()
    while not dispatcher.done:
        for slot in ("a1", "a2", "b1", "b2"):
            if slot not in running and slot[0] not in dispatcher.gpus.blocked and dispatcher.has("cuda"):
                running[slot] = dispatcher.take("cuda", 4)
        slot = generator.choice(list(running))  # An empty choice would be a deadlock.
        used[slot[0]] += 1
        play(dispatcher, running.pop(slot), slot[0], lambda fit, slot=slot: slot[0] in broken or fails(fit))
    assert len({row.key for row in stored}) == len(stored) == 40 * len(DATASETS)
    return Counter(row.status for row in stored), said, used


@pytest.mark.parametrize("seed", range(3))
def test_a_gpu_that_fails_every_pack_is_retired_and_costs_no_fit(seed):
    statuses, said, used = on_two_gpus(seed, broken="b")
    assert statuses == {"ok": 320}
    assert [line[:11] for line in said] == ["GPU b fails"]
    assert used["b"] <= 8


@pytest.mark.parametrize("seed", range(2))
def test_fits_that_fail_everywhere_retire_no_gpu(seed):
    statuses, said, _ = on_two_gpus(seed, broken="", fails=lambda fit: fit.split.dataset in DATASETS[:5])
    assert (statuses, said) == ({"failed": 200, "ok": 120}, [])
    assert on_two_gpus(seed, broken="ab")[0] == {"failed": 320}


def test_survivors_of_halving_carry_on_to_the_result_of_training_straight_through(monkeypatch):
    search = "datasets: wbc\nseeds: 0\n"
    search += "methods: {mcm: {search: {lr: [1e-4, 1e-3, 0.01], diversity_weight: [1, 5, 20]}}}"
    grid = run_inline(write("grid.yaml", search), set=TINY | {"epochs": 18}, out="grid")
    member_epochs, train_to = [], Trainer.train_to

    def counting(trainer, epoch):
        member_epochs.append((epoch - trainer.epochs_done) * len(trainer.network))
        return train_to(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_to", counting)
    fits = run_inline(write("s.yaml", f"sampler: halving\n{search}"), set=TINY | {"epochs": 18})
    assert fits["epochs"].value_counts().to_dict() == {2: 9, 6: 3, 18: 2}
    assert sum(member_epochs) == 9 * 2 + 3 * 4 + 2 * 12
    key = fits.query("epochs == 18")["key"].iloc[0]
    assert key in set(grid["key"])
    pd.testing.assert_frame_equal(
        sweeps.load_scores("results", key), sweeps.load_scores("grid", key), rtol=1e-3
    )


HANGS = """
import glob, os, re, time

class D:
    def __init__(self, n=0): self.n = n
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        if self.n == 1:
            re.match("(a+)+b", "a" * 99)  # Native code that never lets go of the interpreter
        if self.n == 2:
            os._exit(3)
"""


def test_a_timeout_fails_the_hung_fit_and_the_rest_finish(mcm):
    write("d.py", HANGS)
    status, out, _ = mcm(
        "run quickstart -d wine -m d.py:D -m lof --set D.n=0,1,2,3 --timeout 4 --executor inline"
    )
    assert status == 1
    errors = sweeps.load("results").sort_values("params")["error"].fillna("").str[:24].tolist()
    assert errors == ["", "TimeoutError: not finish", "Its process died with st", "", ""]
    assert "Raise --timeout" in out


def test_a_finished_fit_is_stored_while_the_next_one_trains():
    write("d.py", """
import glob, time

class D:
    calls = 0
    def __init__(self, n=0): pass
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        D.calls += 1
        deadline = time.monotonic() + 60
        while D.calls > 2 and not glob.glob("results/fits/part-*"):  # After the warm-up and the first fit
            assert time.monotonic() < deadline
            time.sleep(0.1)
""")  # fmt: skip
    assert (
        run_inline("quickstart", datasets="wine", methods="d.py:D", set={"D.n": [0, 1]})["status"].tolist()
        == ["ok"] * 2
    )


@given(st.integers(0, 999), st.integers(-200, 200), st.integers(-(2**40), 2**40))
def test_a_positive_rescaling_or_shift_of_the_scores_changes_no_metric(seed, exponent, shift):
    generator = np.random.default_rng(seed)
    sizes = {"test": 40, "held-out": 9, "validation": 3, "probe": 12}
    scores = {role: generator.integers(20, size=n).astype(float) for role, n in sizes.items()}  # With ties
    labels = np.arange(40) >= 33
    moved = {role: (values + shift) * 10.0**exponent for role, values in scores.items()}
    blank = Result(key="k", dataset="d", method="m", status="ok")
    assert with_metrics(blank, labels, moved) == with_metrics(blank, labels, scores)


def test_f1_flags_as_many_rows_as_there_are_anomalies_and_shares_ties():
    labels = np.array([0, 0, 0, 1, 1, 1])
    assert f1_at_n(labels, np.array([0, 1, 9, 2, 7, 8])) == pytest.approx(2 / 3)
    assert f1_at_n(labels, np.array([0, 5, 5, 5, 5, 8])) == pytest.approx((1 + 2 * 2 / 4) / 3)
    assert f1_at_n(labels, np.zeros(6)) == 0.5


def test_the_loss_curve_is_stored_from_the_untrained_model_to_the_last_epoch():
    fit = run_inline(
        "tuning", datasets="wbc", seeds=0, set=TINY | {"epochs": 60, "lr": 0.01, "diversity_weight": 1}
    ).iloc[0]
    assert (fit["loss_epochs"][:3].tolist(), fit["loss_epochs"][-1]) == ([0, 1, 2], 60)
    assert len(fit["losses"]) == len(fit["loss_epochs"]) <= 24
    assert fit["losses"][0] == pytest.approx(1.2, abs=0.05)  # The mean length of Wbc's training rows
    assert fit["losses"][-1] < fit["losses"][0] / 2


def test_a_closed_pipe_ends_a_command_quietly():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "sweeps", "list", "datasets"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    assert subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, env=environment).stderr == b""
    os.close(write_end)


def test_a_timing_that_lacked_memory_is_made_once_there_is_enough(mcm, monkeypatch):
    study = write("s.yaml", "measure: latency\nseeds: 0\ndatasets: random-10\nmethods: [mcm]")
    line = f"run {study} --executor inline {TINY_FLAGS}"
    with monkeypatch.context() as patch:
        patch.setattr(latency, "free_bytes", lambda device: 1)
        mcm(line)
        assert sweeps.load("results")["status"].item() == "skipped"
        assert "Trained 0 fits" in mcm(line).out
    mcm(line)
    assert sweeps.load("results")["status"].item() == "ok"


@pytest.mark.parametrize(("worker", "device"), [({"GPU": 1}, "cuda"), ({"CPU": 8}, "cpu")])
def test_with_ray_connected_auto_goes_by_the_cluster_and_not_by_the_driver(monkeypatch, worker, device):
    monkeypatch.setattr(run_hardware, "is_connected", lambda: True)
    monkeypatch.setattr(Cluster, "now", lambda: Cluster([{"CPU": 1}, worker]))
    hardware = preparation.Preparation(Request(["quickstart"]), print).hardware()
    assert (hardware.device, hardware.precision) == (device, {"cuda": "bf16", "cpu": "fp32"}[device])
