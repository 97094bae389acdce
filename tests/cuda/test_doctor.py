import re

import pytest
import torch

from mcm import hardware
from mcm.model import autoencoder, diversity
from mcm.training import checks


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    for name, value in {"GPU_MEMBERS": 2, "GPU_STEPS_PER_ROUND": 2, "_ROUNDS": 1}.items():
        monkeypatch.setattr(checks, name, value)


@pytest.mark.parametrize(
    ("device", "step"), [("cpu", "eager"), pytest.param("cuda", "graph", marks=pytest.mark.cuda)]
)
@pytest.mark.slow
def test_a_sound_machine_passes(mcm, device, step):
    status, out, _ = mcm(f"doctor --device {device}")
    assert status == 0, out
    assert f"torch {torch.__version__}" in out
    assert hardware.device_name(device) in out
    assert f"device {device}, precision {hardware.resolve_precision('auto', device)}" in out
    assert out.count("(within") == (4 if hardware.has_bf16(device) else 2)
    assert f"{step} step" in out
    assert "Warning" not in out
    ours, plain = (int(figure.replace(",", "")) for figure in re.findall(r"([\d,]+) µs", out))
    assert float(re.search(r"([\d.]+) ×", out)[1]) == pytest.approx(plain / ours, rel=0.02, abs=0.01)


@pytest.mark.parametrize(
    ("module", "name", "fault"),
    [(autoencoder, "SLOPE", 0.3), (diversity, "_authors_factor", lambda n_masks: 0.0)],
    ids=["backward pass", "diversity loss"],
)
def test_wrong_arithmetic_does_not_agree(monkeypatch, module, name, fault):
    monkeypatch.setattr(module, name, fault)
    assert not checks.agreement("cpu", "fp32", checks.NARROW_FEATURES).holds


def test_every_problem_is_listed_and_the_status_is_1(mcm, monkeypatch):
    monkeypatch.setattr(hardware, "unusable_gpu_reason", lambda: "Update the driver.")
    monkeypatch.setattr(checks, "agreement", lambda *case: checks.Agreement(float("nan"), 0.01))
    status, out, _ = mcm("doctor")
    assert status == 1
    assert "Problem    Update the driver." in out
    assert "Problem    Training on cpu gives wrong numbers (fp32, 21 features)" in out
    assert "sound" not in out


def test_a_crash_is_reported_under_the_versions(mcm, monkeypatch):
    monkeypatch.setattr(autoencoder, "product", None)
    status, out, _ = mcm("doctor --device cpu")
    assert status == 1
    assert out.startswith("Versions")
    assert "Training on cpu failed: TypeError" in out
