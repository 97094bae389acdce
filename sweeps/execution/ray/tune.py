"""Trains packs as Ray Tune trials. Data goes out through the object store; results return in reports."""

import io
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from typing import Any
from unittest import mock

from mcm.errors import InputError
from sweeps.execution.executor import Deliver, LoadDataset
from sweeps.execution.ray.connection import ray_connection
from sweeps.planning.packing import Pack

PACKS_PER_GPU = 2  # One trains while the other prepares data, scores or reports.
_RETRIES = 2
_MOST_TRIALS = 2_000  # Per Tuner; Tune slows down beyond.
_ASSUMED_CLUSTER_WORKERS = 16  # An autoscaler adds nodes only if there are packs waiting for them.


def resources_of(pack: Pack) -> dict[str, float]:
    if pack.device == "cpu":
        return {"CPU": 1}
    # No CPU is reserved, so that classical baselines can never keep a GPU waiting.
    return {"GPU": 1 if pack.fits[0].times_latency else 1 / PACKS_PER_GPU}


def interleaved(packs: list[Pack]) -> list[Pack]:
    """Longest first on each kind of device, with the kinds mixed so that neither queues behind the other."""
    queues = [[pack for pack in packs if pack.device == device] for device in ("cuda", "cpu")]
    placed = [(position / len(queue), pack) for queue in queues for position, pack in enumerate(queue)]
    return [pack for _, pack in sorted(placed, key=lambda pair: pair[0])]


def _train_pack(config: dict[str, int], references: list[tuple[Any, Any]]) -> None:
    import ray
    import torch
    from ray import tune
    from threadpoolctl import threadpool_limits

    from sweeps.execution.worker import run_pack

    pack, dataset = ray.get(list(references[config["pack"]]))
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for delivery in run_pack(pack, dataset):
            tune.report({"delivery": delivery})


class TuneExecutor:
    """Connects to Ray when first needed."""

    def __init__(self, address: str | None, wait_seconds: float, say: Callable[[str], None]) -> None:
        self._address, self._wait_seconds, self._say = address, wait_seconds, say
        self._stack: ExitStack | None = None
        self._datasets: dict[str, Any] = {}

    def total(self, resource: str) -> int:
        """How many CPUs or GPUs the cluster has now."""
        if self._stack is None:
            self._stack = ExitStack()
            self._stack.enter_context(ray_connection(self._address))
        import ray

        return int(sum(node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]))

    def workers(self) -> dict[str, int]:
        least = _ASSUMED_CLUSTER_WORKERS if self._address else 1
        return {"cpu": self.total("CPU") or least, "cuda": PACKS_PER_GPU * (self.total("GPU") or least)}

    def run(self, packs: list[Pack], load: LoadDataset, deliver: Deliver) -> None:
        for resource in sorted({name for pack in packs for name in resources_of(pack)}):
            if self.total(resource):
                continue
            if not self._address:
                raise InputError(f"Ray finds no {resource} on this machine. Try --executor inline.")
            self._say(
                f"The cluster has no {resource} yet. Waiting up to {self._wait_seconds:g} s for one (--wait)."
            )
        import ray

        for name in {pack.dataset for pack in packs} - set(self._datasets):
            self._datasets[name] = ray.put(load(name))
        ordered = interleaved(packs)
        for start in range(0, len(ordered), _MOST_TRIALS):
            self._tune(ordered[start : start + _MOST_TRIALS], deliver)

    def close(self) -> None:
        self._datasets.clear()
        if self._stack is not None:
            self._stack.close()

    def _tune(self, packs: list[Pack], deliver: Deliver) -> None:
        import ray
        from ray import tune

        from sweeps.execution.ray.collector import Collector
        from sweeps.execution.ray.scheduler import SparingScheduler

        requests = [resources_of(pack) for pack in packs]
        references = [(ray.put(pack), self._datasets[pack.dataset]) for pack in packs]
        trainable = tune.with_resources(
            tune.with_parameters(_train_pack, references=references),
            lambda config: tune.PlacementGroupFactory([requests[config["pack"]]]),
        )
        collector = Collector(deliver, self._wait_seconds)
        # Waiting trials are what makes an autoscaler add nodes, and what keeps both kinds of device fed.
        many_waiting = self._address or len({pack.device for pack in packs}) > 1
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            redirect_stdout(io.StringIO()),  # Tune prints a banner even at verbose=0.
            mock.patch.dict(os.environ, {"TUNE_MAX_PENDING_TRIALS_PG": "200"} if many_waiting else {}),
        ):
            tuner = tune.Tuner(
                trainable,
                param_space={"pack": tune.grid_search(list(range(len(packs))))},
                tune_config=tune.TuneConfig(reuse_actors=True, scheduler=SparingScheduler()),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[collector],
                    failure_config=tune.FailureConfig(max_failures=_RETRIES),
                ),
            )
            try:
                tuner.fit()
            except Exception:
                if collector.fault is None:
                    raise
        if collector.fault is not None:
            raise collector.fault
