"""How the inner loops are compiled, and how blocks of rows are spread over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import torch
from threadpoolctl import threadpool_limits

Part = TypeVar("Part")

# Sums may be reordered, so that they vectorise. The order is fixed at compile time and is the same for every
# row, so a row's result does not depend on its batch.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba compiles it on first use, and keeps the machine code on disk for later processes."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(function, **_OPTIONS)


def map_blocks(function: Callable[[slice], Part], n_rows: int, block_rows: int) -> list[Part]:
    """What `function` gives for each block of rows, in order.

    It uses as many threads as PyTorch does, so one setting governs both, and a sweep's worker uses one.
    """
    blocks = [slice(start, start + block_rows) for start in range(0, n_rows, block_rows)]
    n_threads = min(torch.get_num_threads(), len(blocks))
    if n_threads <= 1:
        return [function(block) for block in blocks]
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, blocks))
