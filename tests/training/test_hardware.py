"""Machines whose GPU PyTorch cannot use, with a script in the place of nvidia-smi."""

import pytest
import torch

from mcm.errors import InputError
from mcm.hardware import resolve_device, unusable_gpu_reason


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(cards, cuda):
        script = tmp_path / "nvidia-smi"
        script.write_text(f"#!/bin/sh\necho '{cards}'\n" if cards else "#!/bin/sh\nexit 9\n")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    return set_up


def assert_explained(*phrases):
    reason = unusable_gpu_reason()
    assert all(phrase in reason for phrase in phrases), reason
    assert "\n" not in reason
    assert resolve_device("auto") == "cpu"
    with pytest.raises(InputError) as refusal:
        resolve_device("cuda")
    assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("cards", "cuda", "phrases"),
    [
        ("NVIDIA H100, 580.65.06", None, ["without CUDA", "NVIDIA H100", "whl/cu130"]),
        ("NVIDIA H100, 550.54.15", None, ["without CUDA", "whl/cu126"]),
        ("NVIDIA A100, 570.86\nNVIDIA A100, 570.86", "13.0", ["driver 580 or newer", "570.86", "whl/cu126"]),
        ("Tesla T4, 470.256.02", "12.6", ["driver 525 or newer", "Update the driver."]),
        ("NVIDIA L4, 580.65.06", "13.0", ["cannot start CUDA", "CUDA_VISIBLE_DEVICES"]),
    ],
)
def test_an_idle_gpu_is_explained(machine, cards, cuda, phrases):
    machine(cards, cuda)
    assert_explained(*phrases)


@pytest.mark.parametrize(("capability", "build"), [((7, 0), "cu126"), ((12, 0), "cu130")])
def test_a_card_that_the_build_has_no_code_for_is_not_chosen(machine, monkeypatch, capability, build):
    def no_kernel(*sizes, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more checks")

    machine("Some card, 580.65.06", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Some card")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert_explained("Some card", "no kernel image", f"whl/{build}")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))  # It runs the code for 8.6.
    assert (resolve_device("auto"), unusable_gpu_reason()) == ("cuda", None)


def test_nothing_is_said_without_a_card_or_when_it_is_hidden_on_purpose(machine, monkeypatch):
    machine(None, "13.0")
    assert unusable_gpu_reason() is None
    machine("NVIDIA A100, 570.86", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert unusable_gpu_reason() is None
