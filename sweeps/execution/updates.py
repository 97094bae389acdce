"""What a worker tells the driver while it trains a pack."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sweeps.store.schema import Delivery


@dataclass
class Update:
    delivery: Delivery = field(default_factory=Delivery)
    checkpoints: dict[str, Any] = field(default_factory=dict)  # By key
    warnings: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)  # The keys whose training begins now


def merged(updates: Iterable[Update]) -> Update:
    together = Update()
    for update in updates:
        together.delivery.extend(update.delivery)
        together.checkpoints |= update.checkpoints
        together.warnings += update.warnings
    return together
