"""Trains packs one after another, without Ray."""

from collections.abc import Callable
from functools import lru_cache, partial

from sweeps.data.sources import Dataset
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.timeouts import run_pack_within
from sweeps.execution.worker import run_pack


def run_inline(dispatcher: Dispatcher, load: Callable[[str], Dataset], timeout: float | None) -> None:
    load = lru_cache(maxsize=2)(load)
    train = run_pack if timeout is None else partial(run_pack_within, timeout)
    while not dispatcher.done:
        pack = dispatcher.take("cuda" if dispatcher.has("cuda") else "cpu", workers=1)
        for update in train(pack, load(pack.dataset)):
            dispatcher.receive(pack, update)
        dispatcher.finish(pack)
