"""A fit that hangs, or that ends or breaks its process, costs no other fit."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, run_inline, write

import sweeps
from sweeps.execution.process_settings import hard_exit_as_error

DETECTOR = """
import importlib, os, re
from os import _exit

class D:
    def __init__(self, does="nothing"): self.does = does
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        if self.does == "import":
            importlib.import_module("slow_" + "library")
        if self.does == "hang":
            re.match("(a+)+b", "a" * 99)  # Native code that never lets go of the interpreter
        if self.does == "exit":
            os._exit(0)
        if self.does == "exit by its own name":
            _exit(0)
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
    study = study_of("hang", "exit", "import", "nothing")
    status, out, _ = mcm(f"run {study} --timeout 2 --executor inline --no-report")
    assert status == 1
    assert errors_by_deed() == {
        "hang": "TimeoutError: not finished after 2 s. Raise --timeout.",
        "exit": "Its process died with status 0. It may have run out of memory or crashed.",
        "import": "",
        "nothing": "",
    }
    assert "Raise --timeout" in out


@pytest.mark.slow
def test_a_detector_that_ends_the_process_fails_alone_without_ray(start_mcm):
    study = study_of("nothing", "exit", "exit by its own name")
    process = start_mcm(f"run {study} --executor inline --no-report")  # Here it could end the tests.
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 1, output
    error = "SystemExit: it called os._exit(0)"
    assert errors_by_deed() == {"nothing": "", "exit": error, "exit by its own name": error}


def test_a_file_that_ends_the_process_as_it_is_imported_is_refused(refused, monkeypatch):
    monkeypatch.setattr(os, "_exit", lambda status: pytest.fail("the process would have ended"))
    write("d.py", "import os; os._exit(0)")
    assert "it called os._exit(0)" in refused("run tuning -d wine -m d.py:D")


def test_a_forked_child_still_ends_itself_and_the_real_exit_comes_back():
    real_exit = os._exit
    with hard_exit_as_error():
        forked = subprocess.run([sys.executable, "-c", ""], preexec_fn=lambda: os._exit(7))
    assert (forked.returncode, os._exit) == (7, real_exit)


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
