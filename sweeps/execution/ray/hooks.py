"""Ties the slots to Tune: a searcher hands out their packs, and a callback brings the results back."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from rich.text import Text

from sweeps.data.sources import Dataset
from sweeps.execution.cluster import Cluster
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.ray.slots import Slots
from sweeps.execution.ray.waiting import Deadline
from sweeps.planning.packing import Pack

_CLUSTER_SECONDS = 2  # Between looks at its nodes
_SWITCHES = ("MCM_CUDA_GRAPHS", "MCM_COMPILE")  # The driver's values hold on all workers.
_REPORTS_PER_SECOND = 25  # From all workers together. Tune takes in one at a time.


class _Unpickled:
    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its helpers, but calls only the originals. A run resumes from the store.


class Feeder(_Unpickled, Searcher):
    """Suggests a pack whenever a worker is free for one."""

    def __init__(
        self, dispatcher: Dispatcher, slots: Slots, load: Callable[[str], Dataset], timeout: float | None
    ) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._slots = slots
        self._load = load
        self._timeout = timeout
        self._datasets: dict[str, ray.ObjectRef] = {}
        self._looked_at = -float("inf")

    def suggest(self, trial_id: str) -> Any:
        if self._dispatcher.done:
            return Searcher.FINISHED
        if time.monotonic() - self._looked_at > _CLUSTER_SECONDS:
            self._slots.see(Cluster.now())
            self._looked_at = time.monotonic()
        slot = self._slots.open(trial_id)
        if slot and slot.pack:
            return self._config(slot.pack, slot.request)
        return None

    def _config(self, pack: Pack, request: dict[str, float]) -> dict[str, Any]:
        if pack.dataset not in self._datasets:
            self._datasets[pack.dataset] = ray.put(self._load(pack.dataset))
        n_workers = self._slots.n_workers("cpu") + self._slots.n_workers("cuda")
        return {
            "method": pack.method.name,
            "dataset": pack.dataset,
            "fits": len(pack.fits),
            "device": pack.device,
            "timeout": self._timeout,
            "report_seconds": n_workers / _REPORTS_PER_SECOND,
            "resources": request,
            "blocked_gpus": self._dispatcher.gpus.blocked,
            "switches": {name: os.environ[name] for name in _SWITCHES if name in os.environ},
            "inputs": [ray.put(pack), self._datasets[pack.dataset]],
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`Collector` sees to that, as it gets the error too."""

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # Which tells Tune that there is nothing to save


class Collector(_Unpickled, tune.Callback):
    def __init__(self, slots: Slots, deadline: Deadline) -> None:
        self._slots = slots
        self._deadline = deadline
        self.fault: Exception | None = None  # Kept, because Tune wraps or swallows what a callback raises.

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._slots.start(trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._slots.by_trial[trial.trial_id].gpu = result.pop("gpu")
        result.get("config", {}).pop("inputs", None)
        if "update" in result:
            # Popped, or Tune would keep every score vector and hand it to the user's callbacks.
            self._guarded(self._slots.receive, trial.trial_id, result.pop("update"))
        elif result.get("parked"):
            self._slots.give_back(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._end(trial, None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        crash = _error_of(trial)
        if self._slots.by_trial[trial.trial_id].has_started:
            self._end(trial, crash)
        else:  # Its fits are not to blame.
            self._slots.give_back(trial.trial_id)
            self._end(trial, None)
            self._deadline.note_failed_start(crash)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.fault is None:
            self._guarded(self._deadline.check)
        if self.fault is not None:
            raise self.fault

    def _end(self, trial: Trial, crash: str | None) -> None:
        trial.config["inputs"].clear()  # Or the object store would keep every pack to the end.
        if self._slots.by_trial[trial.trial_id].has_started:
            self._deadline.restart()
        self._guarded(self._slots.close, trial.trial_id, crash)

    def _guarded(self, call: Callable[..., None], *arguments: Any) -> None:
        try:
            call(*arguments)
        except Exception as error:
            self.fault = error


def _error_of(trial: Trial) -> str:
    """`Trial.get_error` reads a copy that Tune makes only later."""
    text = Path(trial.error_file).read_text(errors="replace")
    _heading, _, error = text.partition("\n")
    return Text.from_ansi(error).plain.strip() or "nothing"


class NewestFirst(_Unpickled, FIFOScheduler):
    """Gives a freed worker to the trial that was suggested for it.

    Tune kills the worker that was starting for the chosen trial. By choosing the oldest, as its default
    does, it would never put a new node to use while packs end more often than a worker takes to start.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._just_added: list[Trial] = []
        self._pending: list[Trial] = []  # The next to choose is last. Some may have started since.

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._just_added.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # Of trials that were suggested together, the first is the most urgent, and may need a whole card.
        self._pending += reversed(self._just_added)
        self._just_added = []
        while self._pending and self._pending[-1].status != Trial.PENDING:
            self._pending.pop()
        return self._pending[-1] if self._pending else None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if not result.get("parked"):
            return self.CONTINUE
        stays_parked = result["gpu"] in self._dispatcher.gpus.blocked and not self._dispatcher.done
        return self.CONTINUE if stays_parked else self.STOP
