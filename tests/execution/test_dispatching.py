"""The dispatcher with real plans and packs, and with workers that are played here."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, TINY_FLAGS, run_inline, write
from played import dispatcher_for, play

import sweeps
from mcm.training.trainer import Trainer
from sweeps.execution import preparation, run_hardware
from sweeps.execution.cluster import Cluster
from sweeps.execution.updates import GpuFault, Update
from sweeps.methods.mcm import latency
from sweeps.studies.request import Request

DATASETS = ["wine", "wbc", "glass", "pima", "breastw", "cardio", "thyroid", "satellite"]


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


def lose(dispatcher, pack, fault=None):
    if fault:
        dispatcher.receive(pack, Update(gpu_fault=fault))
    dispatcher.finish(pack, crash="SIGKILL")


def test_a_fit_that_always_kills_its_worker_fails_alone_on_its_third_try():
    dispatcher, stored, _ = dispatcher_for("tuning", datasets=["wine"], device="cuda")
    sizes, fatal = [], None
    while not dispatcher.done:
        pack = dispatcher.take("cuda", 1)
        fatal = fatal or pack.fits[3]
        if fatal in pack.fits:
            sizes.append(len(pack.fits))
            lose(dispatcher, pack)
        else:
            play(dispatcher, pack)
    assert sizes == [36, 36, 1]
    assert Counter(row.status for row in stored) == {"ok": 35, "failed": 1}
    (failure,) = [row for row in stored if row.status == "failed"]
    assert (failure.key, failure.traceback) == (fatal.key, "SIGKILL")
    assert "worker died on every try" in failure.error


@pytest.mark.parametrize(
    ("fault", "graphs"),
    [
        (None, True),
        (GpuFault("CUDA error: an illegal memory access was encountered", ""), False),
        (GpuFault("CUDA error: CUDA-capable device(s) is/are busy or unavailable", ""), True),
    ],
)
def test_only_a_broken_context_makes_a_pack_do_without_graphs(fault, graphs):
    dispatcher, _, said = dispatcher_for("tuning", datasets=["wine", "wbc"], device="cuda")
    first = dispatcher.take("cuda", 1)
    lose(dispatcher, first, fault)
    again, other = dispatcher.take("cuda", 1), dispatcher.take("cuda", 1)
    assert (again.fits, again.graphs, other.graphs) == (first.fits, graphs, True)
    assert len(said) == (0 if graphs else 1)


def test_a_fit_that_always_breaks_cuda_is_stored_with_that_error():
    one_setting = {"lr": [0.1], "diversity_weight": [1]}
    dispatcher, stored, _ = dispatcher_for("tuning", datasets=["wine"], device="cuda", overrides=one_setting)
    while not dispatcher.done:
        lose(dispatcher, dispatcher.take("cuda", 1), GpuFault("device-side assert triggered", "line 7"))
    assert [(row.error, row.traceback) for row in stored] == [("device-side assert triggered", "line 7")]


@pytest.mark.slow
def test_survivors_of_halving_carry_on_to_the_result_of_training_straight_through(monkeypatch):
    search = "datasets: wbc\nseeds: 0\n"
    search += "methods: {mcm: {search: {lr: [1e-4, 1e-3, 0.01], diversity_weight: [1, 5, 20]}}}"
    grid = run_inline(write("grid.yaml", search), set=TINY | {"epochs": 18}, out="grid", no_report=True)
    member_epochs, train_to = [], Trainer.train_to

    def counting(trainer, epoch):
        member_epochs.append((epoch - trainer.epochs_done) * len(trainer.network))
        return train_to(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_to", counting)
    fits = run_inline(
        write("s.yaml", f"sampler: halving\n{search}"), set=TINY | {"epochs": 18}, no_report=True
    )
    assert fits["epochs"].value_counts().to_dict() == {2: 9, 6: 3, 18: 2}
    assert sum(member_epochs) == 9 * 2 + 3 * 4 + 2 * 12
    key = fits.query("epochs == 18")["key"].iloc[0]
    assert key in set(grid["key"])
    pd.testing.assert_frame_equal(
        sweeps.load_scores("results", key), sweeps.load_scores("grid", key), rtol=1e-3
    )


WAITS_FOR_THE_STORE = """
import glob, time

class D:
    calls = 0
    def __init__(self, n=0): pass
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        D.calls += 1
        if D.calls <= 2:  # The warm-up and the first fit
            return
        for _ in range(3_000):
            if glob.glob("results/fits/part-*"):
                return
            time.sleep(0.05)
        raise AssertionError("the first fit was never stored")
"""


def test_a_finished_fit_is_stored_while_the_next_one_trains(monkeypatch):
    monkeypatch.setattr("sweeps.store.writer._SECONDS_PER_PART", 0.05)
    write("d.py", WAITS_FOR_THE_STORE)
    study = write("s.yaml", "datasets: wine\nseeds: 0\nmethods: {d.py:D: {search: {n: [0, 1]}}}")
    assert run_inline(study, no_report=True)["status"].tolist() == ["ok", "ok"]


@pytest.mark.slow
def test_a_closed_pipe_ends_a_command_quietly():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "sweeps", "list", "datasets"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    assert subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, env=environment).stderr == b""
    os.close(write_end)


def test_a_timing_that_lacked_memory_is_made_once_there_is_enough(mcm, monkeypatch):
    study = write("s.yaml", "measure: latency\nseeds: 0\ndatasets: random-10\nmethods: [mcm]")
    line = f"run {study} --executor inline --no-report {TINY_FLAGS}"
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
