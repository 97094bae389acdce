"""A rough size of a user's network, for sizing packs. It never affects a result."""

from typing import NamedTuple, Self

from torch import nn

_CPU_CACHED_VALUES = 2**20  # Beyond this, a larger stack no longer makes a CPU faster.
_BYTES_PER_WEIGHT = 4 * 6  # Weight, two gradients, Adam's two moments, and the best epoch's copy
_BYTES_PER_UNIT = 4 * 16  # Generous, since what lies between the layers is not known
_FLOPS_PER_UNIT = 50


class Size(NamedTuple):
    """It takes each row to pass through each layer once."""

    weights: int
    units: int  # The layers' outputs for one row

    @classmethod
    def of(cls, module: nn.Module) -> Self:
        weights = [weight for weight in module.parameters() if not nn.parameter.is_lazy(weight)]
        units = sum(len(weight) for weight in weights if weight.dim() > 1)
        return cls(max(1, sum(weight.numel() for weight in weights)), units)

    @property
    def flops_per_row(self) -> int:
        """Of a forward pass. Narrow layers spend most of their time between the products, per unit."""
        return 2 * self.weights + _FLOPS_PER_UNIT * self.units

    def stack_limit(self, batch_rows: int, device: str, available: int) -> int:
        """How many members to stack in `available` bytes."""
        limit = available // (_BYTES_PER_WEIGHT * self.weights + _BYTES_PER_UNIT * self.units * batch_rows)
        if device == "cpu":
            limit = min(limit, _CPU_CACHED_VALUES // (self.weights + self.units * batch_rows))
        return max(1, limit)
