"""A fit that hangs, or that ends or breaks its process, costs no other fit."""

import json
import os
from pathlib import Path

import psutil
import pytest
import torch
from helpers import TINY, run_inline, wait_until, write

import sweeps

DETECTOR = """
import importlib, os, re

class D:
    def __init__(self, does="nothing"): self.does = does
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        if self.does == "import":
            importlib.import_module("slow_" + "library")
        if self.does == "hang":
            re.match("(a+)+b", "a" * 99)  # Native code that never lets go of the interpreter
"""


def study_of(*deeds):
    write("d.py", DETECTOR)
    return write("s.yaml", f"datasets: wine\nseeds: 0\nmethods:\n  d.py:D: {{search: {{does: {[*deeds]}}}}}")


def errors_by_deed():
    fits = sweeps.load("results")
    deeds = [json.loads(params)["does"] for params in fits["params"]]
    return dict(zip(deeds, fits["error"].fillna(""), strict=True))


@pytest.mark.slow
def test_a_timeout_ends_a_hung_fit_but_does_not_count_imports(mcm, monkeypatch, tmp_path_factory):
    libraries = tmp_path_factory.mktemp("libraries")
    write(libraries / "slow_library.py", "import time; time.sleep(3)")
    monkeypatch.syspath_prepend(libraries)
    study = study_of("hang", "import", "nothing")
    status, out, _ = mcm(f"run {study} --timeout 2 --executor inline --no-report")
    assert status == 1
    assert errors_by_deed() == {
        "hang": "TimeoutError: not finished after 2 s. Raise --timeout.",
        "import": "",
        "nothing": "",
    }
    assert "Raise --timeout" in out


def test_a_file_that_ends_the_process_as_it_is_imported_is_refused(refused, monkeypatch):
    monkeypatch.setattr(os, "_exit", lambda status: pytest.fail("the process would have ended"))
    write("d.py", "import os; os._exit(0)")
    assert "it called os._exit(0)" in refused("run tuning -d wine -m d.py:D")


SPAWNING = """
import os, subprocess, sys, time, psutil, sweeps
from pathlib import Path

class D:
    def __init__(self, does): self.does = does
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        earlier = [int(pid) for pid in Path("pids").read_text().split()]
        there = [psutil.Process(pid) for pid in earlier if psutil.pid_exists(pid)]
        sweeps.log(alive=sum(process.status() != "zombie" for process in there))
        pids = [subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (False, True)]
        orphan = subprocess.check_output("sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
        Path("pids").write_text(" ".join(map(str, [*earlier, *pids, int(orphan)])))
        print("python says", self.does)
        os.system("echo native code says " + self.does + " >&2")
        if self.does == "chatter":
            print("x" * 300_000, "the end")
        if self.does == "raise":
            raise ValueError("no")
        if self.does == "exit":
            for pid in pids: os.kill(pid, 9)
            os._exit(0)
        if self.does == "swallow":
            Path("training").touch()
            try:
                time.sleep(600)
            except KeyboardInterrupt:  # As scikit-learn's MLP does
                pass
"""


def survivors():
    processes = [
        psutil.Process(int(pid)) for pid in Path("pids").read_text().split() if psutil.pid_exists(int(pid))
    ]
    return [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]


def spawning_study(*deeds):
    write("pids", "")
    study = study_of(*deeds)
    write("d.py", SPAWNING)
    return study


@pytest.mark.slow
@pytest.mark.child
def test_each_fit_keeps_what_it_printed_and_its_processes_end_with_it(mcm):
    study = spawning_study("exit", "nothing", "raise", "chatter")
    status, out, _ = mcm(f"run {study} --executor inline --no-report")
    assert status == 1
    assert "python says nothing" in out
    assert errors_by_deed() == {
        "nothing": "",
        "chatter": "",
        "raise": "ValueError: no",
        "exit": "Its process died with status 0. It may have run out of memory or crashed.",
    }
    for fit in sweeps.load("results").itertuples():
        deed = json.loads(fit.params)["does"]
        if deed == "chatter":
            assert fit.printed == "x" * 9_991 + " the end\n"
        else:
            assert fit.printed == f"python says {deed}\nnative code says {deed}\n"
        if deed != "exit":
            assert json.loads(fit.logged)["alive"]["values"] == [0]
    assert not survivors()


@pytest.mark.slow
def test_sigterm_stores_no_fit_that_swallows_it_and_leaves_no_process(start_mcm):
    process = start_mcm(f"run {spawning_study('swallow')} --executor inline --no-report")
    wait_until(Path("training").exists)
    process.terminate()
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 130, output
    assert sweeps.load("results").empty
    wait_until(lambda: not survivors(), 10)


@pytest.mark.cuda
@pytest.mark.slow
def test_after_an_illegal_access_a_new_process_trains_the_pack_without_graphs(stand_in, monkeypatch, capsys):
    monkeypatch.setenv("STAND_IN_FAULTY_REPLAYS", str(Path("faults").absolute()))
    settings = TINY | {"epochs": 6, "lr": [1e-3, 0.01], "diversity_weight": 1}
    options = {"datasets": "wine", "seeds": 0, "set": settings, "no_report": True}
    with pytest.warns(RuntimeWarning, match="illegal memory access"):
        fits = sweeps.run("tuning", device="cuda", executor="inline", **options)
    assert Path("faults").read_text().split() == [str(os.getpid())]
    assert "tried again in a new one, without CUDA graphs" in capsys.readouterr().err
    assert list(zip(fits["status"], fits["device"], strict=True)) == [("ok", "cuda")] * 2
    with pytest.raises(torch.AcceleratorError):
        torch.cuda.synchronize()
    on_cpu = run_inline("tuning", out="cpu", **options)  # Which a lost GPU does not disturb
    assert sorted(fits["auc_pr"]) == pytest.approx(sorted(on_cpu["auc_pr"]), abs=2e-3)
