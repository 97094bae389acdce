"""Groups fits into packs. One pack is one Ray Tune trial.

A pack is cut only when a worker is free for it, so it takes in the fits that have become known by then.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sweeps.fits import Fit
from sweeps.methods.base import Checkpoint, Method
from sweeps.methods.capabilities import stacking_of
from sweeps.planning.estimates import Price, TimeModel
from sweeps.planning.plan import Plan
from sweeps.studies.schema import Resources

SHORTEST_SECONDS = 10  # Well above what Ray adds to a trial
LONGEST_SECONDS = 120  # What a lost node may cost, unless it takes longer to fill the device
_PACKS_PER_WORKER = 4  # So that the last packs finish close together
_MOST_RUNS = 512
_MOST_OVERHEAD = 0.1  # The share of a full stack's time that is not arithmetic


@dataclass(frozen=True, eq=False)
class Pack:
    method: Method
    fits: list[Fit]  # All on one dataset
    device: str
    seconds: float | None  # None if the method has not been timed
    host_bytes: int
    starts: Mapping[str, Checkpoint] = field(default_factory=dict)  # By key
    resumable: frozenset[str] = frozenset()  # The keys whose checkpoints are wanted
    resources: Resources | None = None  # What its entry asks for

    @property
    def dataset(self) -> str:
        return self.fits[0].split.dataset


@dataclass
class _Group:
    """Training runs that may share a pack. A run lists its fits, the longest last."""

    runs: list[list[Fit]] = field(default_factory=list)
    prices: list[Price | None] = field(default_factory=list)
    by_timings: bool = False  # Whether its prices change as fits finish
    stages_after: int = 0
    packs_cut: int = 0

    @property
    def urgency(self) -> tuple[float, int]:
        """The length of the chain that hangs on it. What has never been timed may be the longest of all."""
        price = self.prices[-1]
        return price.of(1) * (1 + self.stages_after) if price else math.inf, -self.packs_cut


class PackQueue:
    def __init__(self, model: TimeModel, plan: Plan) -> None:
        self._model, self._plan = model, plan
        self._groups: dict[str, dict[Hashable, _Group]] = {"cpu": {}, "cuda": {}}
        self._load = {"cpu": 0.0, "cuda": 0.0}  # Seconds of all that was ever added

    def has(self, device: str) -> bool:
        return bool(self._groups[device])

    def add(self, fits: Iterable[Fit]) -> None:
        runs: dict[Hashable, list[Fit]] = {}
        for fit in fits:
            method = self._model.methods[fit.setting.method]
            stacking = stacking_of(method, fit)
            lineage = stacking.lineage(fit) if stacking else fit.key
            runs.setdefault((method.name, fit.split.dataset, lineage), []).append(fit)
        # Neighbours share a split, which is built once.
        for run in sorted(runs.values(), key=lambda run: run[0].split.key):
            run.sort(key=lambda fit: fit.params["epochs"] if len(run) > 1 else 0)
            fit = run[-1]
            method, device, price = (
                self._model.methods[fit.setting.method],
                self._model.device_of(fit),
                self._model.price(fit),
            )
            # Only runs of about one length share a pack, so that none waits long behind another.
            kind = (
                round(math.log2(price.of(1)) / 2)
                if self._model.knows(fit) and price
                else self._plan.entries.get(fit.key)
            )
            stacking = stacking_of(method, fit)
            stack_key = stacking.stack_key(fit) if stacking else None
            resources = self._plan.resources.get(fit.key)
            name = (method.name, fit.split.dataset, stack_key, fit.timed_on, kind, resources)
            group = self._groups[device].setdefault(name, _Group(by_timings=not self._model.knows(fit)))
            group.runs.append(run)
            group.prices.append(price)
            group.stages_after = max(
                group.stages_after, *(self._plan.stages_after.get(f.key, 0) for f in run)
            )
            self._load[device] += price.own if price else 0

    def take(self, device: str, workers: int, *, least_urgent: bool = False) -> Pack:
        """The next pack, for one of that many workers."""
        groups = self._groups[device]
        for group in groups.values():
            if group.by_timings:
                group.prices[-1] = self._model.price(group.runs[-1][-1])
        name = (min if least_urgent else max)(groups, key=lambda name: groups[name].urgency)
        group = groups[name]
        price = group.prices[-1]
        size = self._size(price, len(group.runs), device, workers) if price else 1
        runs, group.runs, group.prices = group.runs[-size:], group.runs[:-size], group.prices[:-size]
        group.packs_cut += 1
        if not group.runs:
            del groups[name]
        fits = [fit for run in reversed(runs) for fit in run]
        method = self._model.methods[fits[0].setting.method]
        seconds = price.of(size) if price else None
        resources = self._plan.resources.get(fits[0].key)
        return Pack(method, fits, device, seconds, self._model.host_bytes(fits[0]), resources=resources)

    def drain(self, workers: Mapping[str, int]) -> Iterator[Pack]:
        for device in self._groups:
            while self.has(device):
                yield self.take(device, workers[device])

    def _size(self, price: Price, n_runs: int, device: str, workers: int) -> int:
        share = max(self._load[device], price.of(n_runs)) / workers
        # A job too small for that many packs still gives every worker one.
        target = min(max(share / _PACKS_PER_WORKER, min(SHORTEST_SECONDS, share)), LONGEST_SECONDS)
        by_time = target * price.stack_limit / price.of(price.stack_limit)
        filling = min(
            price.shared * (1 / _MOST_OVERHEAD - 1) / price.own, price.stack_limit, share / price.own
        )
        most = min(max(1, int(by_time + 1e-9), math.ceil(filling)), _MOST_RUNS)
        return math.ceil(n_runs / math.ceil(n_runs / most))
