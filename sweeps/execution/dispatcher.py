"""Hands out packs as soon as their inputs have results, and takes in what becomes of them.

Executors only move packs to workers and updates back. There are no stages for them to wait between.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from sweeps.execution.gpu_watch import GpuWatch
from sweeps.execution.results import failed_result
from sweeps.execution.updates import GpuFault, Update
from sweeps.fits import Fit
from sweeps.methods.base import Checkpoint
from sweeps.planning.estimates import TimeModel
from sweeps.planning.packing import Demand, Pack, PackQueue
from sweeps.planning.planner import Planner
from sweeps.store.schema import Delivery, Result
from sweeps.store.selection import Scorecard, scorecards_of

_TRIES = 3  # The last one alone, where a fit has all the memory and takes no other with it
_MOST_CHECKPOINT_BYTES = 2**31


@dataclass
class _Attempt:
    """What is known of a pack that is out with a worker."""

    failures: list[Result] = field(default_factory=list)  # On a GPU, those since its last sound result
    gpu_fault: GpuFault | None = None


def _lost_worker(crash: str | None) -> str:
    cause = "It may have run out of memory or crashed in native code."
    if crash and crash.strip():
        cause = f"Ray says: {crash.strip().splitlines()[-1]}"
    return f"Its worker died on every try. {cause}"


class Dispatcher:
    def __init__(
        self,
        planner: Planner,
        results: dict[str, Scorecard],
        model: TimeModel,
        deliver: Callable[[Delivery], None],
        say: Callable[[str], None],
        deadline: float | None = None,
    ) -> None:
        """Queue the planner's fits that have no result.

        Args:
            planner: Plans on whenever results come in.
            results: By key. The planner reads them, and the dispatcher adds to them.
            model: Prices fits, and learns from those that finish.
            deliver: Stores finished fits. It gets each once.
            say: Takes a line for the user.
            deadline: By `time.monotonic`. After it, no pack is handed out, so the first entries go first.
        """
        self.say = say
        self.gpus = GpuWatch(self._retry, lambda failures: self._accept(Delivery(failures)), say)
        self.training: dict[Pack, float] = {}  # When each began, of the packs that have a worker
        self.began_at: float | None = None  # Of the first pack
        self._planner = planner
        self._deadline = deadline
        self._plan = planner.plan
        self._results = results
        self._model = model
        self._deliver = deliver
        self._queue = PackQueue(model, self._plan, in_order=deadline is not None)
        self._n_queued = 0
        self._ahead: dict[str, deque[Pack]] = {"cpu": deque(), "cuda": deque()}  # To try again, and first
        self._out: dict[Pack, _Attempt] = {}
        self._losses: Counter[str] = Counter()  # By key: how often its worker was lost
        self._without_graphs: set[str] = set()
        self._checkpoints: dict[str, Checkpoint] = {}
        self._warned: set[str] = set()
        self._queue_new_fits()

    @property
    def done(self) -> bool:
        return not (self._out or self.has("cpu") or self.has("cuda"))

    def has(self, device: str) -> bool:
        """Whether a pack for that device is ready to go."""
        if self._deadline is not None and time.monotonic() > self._deadline:
            return False
        return bool(self._ahead[device]) or self._queue.has(device)

    def demands(self) -> list[Demand]:
        return self._queue.demands()

    def waiting_seconds(self, device: str) -> float:
        return self._queue.seconds(device) + sum(pack.seconds or 0 for pack in self._ahead[device])

    def take(self, device: str, workers: int, *, least_urgent: bool = False, at_once: bool = True) -> Pack:
        """The next pack for that device, sized for that many workers. `finish` or `give_back` must follow.

        Unless it trains `at_once`, call `begin` when it has a worker.
        """
        if self._ahead[device]:
            pack = self._ahead[device].popleft()
        else:
            pack = self._with_checkpoints(self._queue.take(device, workers, least_urgent=least_urgent))
        if any(fit.key in self._without_graphs for fit in pack.fits):
            pack = replace(pack, graphs=False)
        self._out[pack] = _Attempt()
        if at_once:
            self.begin(pack)
        return pack

    def begin(self, pack: Pack) -> None:
        self.training[pack] = time.monotonic()
        if self.began_at is None:
            self.began_at = self.training[pack]

    def receive(self, pack: Pack, update: Update, gpu: str | None = None) -> None:
        """Take in an update. `gpu` names the card that it comes from, where there may be others."""
        attempt = self._out[pack]
        attempt.gpu_fault = update.gpu_fault
        for warning in sorted(update.warnings):
            self._warn(warning)
        if update.checkpoints:
            self._keep(update.checkpoints)
        if gpu is None:
            self._accept(update.delivery)
            return
        # A failure waits until the GPU shows that it works. Otherwise the GPU may be to blame.
        vouched = []
        for result in update.delivery.results:
            if result.status == "failed":
                attempt.failures.append(result)
            else:
                vouched += [*attempt.failures, result]
                attempt.failures = []
        self._accept(replace(update.delivery, results=vouched))
        for result in vouched:
            self.gpus.succeeded(gpu, result.key)

    def finish(self, pack: Pack, gpu: str | None = None, crash: str | None = None) -> None:
        """The pack's worker has stopped. Fits that it left are tried again, or else fail with its `crash`."""
        attempt = self._out.pop(pack)
        self.training.pop(pack, None)
        failures, fault = attempt.failures, attempt.gpu_fault
        held = {result.key for result in failures}
        left = [fit for fit in pack.fits if fit.key not in self._results and fit.key not in held]
        self._losses.update(fit.key for fit in left)
        if fault and not fault.card_is_taken:
            self._without_graphs.update(fit.key for fit in left)
            self._warn(
                f"CUDA stopped working in a process ({fault.message}). Its fits are tried again in a new "
                "one, without CUDA graphs. MCM_CUDA_GRAPHS=0 does without them from the start."
            )
        if len(pack.fits) == 1 and left and self._losses[left[0].key] >= _TRIES:
            if fault:
                failures.append(failed_result(pack.method, left[0], fault.message, fault.trace))
            else:
                failures.append(failed_result(pack.method, left[0], _lost_worker(crash), crash))
        elif left:
            self._try_again(pack, left)
        if failures:
            self.gpus.failed(gpu, failures)

    def give_back(self, pack: Pack) -> None:
        """It was not started."""
        del self._out[pack]
        self.training.pop(pack, None)
        self._ahead[pack.device].append(pack)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.say(f"Warning: {warning}")

    def _try_again(self, pack: Pack, left: list[Fit]) -> None:
        is_last_try = self._losses[left[0].key] >= _TRIES - 1
        parts = [[fit] for fit in left] if is_last_try else [left]
        self._ahead[pack.device].extend(pack.part(fits) for fits in parts)

    def _retry(self, keys: Iterable[str]) -> None:
        again = PackQueue(self._model, self._plan)
        again.add(self._plan.fits[key] for key in keys)
        for pack in again.drain({"cpu": 1, "cuda": 1}):
            self._ahead[pack.device].append(pack)

    def _with_checkpoints(self, pack: Pack) -> Pack:
        """With those that its fits carry on from, and with the keys of the fits that must leave one."""
        starts = {}
        for fit in pack.fits:
            shorter = self._plan.follows.get(fit.key)
            if shorter in self._checkpoints:
                starts[fit.key] = self._checkpoints.pop(shorter)
        resumable = frozenset(fit.key for fit in pack.fits if fit.key in self._plan.resumable)
        return replace(pack, starts=starts, resumable=resumable)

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
        # From the end, since the plan may hold a million fits and only grows there.
        n_new = len(self._plan.fits) - self._n_queued
        newest_first = list(islice(reversed(self._plan.fits.values()), n_new))
        self._queue.add(fit for fit in reversed(newest_first) if fit.key not in self._results)
        self._n_queued += n_new
