"""The CPU's name and arithmetic."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch

_LINUX_LISTING = Path("/proc/cpuinfo")


@cache
def _capabilities() -> dict[str, Any]:
    """Its `cpu_name`, and True for each of its instruction sets."""
    if hasattr(torch.cpu, "get_capabilities"):  # PyTorch 2.10 lacks it.
        return dict(torch.cpu.get_capabilities())
    fields = {}
    if _LINUX_LISTING.exists():
        for line in _LINUX_LISTING.read_text().splitlines():
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    instruction_sets = dict.fromkeys(fields.get("flags", "").split(), True)
    return {"cpu_name": fields.get("model name", platform.processor()), **instruction_sets}


def processor_name() -> str:
    return str(_capabilities().get("cpu_name") or "CPU")


def processor_has_bf16() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512":  # ATEN_CPU_CAPABILITY may hold torch back.
        return False
    return any(_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Weight decay drives dead units' weights to denormal numbers, on which CPUs crawl."""
    already = torch.tensor(1e-40).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
