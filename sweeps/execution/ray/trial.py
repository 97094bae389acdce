"""What runs on a Ray worker. It imports little until it knows whether it may see a GPU."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

import ray
from ray import tune

from sweeps.execution.updates import Update, merged

_TRACKED = ("auc_pr", "auc_roc")


def train_pack(config: dict[str, Any]) -> None:
    gpu = None
    if config["device"] == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves them in sight, and some libraries take any.
    else:
        node = ray.get_runtime_context().get_node_id()[:6]
        gpu = f"{ray.get_gpu_ids()[0]} of {socket.gethostname()} ({node})"
        while gpu in config["blocked_gpus"]:  # Holding its share is what keeps packs off that GPU.
            tune.report({"gpu": gpu, "parked": True})
            time.sleep(0.5)
        tune.report({"gpu": gpu})  # Known to the driver even if this process dies

    import torch
    from threadpoolctl import threadpool_limits

    from sweeps.execution.timeouts import run_pack_within
    from sweeps.execution.worker import run_pack_remotely

    os.environ.update(config["switches"])
    pack, dataset = ray.get(config["inputs"])
    timeout = config["timeout"]
    updates = run_pack_remotely(pack, dataset) if timeout is None else run_pack_within(timeout, pack, dataset)
    best: dict[str, float] = {}
    n_done, last_error = 0, ""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for update in _as_they_come(updates):
            for result in update.delivery.results:
                n_done += 1
                last_error = result.error or ""
                for name in _TRACKED:
                    if (value := getattr(result, name)) is not None:
                        best[name] = max(value, best.get(name, value))
            tune.report({"update": update, "gpu": gpu, "fits_done": n_done, **best})
    if gpu and "CUDA" in last_error:
        raise RuntimeError(last_error)  # Such errors outlast a fit, so Tune must not use this process again.


def _as_they_come(updates: Iterator[Update]) -> Iterator[Update]:
    """Train in a thread, so that a result neither waits for the next fit nor holds it up."""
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
    while isinstance(item := queue.get(), Update):
        waiting.append(item)
        if queue.empty() and any(update.delivery.results for update in waiting):
            yield merged(waiting)
            waiting = []
    if any(update.delivery.results for update in waiting):
        yield merged(waiting)
    if item is not None:
        raise item
