"""How much memory is free, within the limits of a job or a container."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch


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


def keep_freed_memory() -> None:
    """Keep a step's temporaries from going back to the system, which makes the next step fault them in anew.

    glibc keeps twice as much as the largest block, of up to 32 MiB, that it has had to free (mallopt(3)).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")  # It is never touched, so it costs nothing.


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
