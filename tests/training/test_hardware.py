"""Machines whose GPU PyTorch cannot use, and jobs with a memory limit. Files stand in for the system's."""

from types import SimpleNamespace

import psutil
import pytest
import torch

from mcm.errors import InputError
from mcm.hardware import free_bytes, memory, resolve_device, unusable_gpu_reason

GIB = 2**30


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


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine with 100 GiB free. Takes the process's groups, and the files of each folder."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def set_up(own, folders):
        (tmp_path / "own").write_text(own)
        for folder, files in folders.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            for name, value in files.items():
                (tmp_path / folder / f"memory.{name}").write_text(f"{value}\n")

    return set_up


def v1(limit, used):
    statistics = f"inactive_file 0\ntotal_active_file {GIB // 4}\ntotal_inactive_file {3 * GIB // 4}"
    return {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": statistics}


def v2(limit, used):
    return {"max": limit, "current": used, "stat": f"anon 7\nactive_file {GIB}\ninactive_file 0"}


@pytest.mark.parametrize(
    ("own", "folders", "free"),
    [
        ("0::/job/step", {"job": v2(8 * GIB, 3 * GIB), "job/step": v2("max", GIB)}, 6),
        ("0::/job/step", {"job": v2(8 * GIB, 7 * GIB), "job/step": v2(4 * GIB, GIB)}, 2),
        ("0::/", {".": v2(4 * GIB, 2 * GIB)}, 3),
        ("0::/user", {"user": v2("max", GIB)}, 100),
        (
            "5:cpu:/other\n4:memory:/job/step\n0::/",
            {"memory/other": v1(1, 1), "memory/job": v1(8 * GIB, 3 * GIB), "memory/job/step": v1(2**63, GIB)},
            6,
        ),
        ("4:memory:/docker/1f3a", {"memory": v1(4 * GIB, 2 * GIB)}, 3),
    ],
    ids=["v2 job", "v2 full outer group", "v2 container", "v2 no limit", "v1 job", "v1 container"],
)
def test_free_memory_is_the_least_that_any_enclosing_group_has_left(cgroups, own, folders, free):
    cgroups(own, folders)
    assert free_bytes("cpu") == free * GIB


@pytest.mark.parametrize(
    ("variables", "limit"),
    [({"SLURM_MEM_PER_NODE": "8192"}, 8), ({"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "3"}, 6)],
)
def test_a_slurm_job_without_a_cgroup_keeps_to_its_memory(cgroups, monkeypatch, variables, limit):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert free_bytes("cpu") == pytest.approx(limit * GIB - psutil.Process().memory_info().rss, rel=0.01)


def test_slurms_mem_0_means_the_whole_node(cgroups, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert free_bytes("cpu") == 100 * GIB
