"""Trains packs one after another, without Ray."""

from collections.abc import Callable
from contextlib import closing
from functools import lru_cache, partial

from sweeps.data.sources import Dataset
from sweeps.execution.child import Child
from sweeps.execution.cluster import Cluster
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.resources import check_demands
from sweeps.execution.worker import run_pack


def run_inline(dispatcher: Dispatcher, load: Callable[[str], Dataset], timeout: float | None) -> None:
    """Train all that the dispatcher has.

    Args:
        dispatcher: Hands out the packs, and takes in their results.
        load: Gives the dataset of a name.
        timeout: The seconds that one fit may take, or None.
    """
    if demands := dispatcher.demands():
        check_demands(demands, Cluster.this_machine(), dispatcher.say, may_grow=False)
    load = lru_cache(maxsize=2)(load)
    gpu_is_lost = False  # To this process, and for good
    with closing(Child(echo=partial(print, end="", flush=True))) as child:
        while not dispatcher.done:
            device = "cuda" if dispatcher.has("cuda") else "cpu"
            pack = dispatcher.take(device, workers=1)
            dataset = load(pack.dataset)
            if pack.has_user_code or timeout is not None or (gpu_is_lost and device == "cuda"):
                updates = child.run_pack(pack, dataset, timeout)
            else:
                updates = run_pack(pack, dataset)
            with closing(updates):  # Which gives the process its own settings back, even after an error
                for update in updates:
                    dispatcher.receive(pack, update)
                    if update.gpu_fault:
                        gpu_is_lost = True
            dispatcher.finish(pack)
