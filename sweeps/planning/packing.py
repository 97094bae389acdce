"""Groups fits into packs. One pack is one Ray Tune trial.

A pack is cut only when a worker is free for it, so it takes in the fits that have become known by then.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweeps.fits import Fit
from sweeps.methods.base import Checkpoint, Method
from sweeps.methods.capabilities import stacking_of
from sweeps.planning.estimates import Price, TimeModel
from sweeps.planning.plan import Plan
from sweeps.studies.schema import Resources

SHORTEST_SECONDS = 10  # Well above what Ray adds to a trial
LONGEST_SECONDS = 120  # What a lost node may cost, unless it takes longer to fill the device
_PACKS_PER_WORKER = 4  # So that the last packs finish close together
_DRIVER_SECONDS = 0.1  # Twice what a trial costs the driver, which must keep up with all workers
_MOST_RUNS = 512
_MOST_OVERHEAD = 0.1  # The share of a full stack's time that is not arithmetic
_NOTHING_STATED = Resources()


@dataclass(frozen=True, eq=False)
class Pack:
    method: Method
    fits: list[Fit]  # All on one dataset
    device: str
    seconds: float | None  # None if the method has not been timed
    host_bytes: int
    starts: Mapping[str, Checkpoint] = field(default_factory=dict)  # By key
    resumable: frozenset[str] = frozenset()  # The keys whose checkpoints are wanted
    resources: Resources = _NOTHING_STATED  # What its entry asks for
    threads: int | None = None  # For torch and BLAS. None leaves the process as it is.
    graphs: bool = True  # Whether CUDA graphs may be tried

    @property
    def dataset(self) -> str:
        return self.fits[0].split.dataset

    @property
    def has_user_code(self) -> bool:
        return any(self.method.user_code(fit.params) for fit in self.fits)

    def part(self, fits: list[Fit]) -> "Pack":
        """A pack of only these of its fits."""
        starts = {fit.key: self.starts[fit.key] for fit in fits if fit.key in self.starts}
        seconds = None if self.seconds is None else self.seconds * len(fits) / len(self.fits)
        return replace(self, fits=fits, starts=starts, seconds=seconds)


class Demand(NamedTuple):
    """The `resources` of an entry that has fits to train."""

    entry: str
    device: str
    resources: Resources


@dataclass
class _Group:
    """Training runs that may share a pack. A run lists its fits, the longest last."""

    resources: Resources
    by_timings: bool  # Whether its prices change as fits finish
    runs: list[list[Fit]] = field(default_factory=list)
    prices: list[Price | None] = field(default_factory=list)
    stages_after: int = 0
    packs_cut: int = 0

    @property
    def urgency(self) -> tuple[float, int]:
        """The length of the chain that hangs on it. What has never been timed may be the longest of all."""
        price = self.prices[-1]
        chain_seconds = price.of(1) * (1 + self.stages_after) if price else math.inf
        return chain_seconds, -self.packs_cut

    @property
    def seconds(self) -> float:
        price = self.prices[-1]
        return price.of(len(self.runs)) if price else 0


class PackQueue:
    def __init__(self, model: TimeModel, plan: Plan, *, in_order: bool = False) -> None:
        """The longest work goes first, so that a run ends soonest. `in_order` follows the plan instead."""
        self._in_order = in_order
        self._model = model
        self._plan = plan
        self._groups: dict[str, dict[Hashable, _Group]] = {"cpu": {}, "cuda": {}}
        self._load = {"cpu": 0.0, "cuda": 0.0}  # Seconds of all that was ever added

    def has(self, device: str) -> bool:
        return bool(self._groups[device])

    def seconds(self, device: str) -> float:
        """Roughly how long all that waits would take on one such device, as far as it has been timed."""
        return sum(group.seconds for group in self._groups[device].values())

    def demands(self) -> list[Demand]:
        demands = [
            Demand(self._plan.entries[group.runs[-1][-1].key], device, group.resources)
            for device, groups in self._groups.items()
            for group in groups.values()
            if group.resources != _NOTHING_STATED
        ]
        return list(dict.fromkeys(demands))

    def add(self, fits: Iterable[Fit]) -> None:
        runs: dict[Hashable, list[Fit]] = {}
        for fit in fits:
            method = self._model.methods[fit.setting.method]
            stacking = stacking_of(method, fit)
            lineage = stacking.lineage(fit) if stacking else fit.key
            runs.setdefault((method.name, fit.split.dataset, lineage), []).append(fit)
        # Neighbours share a split, which is built once.
        for run in sorted(runs.values(), key=lambda run: run[0].split.key):
            if len(run) > 1:
                run.sort(key=lambda fit: fit.params["epochs"])
            self._add_run(run)

    def take(self, device: str, workers: int, *, least_urgent: bool = False) -> Pack:
        """The next pack, for one of that many workers."""
        groups = self._groups[device]
        for group in groups.values():
            if group.by_timings:
                group.prices[-1] = self._model.price(group.runs[-1][-1], device)
        choose = min if least_urgent else max
        name, group = choose(groups.items(), key=lambda item: self._urgency(item[1]))
        price = group.prices[-1]
        size = self._size(price, len(group.runs), device, workers) if price else 1
        fits = [fit for run in reversed(group.runs[-size:]) for fit in run]
        del group.runs[-size:], group.prices[-size:]
        group.packs_cut += 1
        if not group.runs:
            del groups[name]
        return Pack(
            self._model.methods[fits[0].setting.method],
            fits,
            device,
            seconds=price.of(size) if price else None,
            host_bytes=self._model.host_bytes(fits[0]),
            resources=group.resources,
            threads=group.resources.cpus,
        )

    def drain(self, workers: Mapping[str, int]) -> Iterator[Pack]:
        """All packs, for that many workers on each device."""
        for device in self._groups:
            while self.has(device):
                yield self.take(device, workers[device])

    def _urgency(self, group: _Group) -> tuple[float, ...]:
        if self._in_order:
            return (-list(self._plan.fits).index(group.runs[0][0].key),)
        return group.urgency

    def _add_run(self, run: list[Fit]) -> None:
        fit = run[-1]
        method = self._model.methods[fit.setting.method]
        stated = (self._plan.resources[one.key] for one in reversed(run) if one.key in self._plan.resources)
        resources = next(stated, _NOTHING_STATED)
        device = self._device(fit, resources)
        price = self._model.price(fit, device)
        by_timings = not self._model.knows(fit)
        # Only runs of about one length share a pack, so that none waits long behind another.
        if price and not by_timings:
            length: Hashable = round(math.log2(price.of(1)) / 2)
        else:
            length = self._plan.entries.get(fit.key)
        stacking = stacking_of(method, fit)
        stack_key = stacking.stack_key(fit) if stacking else None
        name = (method.name, fit.split.dataset, stack_key, fit.timed_on, length, resources)
        group = self._groups[device].setdefault(name, _Group(resources, by_timings))
        group.runs.append(run)
        group.prices.append(price)
        for one in run:
            group.stages_after = max(group.stages_after, self._plan.stages_after.get(one.key, 0))
        if price:
            self._load[device] += price.own

    def _device(self, fit: Fit, resources: Resources) -> str:
        if resources.gpus is None or fit.timed_on:  # A timing's key names its device.
            return self._model.device_of(fit)
        return self._model.device if resources.gpus > 0 else "cpu"

    def _size(self, price: Price, n_runs: int, device: str, workers: int) -> int:
        """How many of a group's `n_runs` go into its next pack."""
        share = max(self._load[device], price.of(n_runs)) / workers
        # A job too small for that many packs still gives every worker one.
        shortest = min(max(SHORTEST_SECONDS, workers * _DRIVER_SECONDS), share)
        seconds = min(max(share / _PACKS_PER_WORKER, shortest), LONGEST_SECONDS)
        by_time = seconds * price.stack_limit / price.of(price.stack_limit)
        to_repay_overhead = price.shared * (1 / _MOST_OVERHEAD - 1) / price.own
        to_fill_device = min(to_repay_overhead, price.stack_limit, share / price.own)
        most = min(max(1, int(by_time + 1e-9), math.ceil(to_fill_device)), _MOST_RUNS)
        n_packs = math.ceil(n_runs / most)
        return math.ceil(n_runs / n_packs)  # Evenly, to leave no runt
