"""What runs on a Ray worker. It imports little until it knows whether it may see a GPU."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from sweeps.execution.updates import Update, merged

if TYPE_CHECKING:
    from sweeps.execution.child import Child

_TRACKED = ("auc_pr", "auc_roc")


def train_pack(config: dict[str, Any]) -> None:
    gpu = None
    if config["device"] == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves them in sight, and some libraries take any.
    elif len(ray.get_gpu_ids()) == 1:  # With several, a failure cannot be laid to one of them.
        node = ray.get_runtime_context().get_node_id()[:6]
        gpu = f"{ray.get_gpu_ids()[0]} of {socket.gethostname()} ({node})"
        while gpu in config["blocked_gpus"]:  # Holding its share is what keeps packs off that GPU.
            tune.report({"gpu": gpu, "parked": True})
            time.sleep(0.5)
        tune.report({"gpu": gpu})  # Known to the driver even if this process dies

    best: dict[str, float] = {}
    n_done = 0
    for update in batched(_updates(config), config["report_seconds"]):
        for result in update.delivery.results:
            n_done += 1
            for name in _TRACKED:
                value = getattr(result, name)
                if value is not None:
                    best[name] = max(value, best.get(name, value))
        tune.report({"update": update, "gpu": gpu, "fits_done": n_done, **best})
        if update.gpu_fault:
            raise RuntimeError(update.gpu_fault.message)  # Tune ends the process of a trial that raises.


def _updates(config: dict[str, Any]) -> Iterator[Update]:
    from sweeps.execution.worker import run_pack_remotely

    os.environ.update(config["switches"])
    pack, dataset = ray.get(config["inputs"])
    pack = replace(pack, threads=pack.threads or 1)
    if config["timeout"] is None and not pack.has_user_code:
        return run_pack_remotely(pack, dataset)
    return _child().run_pack(pack, dataset, config["timeout"])


@cache
def _child() -> "Child":
    """It ends with this process."""
    from sweeps.execution.child import Child

    return Child()


def batched(updates: Iterator[Update], seconds: float) -> Iterator[Update]:
    """Train in a thread, so that a result neither waits for the next fit nor holds it up.

    Args:
        updates: Trains as it is iterated.
        seconds: How long a result waits for others to go with it. At the pack's end, nothing waits.
    """
    queue: SimpleQueue[Update | BaseException | None] = SimpleQueue()

    def train() -> None:
        try:
            for update in updates:
                queue.put(update)
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    threading.Thread(target=train, daemon=True).start()
    waiting: list[Update] = []
    due: float | None = None  # Set once something is worth a report
    while True:
        try:
            item = queue.get(timeout=None if due is None else max(0, due - time.monotonic()))
        except Empty:
            yield merged(waiting)
            waiting = []
            due = None
            continue
        if not isinstance(item, Update):
            break
        waiting.append(item)
        if due is None and (item.delivery.results or item.gpu_fault):
            due = time.monotonic() + seconds
    if due is not None:
        yield merged(waiting)
    if item is not None:
        raise item
