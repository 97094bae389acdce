"""How far a run has got. It goes by estimated time, and not by the count of fits."""

import time
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from sweeps.execution.dispatcher import Dispatcher
from sweeps.fits import Fit
from sweeps.planning.estimates import UNKNOWN_SECONDS, TimeModel
from sweeps.planning.plan import Plan
from sweeps.store.heartbeat import Activity, Training
from sweeps.store.schema import Result

# The speed so far is mixed with the estimated one, since a run's first seconds go to starting up. That
# counts as this share of the work, but as no more than these seconds.
_TRUSTED_SHARE, _MOST_TRUSTED_SECONDS = 0.1, 60


class _Tally(NamedTuple):
    """In seconds on one worker."""

    done: float
    left: float
    taken_at: float


class _Work:
    """Fits, in seconds on one worker. Those of a method without a price are only counted."""

    def __init__(self) -> None:
        self.priced_seconds = 0.0
        self.n_unpriced: Counter[str] = Counter()  # By method

    def add(self, fit: Fit, seconds: float | None) -> None:
        if seconds is None:
            self.n_unpriced[fit.setting.method] += 1
        else:
            self.priced_seconds += seconds

    def seconds(self, per_fit: dict[str, float]) -> float:
        unpriced = (n * per_fit.get(method, UNKNOWN_SECONDS) for method, n in self.n_unpriced.items())
        return self.priced_seconds + sum(unpriced)


class Progress:
    """The driver's thread counts. Other threads may read `share_done` and call `activity`."""

    def __init__(self, plan: Plan, model: TimeModel, stored: Container[str], dispatcher: Dispatcher) -> None:
        self.share_done = 0.0
        self._plan = plan
        self._model = model
        self._stored = stored
        self._dispatcher = dispatcher
        self._prices: dict[str, float | None] = {}  # By key
        self._done_keys: set[str] = set()
        self._all, self._done = _Work(), _Work()
        self._spent: dict[str, float] = {}  # By method: seconds, on its fits without a price
        self._n_planned = 0
        self._n_fits = 0
        self._most_workers = 1
        self._tally: _Tally | None = None  # None while a method has never been timed
        self._see_plan()
        self._take_tally()

    @property
    def n_done(self) -> int:
        return len(self._done_keys)

    def count(self, finished: list[Result]) -> None:
        self._see_plan()
        for result in finished:
            fit = self._plan.fits[result.key]
            self._done_keys.add(fit.key)
            self._done.add(fit, self._price(fit))
            if self._price(fit) is None:
                seconds = (result.fit_seconds or 0) + (result.score_seconds or 0)
                self._spent[result.method] = self._spent.get(result.method, 0) + seconds
        if finished:
            self._take_tally()

    def activity(self) -> Activity:
        now = time.monotonic()
        n_fits: Counter[tuple[str, str]] = Counter()
        seconds: dict[tuple[str, str], float] = {}
        for pack, began_at in self._dispatcher.training.copy().items():  # The oldest first
            for fit in pack.fits:
                if fit.key not in self._done_keys:
                    group = self._plan.entries[fit.key], pack.dataset
                    n_fits[group] += 1
                    seconds.setdefault(group, now - began_at)
        training = [Training(*group, n_fits[group], seconds[group]) for group in n_fits]
        return Activity(self.n_done, self._n_fits, self._seconds_left(now), training)

    def _seconds_left(self, now: float) -> float | None:
        self._most_workers = max(self._most_workers, len(self._dispatcher.training))
        tally, began_at = self._tally, self._dispatcher.began_at
        if tally is None or tally.left <= 0 or began_at is None:
            return None
        elapsed = max(0, tally.taken_at - began_at)
        n_workers = self._most_workers
        trusted = min(_MOST_TRUSTED_SECONDS, _TRUSTED_SHARE * (tally.done + tally.left) / n_workers)
        speed = (tally.done + trusted * n_workers) / (elapsed + trusted)
        end = began_at + elapsed + tally.left / speed
        return end - now if end > now else None

    def _see_plan(self) -> None:
        if len(self._plan.fits) == self._n_planned:
            return
        self._n_planned = len(self._plan.fits)
        known = [*self._plan.fits.values(), *self._plan.waiting()]
        fits = [fit for fit in known if fit.key not in self._stored]
        self._n_fits = len(fits)
        self._all = _Work()
        for fit in fits:
            self._all.add(fit, self._price(fit))

    def _take_tally(self) -> None:
        per_fit = {method: spent / self._done.n_unpriced[method] for method, spent in self._spent.items()}
        total, done = self._all.seconds(per_fit), self._done.seconds(per_fit)
        self.share_done = done / total if total else 0.0
        is_all_timed = self._all.n_unpriced.keys() <= per_fit.keys()
        self._tally = _Tally(done, total - done, time.monotonic()) if is_all_timed else None

    def _price(self, fit: Fit) -> float | None:
        if fit.key not in self._prices:
            price = self._model.price(fit)
            self._prices[fit.key] = price.own if price else None
        return self._prices[fit.key]
