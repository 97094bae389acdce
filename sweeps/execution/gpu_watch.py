"""Tells a faulty GPU from a faulty fit, by trying what failed on one GPU on another."""

from collections import Counter
from collections.abc import Callable

from sweeps.store.schema import Result

_STRIKES = 3  # Packs in a row that failed on a GPU and then ran well elsewhere


class GpuWatch:
    """One GPU is under suspicion at a time, so that there is always another to try its fits on."""

    def __init__(
        self,
        retry: Callable[[list[str]], None],
        store: Callable[[list[Result]], None],
        say: Callable[[str], None],
    ) -> None:
        self._retry, self._store, self._say = retry, store, say
        self._n_gpus = 0
        self._retired: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._doubts: list[tuple[str, list[Result]]] = []  # The first is being tried elsewhere.
        self._on_trial: set[str] = set()  # Its keys that have no second result yet
        self._ran_elsewhere = False

    @property
    def blocked(self) -> list[str]:
        """The GPUs that must get no pack now."""
        return [*self._retired, *[gpu for gpu, _ in self._doubts[:1]]]

    def count_gpus(self, n_gpus: int) -> None:
        self._n_gpus = n_gpus
        if not self._has_choice():  # The others have left the cluster.
            doubts, self._doubts, self._on_trial = self._doubts, [], set()
            for _, results in doubts[1:]:
                self._store(results)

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
            self._doubts.append((gpu, first_opinions))
            if len(self._doubts) == 1:
                self._try_elsewhere()

    def _has_choice(self) -> bool:
        return self._n_gpus - len(self._retired) > 1

    def _try_elsewhere(self) -> None:
        keys = [result.key for result in self._doubts[0][1]]
        self._on_trial, self._ran_elsewhere = set(keys), False
        self._retry(keys)

    def _settle(self, keys: set[str]) -> None:
        if self._on_trial.isdisjoint(keys):
            return
        self._on_trial -= keys
        if self._on_trial:
            return
        gpu, results = self._doubts.pop(0)
        self._strikes[gpu] += self._ran_elsewhere
        if self._strikes[gpu] >= _STRIKES:
            self._retired.add(gpu)
            self._say(f"GPU {gpu} fails what others can train ({results[0].error}). It gets no more work.")
            self._retry([result.key for where, held in self._doubts if where == gpu for result in held])
            self._doubts = [doubt for doubt in self._doubts if doubt[0] != gpu]
        if self._has_choice() and self._doubts:
            self._try_elsewhere()
        else:
            doubts, self._doubts = self._doubts, []
            for _, held in doubts:
                self._store(held)
