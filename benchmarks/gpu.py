"""Checks and times all training on a GPU, in under ten minutes. It needs only torch and NumPy.

Without a GPU it does what a CPU can. The exit status is 1 if a number is wrong, or a part crashes or has to
give up a fast path.
"""

import argparse
import os
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from torch.profiler import profile

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it runs in a clone, with nothing installed

from own_network import Autoencoder

from mcm import InputError, hardware
from mcm.model.config import DIVERSITIES, MASKINGS, STRUCTURES, Member, Recipe
from mcm.training import checks
from mcm.training.memory import flops_per_row, stack_size
from mcm.training.modules import common
from mcm.training.modules.alone import train_alone
from mcm.training.modules.packed import LEAST_CPU_PACK, ModuleTrainer
from mcm.training.trainer import Trainer

LAST_START_SECONDS = 7 * 60  # No timing starts later. The longest compiles, for a minute or two.
WIDE_TABLE = 500
VARIANTS = [
    *({"masking": name} for name in MASKINGS),
    *({"diversity": name} for name in DIVERSITIES[1:]),
    *({"structure": name} for name in STRUCTURES[1:]),
]
_CHECKED_EPOCHS = 5  # From the fourth on, a GPU replays both the full and the short batch as graphs.
_ALLOWED = 0.01

Finding = tuple[str, bool]  # A line, and whether all is well


class Timing(NamedTuple):
    precision: str
    members: int
    features: int = checks.NARROW_FEATURES
    step: str = "graph"


def paper_model(device: str) -> Iterator[Finding]:
    """The paper's model against a plain fp32 loop on the CPU"""
    for case, found in checks.agreements(device):
        yield f"{case}: {found}", found.holds


def variants(device: str) -> Iterator[Finding]:
    """Each variant of MCM in a pack, against its member alone on the CPU"""
    table, members = checks.example_table(24, 5), [Member(0), Member(1, lr=0.01, noise=0.1)]
    for variant in VARIANTS:
        recipe = replace(Recipe(n_masks=3, hidden=16, latent=8, batch_size=16), **variant)
        pack = Trainer(recipe, members, [table], device)
        got = pack.train_to(_CHECKED_EPOCHS).score(table)[1]
        expected = Trainer(recipe, members[1:], [table]).train_to(_CHECKED_EPOCHS).score(table)[0]
        ((parameter, value),) = variant.items()
        yield _compared(f"{parameter}={value}, {pack.step_kind} step", got, expected)


def users_network(device: str) -> Iterator[Finding]:
    """A user's network in a pack, against its member in a plain loop on the same device"""
    table, schedule = checks.example_table(24, 5), common.Schedule(batch_size=16)
    members = [common.Member(seed, lr=0.01, lr_decay=0.9) for seed in range(LEAST_CPU_PACK)]
    for name, regularised in (("plain layers", False), ("batch norm and dropout", True)):
        build = partial(Autoencoder, table.shape[1], 16, regularised)
        pack = ModuleTrainer(build, schedule, members, [table], device=device)
        pack.train_to(_CHECKED_EPOCHS)
        _, curve = train_alone(build, schedule, members[-1], _CHECKED_EPOCHS, table, device=device)
        yield _compared(f"{name}, {pack.step_kind} step", np.array(pack.progress[-1].curve), np.array(curve))


def _compared(case: str, got: np.ndarray, expected: np.ndarray) -> Finding:
    found = checks.Agreement(float(np.linalg.norm(got - expected) / np.linalg.norm(expected)), _ALLOWED)
    return f"{case}: {found}", found.holds


def timings(device: str) -> list[Timing]:
    """The most telling first, in case time runs out."""
    best = hardware.resolve_precision("auto", device)
    if device == "cpu":
        return [Timing(precision, 1, step="eager") for precision in dict.fromkeys([best, "fp32"])]
    pack = checks.GPU_MEMBERS
    cases = [
        Timing(best, pack),
        Timing("fp32", pack),
        Timing(best, pack, step="eager"),
        Timing(best, 1),
        Timing(best, 4 * pack),
        Timing(best, max(1, pack // 4), WIDE_TABLE),
        Timing(best, pack, step="compiled"),
        Timing(best, 4 * pack, step="compiled"),
    ]
    return list(dict.fromkeys(cases))


def speeds(device: str, last_start: float) -> Iterator[Finding]:
    """One member's step of the paper's model, beside a plain fp32 loop on the same device"""
    yield "precision  features  members  step        µs per member-step  plain loop     ratio  TFLOP/s", True
    for case in timings(device):
        if time.monotonic() > last_start:
            yield f"Left out, to end in time: {case}", True
            continue
        switches = {"MCM_CUDA_GRAPHS": case.step != "eager", "MCM_COMPILE": case.step == "compiled"}
        with mock.patch.dict(os.environ, {name: str(int(value)) for name, value in switches.items()}):
            speed = checks.speed(device, case.precision, _members_that_fit(case, device), case.features)
        flops = 3 * flops_per_row(Recipe(), case.features) * checks.TIMED_ROWS
        line = (
            f"{case.precision:9}{case.features:10}{speed.members:9}  {speed.step_kind:10}"
            f"{1e6 * speed.seconds:20,.0f}{1e6 * speed.plain_seconds:12,.0f}{speed.ratio:10.2f}"
            f"{flops / speed.seconds / 1e12:9.2f}"
        )
        yield line if speed.step_kind == case.step else f"{line}  ({case.step} failed or was no faster)", True


def _members_that_fit(case: Timing, device: str) -> int:
    if device == "cpu":
        return case.members
    room = stack_size(Recipe(), checks.TIMED_ROWS, case.features, device, hardware.free_bytes(device))
    return min(case.members, room)


def kernels(device: str) -> Iterator[Finding]:
    """Where an eager step's time goes"""
    case = timings(device)[0]
    members = [Member(seed) for seed in range(_members_that_fit(case, device))]
    table = checks.example_table(checks.TIMED_ROWS, case.features)
    with mock.patch.dict(os.environ, MCM_CUDA_GRAPHS="0"):
        trainer = Trainer(Recipe(precision=case.precision), members, [table], device)
    trainer.train_to(1)
    with profile(acc_events=True) as profiler:
        checks.seconds(partial(trainer.train_to, 3), device)  # Which waits for the device
    operations = [event for event in profiler.key_averages() if event.key.startswith("aten::")]
    times = {event.key: event.self_device_time_total for event in operations}
    if not any(times.values()):
        times = {event.key: event.self_cpu_time_total for event in operations}
        yield "No kernel ran on a GPU, so these are the host's times.", True
    for name in sorted(times, key=times.__getitem__, reverse=True)[:8]:
        yield f"{times[name] / sum(times.values()):4.0%}  {name}", True


def run(device: str) -> int:
    """Prints all parts, and returns the number of problems."""
    timed = partial(speeds, last_start=time.monotonic() + LAST_START_SECONDS)
    n_problems = 0
    for part in (paper_model, variants, users_network, kernels, timed):
        print(f"\n{getattr(part, 'func', part).__doc__}:", flush=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", hardware.FallbackWarning)
            try:
                for line, is_well in part(device):
                    print(f"  {line}", flush=True)  # At once, so that a crash leaves the lines before it.
                    n_problems += not is_well
            except Exception:  # The other parts may still tell something.
                traceback.print_exc(file=sys.stdout)
                n_problems += 1
        for warning in caught:
            print(f"  Warning: {warning.message}")
            n_problems += warning.category is hardware.FallbackWarning
    return n_problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cuda or cpu")
    asked = parser.parse_args().device
    try:
        device = hardware.resolve_device(asked)
    except InputError as error:
        parser.error(str(error))
    torch.set_num_threads(1)  # As in a sweep's workers
    started = time.monotonic()
    print(f"{hardware.device_name(device)}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
    if device == "cpu":
        print("This run uses no GPU, so it checks no CUDA graph and no compiled step.")
    if asked == "auto" and (reason := hardware.unusable_gpu_reason()):
        print(reason)
    n_problems = run(device)
    print(f"\n{n_problems or 'No'} problems, in {time.monotonic() - started:.0f} s.")
    sys.exit(1 if n_problems else 0)


if __name__ == "__main__":
    main()
