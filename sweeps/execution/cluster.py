"""What the machines have to offer, and what a pack asks of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import joblib
import torch

from mcm.hardware import free_bytes, has_usable_gpu
from mcm.training.memory import GIB
from sweeps.planning.packing import Pack
from sweeps.studies.schema import Resources

PACKS_PER_GPU = 2  # One trains while the other prepares data, scores or reports.
RESOURCE_OF = {"cpu": "CPU", "cuda": "GPU"}  # Ray's name for each device
_GPU_PARTS = 10_000  # Ray counts no finer.
_LEAST_BYTES = 2**29
_GPU_KIND = "accelerator_type:"


@dataclass(frozen=True)
class Cluster:
    nodes: list[dict[str, float]]  # The resources of each live node

    @classmethod
    def now(cls) -> Self:
        """The connected Ray."""
        import ray

        return cls([node["Resources"] for node in ray.nodes() if node["Alive"]])

    @classmethod
    def this_machine(cls) -> Self:
        """As far as this process may use it. Ray's own counts ignore CPU affinity and a job's memory."""
        n_gpus = torch.cuda.device_count() if has_usable_gpu() else 0
        return cls([{"CPU": joblib.cpu_count(), "GPU": n_gpus, "memory": free_bytes("cpu")}])

    def total(self, resource: str) -> int:
        return int(sum(node.get(resource, 0) for node in self.nodes))

    def largest(self, resource: str) -> float:
        return max((node.get(resource, 0) for node in self.nodes), default=0)

    def has_node_for(self, request: Mapping[str, float]) -> bool:
        return any(
            all(node.get(resource, 0) >= amount for resource, amount in request.items())
            for node in self.nodes
        )

    def gpu_kinds(self) -> list[str]:
        names = {name for node in self.nodes for name in node}
        return sorted(name.removeprefix(_GPU_KIND) for name in names if name.startswith(_GPU_KIND))

    def stated_request(self, resources: Resources, device: str) -> dict[str, float]:
        """An entry's `resources` in Ray's terms, for a pack on that device."""
        request: dict[str, float] = {}
        # GPU nodes may offer Ray no cores, to keep other packs off. Their cores are then the GPU packs' own.
        if resources.cpus and (device == "cpu" or self.has_node_for({"GPU": 1, "CPU": 1})):
            request["CPU"] = resources.cpus
        if resources.gpus and device == "cuda":
            request["GPU"] = gpu_amount(resources.gpus)
        if resources.memory_gb:
            request["memory"] = math.ceil(resources.memory_gb * GIB)
        return request

    def request(self, pack: Pack, packs_per_gpu: int = PACKS_PER_GPU) -> dict[str, float]:
        """What Ray must reserve for the pack: what its entry states, and defaults for the rest."""
        # A GPU pack reserves no CPU, so that classical baselines can never keep a GPU waiting.
        resource = RESOURCE_OF[pack.device]
        amount = 1.0
        if pack.device == "cuda" and not pack.fits[0].timed_on:
            amount = gpu_amount(1 / packs_per_gpu)
        # Tune reuses a worker only for an equal request, hence few sizes. A pack larger than every node
        # gets the largest to itself, since the estimate may be too high.
        memory = 2 ** math.ceil(math.log2(max(pack.host_bytes, _LEAST_BYTES)))
        largest = max((node.get("memory", 0) for node in self.nodes if node.get(resource)), default=memory)
        defaults = {resource: amount, "memory": min(memory, math.floor(largest))}
        return defaults | self.stated_request(pack.resources, pack.device)


def gpu_amount(gpus: float) -> float:
    """As Ray takes it: a share of one card, or whole cards."""
    if gpus >= 1:
        return math.ceil(gpus)
    return max(1, math.floor(gpus * _GPU_PARTS)) / _GPU_PARTS


def in_words(request: Mapping[str, float]) -> str:
    """Such as "4 CPU, 0.5 GPU and 8 GiB of memory"."""
    parts = [f"{request[resource]:g} {resource}" for resource in ("CPU", "GPU") if resource in request]
    if "memory" in request:
        parts.append(f"{round(request['memory'] / GIB, 1):g} GiB of memory")
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])} and {parts[-1]}"
