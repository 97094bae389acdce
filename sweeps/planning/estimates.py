"""Rough training times, for sizing packs, for the progress bar and for `--dry-run`."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from mcm.model.config import Member, Recipe
from mcm.training.memory import flops_per_row
from mcm.training.trainer import Trainer
from sweeps.data.sources import Source
from sweeps.fits import SYNTHETIC_ANOMALIES, SYNTHETIC_NORMALS, Fit
from sweeps.methods.base import Cost, Method, Shape, elapsed
from sweeps.methods.mcm.masked import MaskedCellModelling

_SECONDS_PER_FIT = 0.02  # Metrics and storing
_BASELINE_EFFICIENCY = 0.6  # Their layers are narrower than those that the rates were taken on.


@dataclass(frozen=True)
class Rates:
    """Of one GPU or one CPU core."""

    fp32: float  # FLOP/s
    bf16: float
    packed_step_seconds: float  # What a step costs a member before any arithmetic
    step_seconds: float = 1e-3  # The same for a baseline


# A recent x86 core, and an H200 under this project's prototype; see docs/performance.md.
TYPICAL_RATES = {"cpu": Rates(60e9, 100e9, 1.5e-3), "cuda": Rates(40e12, 100e12, 2e-5)}


def measure_rates(device: str) -> Rates:
    """Time a few real steps here, on the threads that torch is set to use."""
    table = np.random.default_rng(0).normal(size=(512, 32))
    members, warm_up, timed = ([Member()] * 16, 5, 20) if device == "cuda" else ([Member()], 1, 3)

    def rate(precision: str) -> float:
        recipe = Recipe(precision=precision)
        trainer = Trainer(recipe, members, [table], device)
        trainer.train_to(warm_up)
        elapsed(0, device)
        started = time.perf_counter()
        trainer.train_to(warm_up + timed)
        return 3 * flops_per_row(recipe, 32) * len(table) * len(members) * timed / elapsed(started, device)

    return Rates(rate("fp32"), rate("bf16"), TYPICAL_RATES[device].packed_step_seconds)


@dataclass(frozen=True)
class TimeModel:
    methods: Mapping[str, Method]
    sources: Mapping[str, Source]
    device: str
    rates: Rates

    def on_gpu(self, fit: Fit) -> bool:
        return self.device == "cuda" and self.methods[fit.setting.method].uses_gpu

    def cost(self, fit: Fit) -> Cost:
        source, method = self.sources[fit.split.dataset], self.methods[fit.setting.method]
        normals, anomalies = source.rows - source.anomalies, source.anomalies
        if fit.split.anomaly_type:
            normals, anomalies = SYNTHETIC_NORMALS, SYNTHETIC_ANOMALIES
        train = normals // 2 if fit.split.protocol == "released" else normals * 2 // 5
        capped = min(train, fit.params["max_train_rows"] or train)
        shape = Shape(max(2, capped), normals + anomalies - train, source.features)
        if fit.times_latency and isinstance(method, MaskedCellModelling):
            return method.latency_cost(fit.params, shape)
        return method.cost(fit.params, shape)

    def seconds(self, fit: Fit) -> float:
        cost = self.cost(fit)
        if self.methods[fit.setting.method].packs:
            rate, per_step = getattr(self.rates, fit.params["precision"]), self.rates.packed_step_seconds
        else:
            rate, per_step = self.rates.fp32 * _BASELINE_EFFICIENCY, self.rates.step_seconds
        arithmetic = (cost.flops - cost.mask_flops) / rate + cost.mask_flops / self.rates.fp32
        return arithmetic + cost.steps * per_step + cost.cpu_seconds + _SECONDS_PER_FIT

    def runs(self, fits: Iterable[Fit]) -> list[tuple[list[Fit], float]]:
        """The fits that come out of each training run, and its seconds."""
        by_lineage: dict[object, list[Fit]] = {}
        for fit in fits:
            lineage = fit.setting.method, fit.split.dataset, self.methods[fit.setting.method].lineage(fit)
            by_lineage.setdefault(lineage, []).append(fit)
        return [(run, max(map(self.seconds, run))) for run in by_lineage.values()]
