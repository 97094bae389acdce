"""Times whole fits of the packed trainer beside the plain loop, in turns, on a GPU or one CPU core."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from common import random_table
from torch.utils._python_dispatch import TorchDispatchMode

from mcm.hardware import device_name, has_bf16, resolve_device
from mcm.model.config import Member, Recipe
from mcm.model.products import product
from mcm.training.checks import GPU_MEMBERS, NARROW_FEATURES, in_turns, seconds
from mcm.training.memory import flops_per_row, stack_size
from mcm.training.plain import train_plain
from mcm.training.trainer import Trainer


def peak_flops(dtype: torch.dtype, device: str) -> float:
    """The best rate that large matrix products reach here."""
    size = 8_192 if device == "cuda" else 1_024
    matrix = torch.randn(1, size, size, device=device).to(dtype)
    products = [partial(multiply, matrix, matrix) for multiply in (torch.bmm, product)]
    return 2 * size**3 / min(seconds(work, device) for work in products for _ in range(10))


class CpuTimes(TorchDispatchMode):
    """Processor time by operation. Torch's profiler reads the clock, and so counts other programs too."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started = time.process_time()
        result = operation(*args, **kwargs or {})
        self.seconds[operation.overloadpacket.__name__] += time.process_time() - started
        return result


def profile(work: Callable[[], object]) -> str:
    with CpuTimes() as times:
        work()
    total = times.seconds.total()
    return ", ".join(f"{name} {spent / total:.0%}" for name, spent in times.seconds.most_common(8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=827, help="default: Cardio's training rows")
    parser.add_argument("--features", type=int, default=NARROW_FEATURES)
    parser.add_argument("--members", type=int, help=f"default: {GPU_MEMBERS} on a GPU, 1 on a CPU")
    parser.add_argument("--epochs", type=int, help="default: 200 on a GPU, 6 on a CPU")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="on a CPU, say which operations take the time")
    options = parser.parse_args()
    device = resolve_device(options.device)
    n_members = options.members or (GPU_MEMBERS if device == "cuda" else 1)
    epochs = options.epochs or (200 if device == "cuda" else 6)
    table = random_table(options.rows, options.features)
    torch.set_num_threads(1)

    def packed(precision: str) -> None:
        recipe = Recipe(precision=precision, epochs=epochs)
        size = n_members if device == "cuda" else stack_size(recipe, *table.shape, device, 2**32)
        for start in range(0, n_members, size):
            members = [Member(seed) for seed in range(start, min(start + size, n_members))]
            Trainer(recipe, members, [table], device).train_to(epochs)

    works = {"plain fp32": partial(train_plain, Recipe(epochs=epochs), Member(), table, device)}
    works |= {f"packed {name}": partial(packed, name) for name in ["fp32", *["bf16"] * has_bf16(device)]}
    times = in_turns(works, device, options.rounds)

    print(f"{device_name(device)}, {options.rows} × {options.features}, {epochs} epochs, {n_members} members")
    flops = 3 * flops_per_row(Recipe(), options.features) * options.rows * epochs
    for name, work in works.items():
        per_fit = times[name] / (n_members if "packed" in name else 1)
        ratios, typical = times["plain fp32"] / per_fit, np.median(per_fit)
        peak = peak_flops(torch.bfloat16 if "bf16" in name else torch.float32, device)
        print(
            f"{name:12} {np.median(ratios):6.2f} × plain ({min(ratios):.2f} to {max(ratios):.2f})"
            f"{typical / epochs / options.rows * 512e6:12,.0f} µs per member per 512 rows"
            f"{flops / typical / 1e9:9,.0f} of {peak / 1e9:,.0f} GFLOP/s"
        )
        if options.profile and device == "cpu":
            print(f"{'':13}{profile(work)}")


if __name__ == "__main__":
    main()
