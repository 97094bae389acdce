"""Trains packs one after another in this process."""

from functools import lru_cache

from sweeps.execution.executor import Deliver, LoadDataset
from sweeps.execution.worker import run_pack
from sweeps.planning.packing import Pack


class InlineExecutor:
    def workers(self) -> dict[str, int]:
        return {"cpu": 1, "cuda": 1}

    def run(self, packs: list[Pack], load: LoadDataset, deliver: Deliver) -> None:
        load_once = lru_cache(maxsize=1)(load)
        for pack in sorted(packs, key=lambda pack: pack.dataset):
            for delivery in run_pack(pack, load_once(pack.dataset)):
                deliver(delivery)
