"""Hands out packs as soon as their inputs have results, and takes in what becomes of them.

Executors only move packs to workers and updates back. There are no stages for them to wait between.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from sweeps.execution.gpu_watch import GpuWatch
from sweeps.execution.results import failed_result
from sweeps.execution.updates import Update
from sweeps.fits import Fit
from sweeps.methods.base import Checkpoint
from sweeps.planning.estimates import TimeModel
from sweeps.planning.packing import Pack, PackQueue
from sweeps.planning.planner import Planner
from sweeps.store.schema import Delivery, Result
from sweeps.store.selection import Scorecard, scorecards_of

_LOST_WORKER = "Its worker died on every try. It may have run out of memory or crashed in native code."
_TRIES = 3  # The last one alone, where a fit has all the memory and takes no other with it
_MOST_CHECKPOINT_BYTES = 2**31


class Dispatcher:
    def __init__(
        self,
        planner: Planner,
        results: dict[str, Scorecard],
        model: TimeModel,
        deliver: Callable[[Delivery], None],
        say: Callable[[str], None],
    ) -> None:
        self._planner, self._plan, self._results, self._model = planner, planner.plan, results, model
        self._deliver, self._say = deliver, say
        self._queue, self._n_queued = PackQueue(model, self._plan), 0
        self._ahead: list[Pack] = []  # Packs to try again, before any other
        self._out: dict[Pack, list[Result]] = {}  # With the latest failures of those on a GPU
        self._losses: Counter[str] = Counter()
        self._checkpoints: dict[str, Checkpoint] = {}
        self._warned: set[str] = set()
        self.gpus = GpuWatch(self._retry, lambda results: self._accept(Delivery(results)), say)
        self._queue_new_fits()

    @property
    def done(self) -> bool:
        return not (self._out or self.has("cpu") or self.has("cuda"))

    def has(self, device: str) -> bool:
        return self._queue.has(device) or any(pack.device == device for pack in self._ahead)

    def take(self, device: str, workers: int, *, least_urgent: bool = False) -> Pack:
        if pack := next((pack for pack in self._ahead if pack.device == device), None):
            self._ahead.remove(pack)
        else:
            pack = self._queue.take(device, workers, least_urgent=least_urgent)
            follows = {fit.key: self._plan.follows.get(fit.key) for fit in pack.fits}
            starts = {
                key: self._checkpoints.pop(k) for key, k in follows.items() if k in self._checkpoints and k
            }
            pack = replace(pack, starts=starts, resumable=frozenset(follows.keys() & self._plan.resumable))
        self._out[pack] = []
        return pack

    def receive(self, pack: Pack, update: Update, gpu: str | None = None) -> None:
        for warning in sorted(set(update.warnings) - self._warned):
            self._warned.add(warning)
            self._say(f"Warning: {warning}")
        if update.checkpoints:
            self._keep(update.checkpoints)
        if gpu is None:
            self._accept(update.delivery)
            return
        # A failure waits until the GPU shows that it works. Otherwise the GPU may be to blame.
        results = self._out[pack] + update.delivery.results
        vouched = max((at + 1 for at, result in enumerate(results) if result.status != "failed"), default=0)
        update.delivery.results, self._out[pack] = results[:vouched], results[vouched:]
        self._accept(update.delivery)
        for result in results[:vouched]:
            self.gpus.succeeded(gpu, result.key)

    def finish(self, pack: Pack, gpu: str | None = None, crash: str | None = None) -> None:
        """The pack's worker has stopped. Fits that it left are tried again, or else fail with its `crash`."""
        failures = self._out.pop(pack)
        held = {result.key for result in failures}
        left = [fit for fit in pack.fits if fit.key not in self._results and fit.key not in held]
        self._losses.update(fit.key for fit in left)
        if len(pack.fits) == 1 and left and self._losses[left[0].key] >= _TRIES:
            failures.append(failed_result(pack.method, left[0], _LOST_WORKER, crash))
        elif left:
            apart = self._losses[left[0].key] >= _TRIES - 1
            self._ahead += [
                replace(pack, fits=fits) for fits in ([[fit] for fit in left] if apart else [left])
            ]
        if failures:
            self.gpus.failed(gpu, failures)

    def give_back(self, pack: Pack) -> None:
        """It was not started."""
        del self._out[pack]
        self._ahead.append(pack)

    def _retry(self, keys: Iterable[str]) -> None:
        again = PackQueue(self._model, self._plan)
        again.add(self._plan.fits[key] for key in keys)
        self._ahead += again.drain({"cpu": 1, "cuda": 1})

    def _keep(self, checkpoints: dict[str, Checkpoint]) -> None:
        """As far as memory allows. A fit without a checkpoint trains from the start, to the same result."""
        self._checkpoints = {
            key: kept for key, kept in self._checkpoints.items() if key in self._plan.resumable
        }
        if sum(kept.n_bytes for kept in self._checkpoints.values()) < _MOST_CHECKPOINT_BYTES:
            self._checkpoints |= checkpoints

    def _accept(self, delivery: Delivery) -> None:
        self._deliver(delivery)  # It adds the values of users' rules, which a search may go by.
        self._results |= scorecards_of(delivery)
        for result in delivery.results:
            if result.status == "ok":
                seconds = (result.fit_seconds or 0) + (result.score_seconds or 0)
                self._model.observe([(result.method, result.dataset, seconds)])
        if delivery.results:
            self._planner.advance()
            self._queue_new_fits()

    def _queue_new_fits(self) -> None:
        if n_new := len(self._plan.fits) - self._n_queued:
            new: list[Fit] = list(islice(reversed(self._plan.fits.values()), n_new))[::-1]
            self._queue.add(fit for fit in new if fit.key not in self._results)
            self._n_queued += n_new
