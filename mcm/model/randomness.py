"""Seeds for the global generators, from which users' code draws."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_STEP_STRIDE = 0x9E3779B9  # 2³² over the golden ratio, which keeps the steps of nearby seeds apart


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch. The caller gets its own states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_gpu = device == "cuda"
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        random.seed(seed)
        np.random.seed(seed)
        seed_torch(seed, device)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def seed_torch(seed: int, device: str) -> None:
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed(seed)


def step_seed(seed: int, step: int) -> int:
    """Each step is seeded anew. So its numbers depend on nothing before it, and a pack can draw them."""
    return (seed + (step + 1) * _STEP_STRIDE) % 2**32
