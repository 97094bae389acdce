"""How far a run has got. It goes by estimated time, and not by the count of fits."""

import time
from collections import Counter
from collections.abc import Container

from sweeps.execution.dispatcher import Dispatcher
from sweeps.fits import Fit
from sweeps.planning.estimates import UNKNOWN_SECONDS, TimeModel
from sweeps.planning.plan import Plan
from sweeps.store.heartbeat import Activity, Training


class Progress:
    """The driver's thread counts. Other threads may read `share_done` and call `activity`."""

    def __init__(self, plan: Plan, model: TimeModel, stored: Container[str], dispatcher: Dispatcher) -> None:
        self._plan = plan
        self._model = model
        self._stored = stored
        self._dispatcher = dispatcher
        self._weights: dict[str, float] = {}
        self._done: set[str] = set()
        self._done_weight = 0.0
        self._total_weight = 0.0
        self._n_planned = 0
        self._n_fits = 0
        self._expected_end: float | None = None
        self.count([])

    @property
    def n_done(self) -> int:
        return len(self._done)

    @property
    def share_done(self) -> float:
        return self._done_weight / self._total_weight if self._total_weight else 0.0

    def count(self, finished: list[str]) -> None:
        if len(self._plan.fits) != self._n_planned:
            self._n_planned = len(self._plan.fits)
            known = [*self._plan.fits.values(), *self._plan.waiting()]
            fits = [fit for fit in known if fit.key not in self._stored]
            self._n_fits = len(fits)
            self._total_weight = sum(map(self._weight, fits))
        self._done.update(finished)
        self._done_weight += sum(self._weight(self._plan.fits[key]) for key in finished)
        began_at = self._dispatcher.began_at
        if finished and began_at is not None and self.share_done:
            self._expected_end = began_at + (time.monotonic() - began_at) / self.share_done

    def activity(self) -> Activity:
        now = time.monotonic()
        n_fits: Counter[tuple[str, str]] = Counter()
        seconds: dict[tuple[str, str], float] = {}
        for pack, began_at in self._dispatcher.training.copy().items():  # The oldest first
            for fit in pack.fits:
                if fit.key not in self._done:
                    group = self._plan.entries[fit.key], pack.dataset
                    n_fits[group] += 1
                    seconds.setdefault(group, now - began_at)
        training = [Training(*group, n_fits[group], seconds[group]) for group in n_fits]
        end = self._expected_end
        seconds_left = end - now if end is not None and end > now else None
        return Activity(self.n_done, self._n_fits, seconds_left, training)

    def _weight(self, fit: Fit) -> float:
        if fit.key not in self._weights:
            price = self._model.price(fit)
            self._weights[fit.key] = price.own if price else UNKNOWN_SECONDS
        return self._weights[fit.key]
