"""Ties a dispatcher to Tune: a searcher hands out its packs, and a callback brings the results back."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mcm.errors import InputError
from sweeps.data.sources import Dataset
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.ray.cluster import Cluster
from sweeps.planning.packing import Pack
from sweeps.studies.request import Request

_SPARE_PACKS = 64  # Per kind of device. An autoscaler adds nodes only for trials that wait.
_ASSUMED_WORKERS = 16  # Of a cluster that has none yet
_CLUSTER_SECONDS = 2  # Between looks at its nodes


@dataclass
class _Slot:
    device: str
    pack: Pack | None  # None once the trial is parked on a blocked GPU
    gpu: str | None = None


class _Unpickled:
    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its helpers, but calls only the originals. A run resumes from the store.


class Feeder(_Unpickled, Searcher):
    """Suggests a pack whenever a worker is free for one."""

    def __init__(self, dispatcher: Dispatcher, load: Callable[[str], Dataset], request: Request) -> None:
        super().__init__()
        self.dispatcher, self._load, self._request = dispatcher, load, request
        self.slots: dict[str, _Slot] = {}  # By trial
        self._freed: Counter[str] = Counter()
        self._datasets: dict[str, ray.ObjectRef] = {}
        self._cluster, self._looked = Cluster([]), -float("inf")

    def suggest(self, trial_id: str) -> Any:
        if self.dispatcher.done:
            return Searcher.FINISHED
        if time.monotonic() - self._looked > _CLUSTER_SECONDS:
            self._cluster, self._looked = Cluster.now(), time.monotonic()
            self.dispatcher.gpus.count_gpus(self._cluster.total("GPU"))
        most = self._request.workers
        if most and sum(slot.pack is not None for slot in self.slots.values()) >= most:
            return None
        for device in ("cuda", "cpu"):
            live, workers = (
                sum(slot.device == device for slot in self.slots.values()),
                self._cluster.slots(device),
            )
            if self.dispatcher.has(device) and live < workers + _SPARE_PACKS * bool(self._request.address):
                # Spare packs may wait long, so they are the least urgent ones.
                spare = live >= workers > 0 and not self._freed[device]
                self._freed[device] = max(0, self._freed[device] - 1)
                pack = self.dispatcher.take(
                    device, min(workers or _ASSUMED_WORKERS, most or 2**20), least_urgent=spare
                )
                self.slots[trial_id] = _Slot(device, pack)
                return self._config(pack)
        return None

    def release(self, trial: Trial) -> _Slot:
        slot = self.slots.pop(trial.trial_id)
        self._freed[slot.device] += 1
        trial.config["inputs"].clear()  # Or the object store would keep every pack to the end.
        return slot

    def _config(self, pack: Pack) -> dict[str, Any]:
        if pack.dataset not in self._datasets:
            self._datasets[pack.dataset] = ray.put(self._load(pack.dataset))
        return {
            "method": pack.method.name,
            "dataset": pack.dataset,
            "fits": len(pack.fits),
            "device": pack.device,
            "timeout": self._request.timeout,
            "resources": self._cluster.request(pack),
            "blocked_gpus": self.dispatcher.gpus.blocked,
            "switches": {
                name: value
                for name, value in os.environ.items()
                if name in ("MCM_CUDA_GRAPHS", "MCM_COMPILE")
            },
            "inputs": [ray.put(pack), self._datasets[pack.dataset]],
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`Collector` sees to that, as it gets the error too."""

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # Which tells Tune that there is nothing to save


class Collector(_Unpickled, tune.Callback):
    def __init__(self, feeder: Feeder, wait_seconds: float) -> None:
        self._feeder, self._dispatcher, self._wait_seconds = feeder, feeder.dispatcher, wait_seconds
        self._last_busy = time.monotonic()
        self.fault: Exception | None = None  # Kept, because Tune wraps or swallows what a callback raises.

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        slot = self._feeder.slots[trial.trial_id]
        slot.gpu = result.pop("gpu", slot.gpu)
        result.get("config", {}).pop("inputs", None)
        # Popped, or Tune would keep every score vector and hand it to the user's callbacks.
        if (update := result.pop("update", None)) is not None and slot.pack:
            self._guarded(self._dispatcher.receive, slot.pack, update, slot.gpu)
        elif result.get("parked") and slot.pack:
            self._dispatcher.give_back(slot.pack)
            slot.pack = None

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._end(trial, None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._end(trial, str(trial.get_pickled_error() or trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        working = {name: slot for name, slot in self._feeder.slots.items() if slot.pack}
        if any(trial.trial_id in working and trial.status == Trial.RUNNING for trial in reversed(trials)):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > self._wait_seconds:
            wanted = sorted({"CPU" if slot.device == "cpu" else "GPU" for slot in working.values()})
            self.fault = InputError(
                f"Ray supplied no {' or '.join(wanted) or 'worker'} in {self._wait_seconds:g} s. "
                "Finished fits are stored. Add workers, check the cloud quota, raise --wait, "
                "or use --device cpu."
            )
        if self.fault is not None:
            raise self.fault

    def _end(self, trial: Trial, crash: str | None) -> None:
        if (slot := self._feeder.release(trial)).pack:
            self._last_busy = time.monotonic()
            self._guarded(self._dispatcher.finish, slot.pack, slot.gpu, crash)

    def _guarded(self, call: Callable[..., None], *arguments: Any) -> None:
        try:
            call(*arguments)
        except Exception as error:
            self.fault = error


class NewestFirst(_Unpickled, FIFOScheduler):
    """Gives a freed worker to the trial that was suggested for it.

    Tune kills the worker that was starting for the chosen trial. By choosing the oldest, as its default
    does, it would never put a new node to use while packs end more often than a worker takes to start.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return next((t for t in reversed(tune_controller.get_trials()) if t.status == Trial.PENDING), None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if result.get("parked") and (
            self._dispatcher.done or result["gpu"] not in self._dispatcher.gpus.blocked
        ):
            return self.STOP
        return self.CONTINUE
