"""Which device and precision to use, and how much memory is free there."""

import os
import re
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from mcm.errors import InputError, unknown_name

DEVICES = ("auto", "cpu", "cuda")
_OLDEST_DRIVERS = {"12": 525, "13": 580}  # By the major version of CUDA


class _CgroupFiles(NamedTuple):
    mount: str
    limit: str
    usage: str
    cache_counters: tuple[str, str]  # Cached files count as used, but the kernel drops them when it must.


_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_V1 = _CgroupFiles(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_CGROUP_V2 = _CgroupFiles("", "memory.max", "memory.current", ("active_file", "inactive_file"))


class FallbackWarning(RuntimeWarning):
    """A fast path failed its check on this machine, and a slower one that is sound took its place."""


def resolve_device(name: str) -> str:
    """The device that `name`, one of `DEVICES`, comes to on this machine: cpu or cuda."""
    if name not in DEVICES:
        raise unknown_name("device", name, DEVICES)
    if name == "cpu":
        return name
    if has_usable_gpu():
        return "cuda"
    if name == "auto":
        return "cpu"
    if reason := unusable_gpu_reason():
        raise InputError(f"The device is cuda, but there is no GPU that PyTorch can use. {reason}")
    raise InputError(
        "The device is cuda, but PyTorch finds no GPU here. "
        "Choose the device cpu, or install a CUDA build of PyTorch and its driver."
    )


def has_usable_gpu() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `unusable_gpu_reason` says it in one line.
        return torch.cuda.is_available() and _kernel_fault() is None


def _kernel_fault() -> str | None:
    """PyTorch calls a card available even if the build has no code for it."""
    major, minor = torch.cuda.get_device_capability()
    if {f"sm_{major}{older}" for older in range(minor + 1)} & set(torch.cuda.get_arch_list()):
        return None  # Without running a kernel, which would take memory on the card for good.
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        return first_line(error)
    return None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def nvidia_cards() -> list[tuple[str, str]]:
    """Each card's name and driver version, as the driver itself lists them."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"^(.+), (\d[\d.]*)$", listing, flags=re.MULTILINE)


def unusable_gpu_reason() -> str | None:
    """If this machine has an NVIDIA GPU that PyTorch cannot use: why, and what to install."""
    if has_usable_gpu() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # Hidden on purpose
        return None
    build = f"PyTorch {torch.__version__}"
    if torch.cuda.is_available():
        capability = torch.cuda.get_device_capability()
        cure = _install("cu126" if capability < (7, 5) else "cu130")
        return (
            f"{build} cannot run on the {torch.cuda.get_device_name()}, of compute capability "
            f"{capability[0]}.{capability[1]} ({_kernel_fault()}). Install a build that still has, "
            f"or already has, code for it: {cure}"
        )
    cards = nvidia_cards()
    if not cards:
        return None
    card, driver = cards[0]
    driver_series = int(driver.partition(".")[0])
    if torch.version.cuda is None:
        cure = _install("cu130" if driver_series >= _OLDEST_DRIVERS["13"] else "cu126")
        return f"{build} was built without CUDA, so the {card} stays idle. Install a CUDA build: {cure}"
    oldest = _OLDEST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)
    if driver_series < oldest:
        cure = "Update the driver."
        if driver_series >= _OLDEST_DRIVERS["12"]:
            cure = f"Update the driver, or install a CUDA 12.6 build: {_install('cu126')}"
        return f"{build} needs NVIDIA driver {oldest} or newer, and the {card} has {driver}. {cure}"
    return (
        f"{build} cannot start CUDA on the {card} with driver {driver}. Check CUDA_VISIBLE_DEVICES, "
        "give a container its GPUs (docker run --gpus all), and restart after a driver update."
    )


def _install(build: str) -> str:
    release = torch.__version__.partition("+")[0]
    return f"pip install torch=={release}+{build} --index-url https://download.pytorch.org/whl/{build}"


def on_cpu(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cpu"  # torch.compile cannot trace `tensor.is_cpu`.


@cache
def has_bf16(device: str) -> bool:
    """Whether bf16 products run in hardware. Emulated ones are up to 40 times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_precision(name: str, device: str) -> str:
    """The precision that `name` comes to on `device`: auto is bf16 where the hardware has it."""
    if name != "auto":
        return name
    return "bf16" if has_bf16(device) else "fp32"


def device_name(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return str(torch.cpu.get_capabilities().get("cpu_name") or "CPU")


def free_bytes(device: str) -> int:
    """How much more memory this process may use on the device, within the limits of its job or container."""
    if device == "cuda":
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return torch.cuda.mem_get_info()[0] + cached
    import psutil  # Here, so that training needs only torch and NumPy.

    rooms = [int(psutil.virtual_memory().available), *_cgroup_rooms()]
    if slurm_limit := _slurm_memory_limit():
        rooms.append(slurm_limit - psutil.Process().memory_info().rss)
    return max(0, min(rooms))


def _cgroup_rooms() -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each group around that one."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            files = _CGROUP_V2
        elif "memory" in controllers.split(","):
            files = _CGROUP_V1
        else:
            continue
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = _CGROUP_ROOT / files.mount / level
            try:
                limit = int((folder / files.limit).read_text())
                used = int((folder / files.usage).read_text())
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # The limit is "max", or a container shows only its own level.
                continue
            cached = sum(int(statistics.get(name, 0)) for name in files.cache_counters)
            yield limit - used + cached


def _slurm_memory_limit() -> int:
    """The job's bytes on this node, or 0. Some sites hold a job to them by watching it, with no cgroup."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    if not megabytes:
        megabytes = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    return megabytes * 2**20


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Weight decay drives dead units' weights to denormal numbers, on which CPUs crawl."""
    already = torch.tensor(1e-40).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
