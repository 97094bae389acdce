"""Makes a small network on a CPU round the same way in a stack of any size, and at any place in it.

Training magnifies a difference in the last bit, and which fits share a stack depends on timing. So such a
network never takes the kernels that only serve one member, and a kernel that rounds by position in memory
runs for one member after another. packing/rounding.py does the like for users' modules.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

from mcm.hardware import on_cpu

VECTOR = 16  # Kernels round the values that do not fill a last vector in another way.
_COMPARED_VALUES = 10_000  # Two orders of a sum often give the same bits, so many are compared.
_MOST_TRIALS = 20

_n_members: ContextVar[int] = ContextVar("n_members", default=0)

_Layout = tuple[torch.Size, tuple[int, ...]]  # Shape and strides


@contextmanager
def same_in_any_stack(n_members: int) -> Iterator[None]:
    token = _n_members.set(n_members)
    try:
        yield
    finally:
        _n_members.reset(token)


def may_round_freely(tensor: Tensor) -> bool:
    """Whether a kernel that is only there for one member may be used on it."""
    return on_cpu(tensor) and len(tensor) == 1 and not _n_members.get()


def _has_company(tensor: Tensor) -> bool:
    return on_cpu(tensor) and _n_members.get() > 1


def _in_turn(function: Callable[..., Tensor], n_members: int, *stacks: Tensor) -> Tensor:
    # A copy starts where a lone member's tensor would: on the allocator's boundary.
    by_member = zip(*(stack.chunk(n_members) for stack in stacks), strict=True)
    return torch.cat([function(*(tensor.clone() for tensor in own)) for own in by_member])


def fills_its_vectors(tensor: Tensor) -> bool:
    return tensor.numel() % (2 * VECTOR) == 0  # Elementwise kernels take two at a time.


def elementwise(function: Callable[[Tensor], Tensor], stack: Tensor) -> Tensor:
    if _has_company(stack) and not fills_its_vectors(stack[0]):
        return _in_turn(function, len(stack), stack)
    return function(stack)


def bmm(left: Tensor, right: Tensor) -> Tensor:
    """`torch.bmm`, where each member has one matrix or several in a row."""
    if _has_company(left):
        layouts = (left.shape, left.stride()), (right.shape, right.stride())
        if not _bmm_keeps_the_bits(_n_members.get(), left.dtype, *layouts):
            return _in_turn(torch.bmm, _n_members.get(), left, right)
    return torch.bmm(left, right)


@cache
def _bmm_keeps_the_bits(n_members: int, dtype: torch.dtype, left: _Layout, right: _Layout) -> bool:
    """That depends on the processor and its library, so it is tried out for each layout."""
    generator = torch.Generator().manual_seed(0)
    (n_matrices, n_rows, _), (_, _, n_columns) = left[0], right[0]
    n_trials = math.ceil(_COMPARED_VALUES / (n_matrices * n_rows * n_columns))
    for _ in range(min(n_trials, _MOST_TRIALS)):
        factors = _random_factors(left, right, dtype, generator)
        if not torch.equal(torch.bmm(*factors), _in_turn(torch.bmm, n_members, *factors)):
            return False
    return True


def _random_factors(
    left_layout: _Layout, right_layout: _Layout, dtype: torch.dtype, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    left = torch.empty_strided(*left_layout, dtype=dtype).normal_(generator=generator)
    right = torch.empty_strided(*right_layout, dtype=dtype).normal_(generator=generator)
    if dtype == torch.bfloat16:
        # Its results are too coarse to show the order of a sum, unless the terms cancel.
        half = left.shape[2] // 2
        left[:, :, half : 2 * half] = left[:, :, :half].flip(2)
        right[:, half : 2 * half] = -right[:, :half].flip(1)
        right[:, 2 * half :] = 0
    return left, right
