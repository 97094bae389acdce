"""Which device and precision to use, and how much memory is free there."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from mcm.errors import InputError, unknown_name

DEVICES = ("auto", "cpu", "cuda")


def resolve_device(name: str) -> str:
    if name not in DEVICES:
        raise unknown_name("device", name, DEVICES)
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The device is cuda, but PyTorch finds no GPU here. "
            "Choose the device cpu, or install a CUDA build of PyTorch and its driver."
        )
    return name


@cache
def has_bf16(device: str) -> bool:
    """Whether bf16 products run in hardware. Emulated ones are up to 40 times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_precision(name: str, device: str) -> str:
    if name != "auto":
        return name
    return "bf16" if has_bf16(device) else "fp32"


def device_name(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return str(torch.cpu.get_capabilities().get("cpu_name") or "CPU")


def free_bytes(device: str) -> int:
    if device == "cuda":
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return torch.cuda.mem_get_info()[0] + cached
    import psutil  # Here, so that training needs only torch and NumPy.

    free = int(psutil.virtual_memory().available)
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        return min(free, int(limit))
    return free


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Weight decay drives dead units' weights to denormal numbers, on which CPUs crawl."""
    already = torch.tensor(1e-40).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
