"""Times the packed trainer beside a plain PyTorch loop, in alternating rounds, on a GPU or one CPU core."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from common import random_table

from mcm.hardware import device_name, has_bf16, resolve_device
from mcm.model.config import Member, Recipe
from mcm.training.memory import flops_per_row, stack_size
from mcm.training.plain import train_plain
from mcm.training.trainer import Trainer


def seconds(work: Callable[[], object], device: str) -> float:
    started = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def peak_flops(dtype: torch.dtype, device: str) -> float:
    """The best rate that large matrix products reach here."""
    size = 8_192 if device == "cuda" else 1_024
    matrix = torch.randn(size, size, device=device).to(dtype)
    products = [partial(torch.mm, matrix, matrix)]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        products.append(partial(torch.ops.mkldnn._linear_pointwise, matrix, matrix, None, "none", [], ""))
    return 2 * size**3 / min(seconds(product, device) for product in products for _ in range(20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=827, help="default: Cardio's training rows")
    parser.add_argument("--features", type=int, default=21)
    parser.add_argument("--members", type=int, help="default: 30 on a GPU, 2 on a CPU")
    parser.add_argument("--epochs", type=int, help="default: 200 on a GPU, 10 on a CPU")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    device = resolve_device(options.device)
    n_members = options.members or (30 if device == "cuda" else 2)
    epochs = options.epochs or (200 if device == "cuda" else 10)
    table = random_table(options.rows, options.features)
    torch.set_num_threads(1)

    def packed(precision: str) -> None:
        recipe = Recipe(precision=precision)
        size = n_members if device == "cuda" else stack_size(recipe, *table.shape, device, 2**32)
        for start in range(0, n_members, size):
            members = [Member(seed) for seed in range(start, min(start + size, n_members))]
            Trainer(recipe, members, [table], device).train_to(epochs)

    plain = partial(train_plain, Recipe(epochs=epochs), Member(), table, device)
    contenders = {"plain fp32": (plain, 1)}
    for precision in ["fp32", *["bf16"] * has_bf16(device)]:
        contenders[f"packed {precision}"] = partial(packed, precision), n_members
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, (work, n_fits) in contenders.items():
            times[name].append(seconds(work, device) / n_fits)

    print(f"{device_name(device)}, {options.rows} × {options.features}, {epochs} epochs, {n_members} members")
    flops = 3 * flops_per_row(Recipe(), options.features) * options.rows * epochs
    for name, per_fit in times.items():
        ratios = [slow / fast for slow, fast in zip(times["plain fp32"], per_fit, strict=True)]
        peak = peak_flops(torch.bfloat16 if "bf16" in name else torch.float32, device)
        print(
            f"{name:12} {median(ratios):6.2f} × plain ({min(ratios):.2f} to {max(ratios):.2f})"
            f"{median(per_fit) / epochs / options.rows * 512e6:12,.0f} µs per member per 512 rows"
            f"{flops / median(per_fit) / 1e9:9,.0f} of {peak / 1e9:,.0f} GFLOP/s"
        )


if __name__ == "__main__":
    main()
