"""What a worker tells the driver while it trains a pack."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sweeps.store.schema import Delivery


@dataclass(frozen=True)
class GpuFault:
    """CUDA does not work in the worker's process, which must therefore end."""

    message: str
    trace: str

    @property
    def card_is_taken(self) -> bool:
        """Whether the card is in exclusive-process mode, and another process has it."""
        return "busy or unavailable" in self.message


@dataclass
class Update:
    delivery: Delivery = field(default_factory=Delivery)
    checkpoints: dict[str, Any] = field(default_factory=dict)  # By key
    warnings: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)  # The keys whose training begins now
    gpu_fault: GpuFault | None = None  # Only in a pack's last update, which leaves fits without a result


def merged(updates: Iterable[Update]) -> Update:
    together = Update()
    for update in updates:
        together.delivery.extend(update.delivery)
        together.checkpoints |= update.checkpoints
        together.warnings += update.warnings
        together.gpu_fault = update.gpu_fault
    return together
