"""benchmarks/gpu.py, at a small size."""

import re
import subprocess
import sys

import gpu
import pytest

from mcm.training import checks


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for name, value in {"GPU_MEMBERS": 1, "GPU_STEPS_PER_ROUND": 2, "TIMED_ROWS": 8, "_ROUNDS": 1}.items():
        monkeypatch.setattr(checks, name, value)
    monkeypatch.setattr(checks, "agreements", lambda device: [])  # The doctor's tests cover them.
    monkeypatch.setattr(gpu, "VARIANTS", gpu.VARIANTS[:1])
    cases = [gpu.Timing("fp32", 2), gpu.Timing("fp32", 1, step="eager")]
    monkeypatch.setattr(gpu, "timings", lambda device: cases)


@pytest.mark.cuda
@pytest.mark.slow
def test_it_checks_graphs_and_times_them_beside_the_plain_loop(capsys):
    assert gpu.run("cuda") == 0
    out = capsys.readouterr().out
    assert len(re.findall(r"graph step: .*within", out)) == 3
    rows = re.findall(r"fp32 +21 +(\d) +(\w+) +([\d,]+) +([\d,]+) +([\d.]+)", out)
    assert [row[:2] for row in rows] == [("2", "graph"), ("1", "eager")]
    ours, plain, ratio = (float(figure.replace(",", "")) for figure in rows[0][2:])
    assert ratio == pytest.approx(plain / ours, rel=0.05, abs=0.01)


def test_a_wrong_number_is_a_problem_and_late_timings_are_left_out(monkeypatch, capsys):
    monkeypatch.setattr(checks, "agreements", lambda device: [("narrow", checks.Agreement(0.2, 0.1))])
    monkeypatch.setattr(gpu, "LAST_START_SECONDS", 0)
    assert gpu.run("cpu") == 1
    out = capsys.readouterr().out
    assert (out.count("BEYOND"), out.count("Left out")) == (1, 2)


@pytest.mark.slow
def test_it_imports_nothing_but_torch_and_numpy():
    listing = "import sys, numpy, torch; old = set(sys.modules); import gpu; print(*set(sys.modules) - old)"
    folder = gpu.__file__.removesuffix("gpu.py")
    added = subprocess.check_output([sys.executable, "-c", listing], cwd=folder, text=True).split()
    packages = {
        name.partition(".")[0] for name in added if not name.startswith("_")
    } - sys.stdlib_module_names
    assert packages <= {"gpu", "own_network", "common", "mcm", "torch", "numpy"}
