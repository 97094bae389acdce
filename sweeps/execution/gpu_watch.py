"""Tells a faulty GPU from a faulty fit, by trying what failed on one GPU on another."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from sweeps.store.schema import Result

_STRIKES = 3  # Packs in a row that failed on a GPU and then ran well elsewhere


class _Doubt(NamedTuple):
    """Fits that failed on one GPU, and have not been tried on another."""

    gpu: str
    failures: list[Result]


class GpuWatch:
    """One GPU is under suspicion at a time, so that there is always another to try its fits on."""

    def __init__(
        self,
        retry: Callable[[list[str]], None],
        store: Callable[[list[Result]], None],
        say: Callable[[str], None],
    ) -> None:
        self._retry = retry
        self._store = store
        self._say = say
        self._n_gpus = 0
        self._retired: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._doubts: list[_Doubt] = []  # The first is being tried elsewhere.
        self._on_trial: set[str] = set()  # Its keys that have no second result yet
        self._ran_elsewhere = False

    @property
    def blocked(self) -> list[str]:
        """The GPUs that must get no pack now."""
        blocked = list(self._retired)
        if self._doubts:
            blocked.append(self._doubts[0].gpu)
        return blocked

    def count_gpus(self, n_gpus: int) -> None:
        self._n_gpus = n_gpus
        if not self._has_choice():  # The others have left the cluster.
            del self._doubts[:1]  # Those fits are already out again, and will get their own results.
            self._on_trial = set()
            self._store_doubts()

    def succeeded(self, gpu: str, key: str) -> None:
        if key in self._on_trial:
            self._ran_elsewhere = True
        self._strikes[gpu] = 0
        self._settle({key})

    def failed(self, gpu: str | None, results: list[Result]) -> None:
        """Take the results of the fits that failed at a pack's end, to store them or to try them again."""
        keys = {result.key for result in results}
        if gpu in self.blocked:  # The pack had set out before the GPU was blocked.
            first_opinions = results
        else:
            self._store([result for result in results if result.key in self._on_trial])
            first_opinions = [result for result in results if result.key not in self._on_trial]
        self._settle(keys)
        if gpu in self._retired:
            self._retry([result.key for result in first_opinions])
        elif gpu is None or not self._has_choice():
            self._store(first_opinions)
        elif first_opinions:
            self._doubts.append(_Doubt(gpu, first_opinions))
            if len(self._doubts) == 1:
                self._try_elsewhere()

    def _has_choice(self) -> bool:
        return self._n_gpus - len(self._retired) > 1

    def _try_elsewhere(self) -> None:
        keys = [result.key for result in self._doubts[0].failures]
        self._on_trial = set(keys)
        self._ran_elsewhere = False
        self._retry(keys)

    def _settle(self, keys: set[str]) -> None:
        if self._on_trial.isdisjoint(keys):
            return
        self._on_trial -= keys
        if self._on_trial:
            return
        gpu, failures = self._doubts.pop(0)
        if self._ran_elsewhere:
            self._strikes[gpu] += 1
        if self._strikes[gpu] >= _STRIKES:
            self._retire(gpu, failures[0].error)
        if self._has_choice() and self._doubts:
            self._try_elsewhere()
        else:
            self._store_doubts()

    def _retire(self, gpu: str, error: str | None) -> None:
        self._retired.add(gpu)
        self._say(f"GPU {gpu} fails what others can train ({error}). It gets no more work.")
        for doubt in self._doubts:
            if doubt.gpu == gpu:
                self._retry([result.key for result in doubt.failures])
        self._doubts = [doubt for doubt in self._doubts if doubt.gpu != gpu]

    def _store_doubts(self) -> None:
        """With no other GPU to try, the failures stand."""
        while self._doubts:
            self._store(self._doubts.pop(0).failures)
