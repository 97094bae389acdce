"""Decides when the next pack goes out, and what it asks of Ray. It makes no call to Ray itself.

The driver comes here after every message from a worker, so nothing goes through all slots.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from sweeps.execution.cluster import PACKS_PER_GPU, RESOURCE_OF, Cluster, gpu_amount
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.updates import Update
from sweeps.planning.packing import Pack
from sweeps.studies.request import Request

# An autoscaler adds nodes only for trials that wait. With as many waiting as running, it can double.
_LEAST_SPARE_PACKS = 64
_ASSUMED_WORKERS = 16  # Of a cluster that has none yet
_OWN_CARD_SECONDS = (
    30  # A pack with a card of its own needs a new worker, which a shorter one does not repay.
)
_ROUNDING = 1e-6  # In sums of shares of a GPU


@dataclass
class Slot:
    """One trial, from when it is suggested until it ends."""

    pack: Pack | None  # None once it is given back, while the trial may live on
    device: str
    request: dict[str, float]
    has_started: bool = False
    gpu: str | None = None  # Known once it has started


class Slots:
    def __init__(self, dispatcher: Dispatcher, request: Request) -> None:
        self.by_trial: dict[str, Slot] = {}
        self._dispatcher = dispatcher
        self._most_packs = request.workers or math.inf
        self._may_grow = bool(request.address)
        self._packs_per_gpu = request.packs_per_gpu or PACKS_PER_GPU
        self._cards_are_exclusive = False
        self._reserved: dict[str, float] = defaultdict(float)  # By resource
        self._most_cards_in_use = 0  # If no two packs share one
        self._n_packs = 0
        self._freed: Counter[str] = Counter()  # By device: workers that wait for their next pack
        self.see(Cluster([]))

    @property
    def any_training(self) -> bool:
        return bool(self._dispatcher.training)

    def see(self, cluster: Cluster) -> None:
        """Go by these nodes from now on."""
        self._cluster = cluster
        self._totals = {resource: cluster.total(resource) for resource in RESOURCE_OF.values()}
        self._dispatcher.gpus.count_gpus(self._totals["GPU"])

    def n_workers(self, device: str) -> int:
        """How many packs of the usual size the cluster can train at once."""
        if device == "cuda":
            return self._packs_per_gpu * self._totals["GPU"]
        return self._totals["CPU"]

    def open(self, trial: str) -> Slot | None:
        """A slot with the next pack, if there is one and room for it."""
        if self._n_packs >= self._most_packs:
            return None
        for device in ("cuda", "cpu"):
            if not self._dispatcher.has(device):
                continue
            n_spare = max(_LEAST_SPARE_PACKS, self.n_workers(device)) if self._may_grow else 0
            if self._room(device) + n_spare >= 1:
                pack = self._take(device)
                slot = Slot(pack, device, self._request(pack))
                self.by_trial[trial] = slot
                self._n_packs += 1
                self._count(slot, sign=1)
                return slot
        return None

    def start(self, trial: str) -> None:
        slot = self.by_trial[trial]
        slot.has_started = True
        if slot.pack:
            self._dispatcher.begin(slot.pack)

    def receive(self, trial: str, update: Update) -> None:
        slot = self.by_trial[trial]
        if slot.pack is None:
            return
        if update.gpu_fault and update.gpu_fault.card_is_taken and slot.request["GPU"] < 1:
            self._stop_sharing_cards()
            self.give_back(trial)
        else:
            self._dispatcher.receive(slot.pack, update, slot.gpu)

    def give_back(self, trial: str) -> None:
        """The trial will not begin its pack."""
        if pack := self._empty(trial):
            self._dispatcher.give_back(pack)

    def close(self, trial: str, crash: str | None) -> None:
        """The trial has ended, with the error `crash` or without one."""
        pack = self._empty(trial)
        slot = self.by_trial.pop(trial)
        self._count(slot, sign=-1)
        self._freed[slot.device] += 1
        if pack:
            self._dispatcher.finish(pack, slot.gpu, crash)

    def _empty(self, trial: str) -> Pack | None:
        slot = self.by_trial[trial]
        pack = slot.pack
        if pack:
            slot.pack = None
            self._n_packs -= 1
        return pack

    def _count(self, slot: Slot, sign: int) -> None:
        for resource, amount in slot.request.items():
            self._reserved[resource] += sign * amount
        self._most_cards_in_use += sign * math.ceil(slot.request.get("GPU", 0))

    def _room(self, device: str) -> float:
        """How many more packs of the usual size would start at once. It is negative where some wait."""
        resource = RESOURCE_OF[device]
        usual = gpu_amount(1 / self._packs_per_gpu) if device == "cuda" else 1
        return (self._totals[resource] - self._reserved[resource]) / usual + _ROUNDING

    def _take(self, device: str) -> Pack:
        n_workers = self.n_workers(device)
        # Spare packs may wait long, so they are the least urgent ones.
        is_spare = n_workers > 0 and self._room(device) < 1 and not self._freed[device]
        self._freed[device] = max(0, self._freed[device] - 1)
        sized_for = int(min(n_workers or _ASSUMED_WORKERS, self._most_packs))
        return self._dispatcher.take(device, sized_for, least_urgent=is_spare, at_once=False)

    def _request(self, pack: Pack) -> dict[str, float]:
        if pack.device == "cpu":
            return self._cluster.request(pack)
        request = self._cluster.request(pack, 1 if self._deserves_own_card(pack) else self._packs_per_gpu)
        if self._cards_are_exclusive:
            request["GPU"] = math.ceil(request["GPU"])
        return request

    def _deserves_own_card(self, pack: Pack) -> bool:
        """Whether a card is idle, and the pack would outlast all other work if it shared one.

        Ray fills one card before it takes the next, so the longest packs, which go first, would meet.
        """
        n_cards = self._totals["GPU"]
        if n_cards < 2 or self._most_cards_in_use >= n_cards:
            return False
        if pack.seconds is None:  # What has never been timed may be the longest of all.
            return True
        even_share = (pack.seconds + self._dispatcher.waiting_seconds("cuda")) / n_cards
        return pack.seconds > _OWN_CARD_SECONDS and pack.seconds * self._packs_per_gpu > even_share

    def _stop_sharing_cards(self) -> None:
        if not self._cards_are_exclusive:
            self._dispatcher.say(
                "A GPU admits one process at a time, so each pack now gets a card of its own."
            )
        self._cards_are_exclusive = True
        self._packs_per_gpu = 1
