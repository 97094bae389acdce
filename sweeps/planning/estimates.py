"""Rough training times and memory, for sizing packs, for the progress bar and for `--dry-run`."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mcm.model.config import Member, Recipe
from mcm.training.memory import GIB, flops_per_row
from mcm.training.trainer import Trainer
from sweeps.data.sources import Source
from sweeps.fits import (
    ADBENCH_ROWS,
    ADBENCH_TEST_SHARE,
    SYNTHETIC_ANOMALIES,
    SYNTHETIC_NORMALS,
    UNTESTED,
    Fit,
)
from sweeps.methods.base import Cost, Method, Shape, elapsed
from sweeps.methods.capabilities import Timing, stacking_of

UNKNOWN_SECONDS = 10.0  # What stands in where a number is needed all the same
_SECONDS_PER_FIT = 0.02  # Metrics and storing
_BASELINE_EFFICIENCY = 0.6  # Their layers are narrower than those that the rates were taken on.
_STACK_BYTES = 16 * GIB  # Assumed; a worker with less splits the stack.
PROCESS_BYTES = int(0.4 * GIB)  # Python with torch and scikit-learn loaded


@dataclass(frozen=True)
class Rates:
    """Of one GPU or one CPU core."""

    fp32: float  # FLOP/s
    bf16: float
    masks: float  # Of mask networks outside bf16: TF32 on a GPU
    stack_step_seconds: float  # What a step costs before any arithmetic, however many members share it
    update_seconds: float  # Adam's, per weight
    step_seconds: float = 1e-3  # A baseline's step, before any arithmetic


# A recent x86 core, and an H200 under this project's prototype; see docs/performance.md.
TYPICAL_RATES = {
    "cpu": Rates(60e9, 100e9, 60e9, 1.5e-3, 3e-9),
    "cuda": Rates(27e12, 127e12, 60e12, 6e-4, 1.5e-11),
}


def measure_rates(device: str) -> Rates:
    """Time a few real steps here, on the threads that torch is set to use."""
    table, typical = np.random.default_rng(0).normal(size=(512, 32)), TYPICAL_RATES[device]
    members, warm_up, timed = ([Member()] * 30, 8, 20) if device == "cuda" else ([Member()], 1, 3)

    def rate(precision: str) -> float:
        recipe = Recipe(precision=precision)
        trainer = Trainer(recipe, members, [table], device)
        trainer.train_to(warm_up)
        elapsed(0, device)
        started = time.perf_counter()
        trainer.train_to(warm_up + timed)
        step = elapsed(started, device) / timed
        arithmetic = max(step - typical.stack_step_seconds, step / 2)
        return 3 * flops_per_row(recipe, 32) * len(table) * len(members) / arithmetic

    fp32 = rate("fp32")
    return replace(typical, fp32=fp32, bf16=rate("bf16"), masks=fp32 * typical.masks / typical.fp32)


@dataclass(frozen=True)
class Price:
    """Of one training run."""

    own: float  # Seconds
    shared: float = 0  # Seconds that all runs of a stack pay once
    stack_limit: int = 1

    def of(self, n_runs: int) -> float:
        return n_runs * self.own + math.ceil(n_runs / self.stack_limit) * self.shared


@dataclass
class TimeModel:
    methods: Mapping[str, Method]
    sources: Mapping[str, Source]
    device: str
    rates: Mapping[str, Rates] = field(default_factory=lambda: TYPICAL_RATES)
    _timings: dict[str, dict[str, tuple[float, int]]] = field(default_factory=dict)

    def device_of(self, fit: Fit) -> str:
        return self.device if self.methods[fit.setting.method].uses_gpu else "cpu"

    def knows(self, fit: Fit) -> bool:
        """Whether its price comes from the method, and not from timings."""
        return self._cost(fit) is not None

    def observe(self, timings: Iterable[tuple[str, str, float]]) -> None:
        """Learn from the method, dataset and seconds of finished fits."""
        for method, dataset, seconds in timings:
            total, count = self._timings.setdefault(method, {}).get(dataset, (0.0, 0))
            self._timings[method][dataset] = total + seconds, count + 1

    def price(self, fit: Fit, device: str | None = None) -> Price | None:
        """On `device`, or its usual one. None for a user's method that has not been timed on this dataset."""
        method, device = self.methods[fit.setting.method], device or self.device_of(fit)
        rates, shape = self.rates[device], self._shape(fit)
        cost = self._cost(fit)
        if cost is None:
            total, count = self._timings.get(method.name, {}).get(fit.split.dataset, (0.0, 0))
            return Price(total / count + _SECONDS_PER_FIT) if count else None
        rate = getattr(rates, fit.params.get("precision", ""), rates.fp32 * _BASELINE_EFFICIENCY)
        own = (cost.flops - cost.mask_flops) / rate + cost.mask_flops / rates.masks
        own += cost.updates * rates.update_seconds + cost.cpu_seconds + _SECONDS_PER_FIT
        stacking = stacking_of(method, fit)
        if stacking is None:
            return Price(own + cost.steps * rates.step_seconds)
        limit = stacking.stack_limit(fit.params, shape, device, _STACK_BYTES)
        return Price(own, cost.steps * rates.stack_step_seconds, limit)

    def table_bytes(self, fit: Fit) -> int:
        source = self.sources[fit.split.dataset]
        return 8 * source.rows * source.features

    def host_bytes(self, fit: Fit) -> int:
        """What a worker needs for it, besides the dataset, which the workers of a machine share."""
        cost = self._cost(fit) or Cost()
        needed = PROCESS_BYTES + int(cost.table_copies * self.table_bytes(fit))
        if self.device_of(fit) == "cpu":
            needed += cost.model_bytes
        if self.methods[fit.setting.method].user_code(fit.params):  # Its child process has its own dataset.
            needed += PROCESS_BYTES + self.table_bytes(fit)
        return needed

    def _cost(self, fit: Fit) -> Cost | None:
        method = self.methods[fit.setting.method]
        if isinstance(method, Timing) and fit.measure == "latency":
            return method.timing_cost(fit.params, self._shape(fit))
        return method.cost(fit.params, self._shape(fit))

    def _shape(self, fit: Fit) -> Shape:
        source, protocol = self.sources[fit.split.dataset], fit.split.protocol
        rows, normals = source.rows, source.rows - source.anomalies
        if fit.split.anomaly_type:
            rows, normals = SYNTHETIC_NORMALS + SYNTHETIC_ANOMALIES, SYNTHETIC_NORMALS
        train = normals * 2 // 5 if protocol == "fair" else normals // 2
        if protocol == "adbench":
            rows = min(rows, ADBENCH_ROWS)
            train = round(rows * (1 - ADBENCH_TEST_SHARE))
        elif protocol == UNTESTED:
            train, rows = normals * 4 // 5, rows + normals // 5  # With the probes
        elif protocol == "given" and source.train_rows and not fit.split.anomaly_type:
            train = source.train_rows
        return Shape(max(2, min(train, fit.params["max_train_rows"] or train)), rows - train, source.features)
