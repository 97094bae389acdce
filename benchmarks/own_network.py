"""Times many learning rates of a user's autoencoder: packed, and in a plain loop over them. In turns."""

import argparse
from functools import partial

import numpy as np
import torch
from common import random_table
from torch import Tensor, nn

from mcm.hardware import denormals_flushed, device_name, resolve_device
from mcm.training.checks import NARROW_FEATURES, in_turns
from mcm.training.modules.alone import train_alone
from mcm.training.modules.common import Member, Schedule
from mcm.training.modules.packed import ModuleTrainer
from mcm.training.modules.sizing import Size


class Autoencoder(nn.Module):
    def __init__(self, n_features: int, hidden: int, regularised: bool) -> None:
        super().__init__()

        def block(n_in: int) -> list[nn.Module]:
            if regularised:
                return [nn.Linear(n_in, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.1)]
            return [nn.Linear(n_in, hidden), nn.ReLU()]

        code = hidden // 4
        self.layers = nn.Sequential(
            *block(n_features), nn.Linear(hidden, code), *block(code), nn.Linear(hidden, n_features)
        )

    def score(self, rows: Tensor) -> Tensor:
        return (self.layers(rows) - rows).square().mean(dim=1)

    def loss(self, rows: Tensor) -> Tensor:
        return self.score(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=827, help="default: Cardio's training rows")
    parser.add_argument("--features", type=int, default=NARROW_FEATURES)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--batch-size", type=int, default=Schedule.batch_size)
    parser.add_argument("--rates", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    device, schedule = resolve_device(options.device), Schedule(options.batch_size)
    table = random_table(options.rows, options.features)
    members = [Member(lr=float(rate)) for rate in np.geomspace(1e-4, 1e-1, options.rates)]
    torch.set_num_threads(1)

    def plain(build: partial[Autoencoder]) -> None:
        """As one would write it with care: the table stays on the device, and there is no DataLoader."""
        rows = torch.tensor(table, dtype=torch.float32, device=device)
        for member in members:
            network = build().to(device)
            optimizer = torch.optim.Adam(network.parameters(), member.lr)
            with denormals_flushed():
                for _ in range(options.epochs):
                    for batch in rows[torch.randperm(len(rows), device=device)].split(options.batch_size):
                        optimizer.zero_grad()
                        network.loss(batch).mean().backward()
                        optimizer.step()

    def packed(build: partial[Autoencoder]) -> None:
        """As a sweep trains them: in its stacks, each with its rehearsal, or a single fit in the loop."""
        size = Size.of(build()).stack_limit(options.batch_size, device, 2**32)
        for start in range(0, len(members), size):
            stack = members[start : start + size]
            if len(stack) == 1 and device == "cpu":
                train_alone(build, schedule, stack[0], options.epochs, table)
            else:
                ModuleTrainer(build, schedule, stack, [table], device=device).train_to(options.epochs)

    print(
        f"{device_name(device)}, {options.rows} × {options.features}, {options.rates} learning rates, "
        f"{options.hidden} hidden units, batches of {options.batch_size}, {options.epochs} epochs"
    )
    for name, regularised in (("plain layers", False), ("batch norm, dropout", True)):
        build = partial(Autoencoder, options.features, options.hidden, regularised)
        works = {"plain": partial(plain, build), "packed": partial(packed, build)}
        times = in_turns(works, device, 1 + options.rounds)
        loop, pack = times["plain"][1:], times["packed"][1:]  # The first round warms up.
        ratios = loop / pack
        print(
            f"{name:20} loop {np.median(loop):6.2f} s, packed {np.median(pack):6.2f} s: "
            f"{np.median(ratios):5.2f} × ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
