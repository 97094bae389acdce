"""Per-member random numbers that are the same in any pack, on any device and in a CUDA graph."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mcm.hardware import on_cpu

_OFFSETS = 65_521  # A prime, so that the stride below visits every offset before it repeats.
_STRIDE = 40_499


class NoisePool:
    """Numbers drawn once per member. Each step reads a window that starts somewhere new."""

    def __init__(self, seeds: Sequence[int], window: int, device: str, *, normal: bool) -> None:
        """A step reads up to `window` numbers, normal or else uniform."""
        draw = torch.randn if normal else torch.rand
        # The offset keeps this stream apart from the one that the weights were drawn from.
        offset = 7_920 if normal else 7_919
        generators = [torch.Generator().manual_seed(seed + offset) for seed in seeds]
        pools = [draw(window + _OFFSETS, generator=generator) for generator in generators]
        self._values = torch.stack(pools).to(device)  # (P, window + offsets)
        self._positions = torch.arange(window, device=device)

    def window(self, step: Tensor, *shape: int) -> Tensor:
        """The numbers of one step: (P, *shape)."""
        offset = step * _STRIDE % _OFFSETS
        size = math.prod(shape)
        if not on_cpu(self._values):  # Reading the offset on the host would break graph capture.
            values = self._values.index_select(1, self._positions[:size] + offset)
        else:
            values = self._values.narrow(1, int(offset), size)
        return values.unflatten(1, shape)
