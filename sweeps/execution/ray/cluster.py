"""What the connected Ray has to offer, and what a pack asks of it."""

import math
from dataclasses import dataclass
from typing import Self

from sweeps.planning.packing import Pack

PACKS_PER_GPU = 2  # One trains while the other prepares data, scores or reports.
_LEAST_BYTES = 2**29
_GPU_KIND = "accelerator_type:"


@dataclass(frozen=True)
class Cluster:
    nodes: list[dict[str, float]]  # The resources of each live node

    @classmethod
    def now(cls) -> Self:
        import ray

        return cls([node["Resources"] for node in ray.nodes() if node["Alive"]])

    def total(self, resource: str) -> int:
        return int(sum(node.get(resource, 0) for node in self.nodes))

    def slots(self, device: str) -> int:
        return self.total("CPU") if device == "cpu" else PACKS_PER_GPU * self.total("GPU")

    def gpu_kinds(self) -> list[str]:
        return sorted(
            {
                name.removeprefix(_GPU_KIND)
                for node in self.nodes
                for name in node
                if name.startswith(_GPU_KIND)
            }
        )

    def request(self, pack: Pack) -> dict[str, float]:
        # A GPU pack reserves no CPU, so that classical baselines can never keep a GPU waiting.
        share = 1 if pack.fits[0].timed_on else 1 / PACKS_PER_GPU
        resource, amount = ("CPU", 1.0) if pack.device == "cpu" else ("GPU", share)
        # Tune reuses a worker only for an equal request, hence few sizes. A pack larger than every node
        # gets the largest to itself, since the estimate may be too high.
        wanted = 2 ** math.ceil(math.log2(max(pack.host_bytes, _LEAST_BYTES)))
        largest = max((node.get("memory", 0) for node in self.nodes if node.get(resource)), default=wanted)
        return {resource: amount, "memory": min(wanted, math.floor(largest))}
