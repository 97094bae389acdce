"""Groups fits into packs. One pack is one Ray Tune trial."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sweeps.fits import Fit
from sweeps.methods.base import Method
from sweeps.planning.estimates import TimeModel

SHORTEST_SECONDS = 10  # Well above what Ray adds to a trial
LONGEST_SECONDS = 120  # What a lost node may cost, unless a single fit takes longer
_PACKS_PER_WORKER = 4  # So that the last packs finish close together
_MOST_FITS = 512


@dataclass(frozen=True)
class Pack:
    method: Method
    fits: list[Fit]  # All on one dataset
    device: str
    seconds: float

    @property
    def dataset(self) -> str:
        return self.fits[0].split.dataset

    def only(self, fits: list[Fit]) -> "Pack":
        return replace(self, fits=fits, seconds=self.seconds * len(fits) / len(self.fits))


def make_packs(fits: Iterable[Fit], estimator: TimeModel, workers: dict[str, int]) -> list[Pack]:
    """Longest first. A worker splits a pack further if its own free memory asks for that."""
    groups: dict[tuple[str, str, str, object], list[tuple[list[Fit], float]]] = {}
    load = {"cpu": 0.0, "cuda": 0.0}
    for run, seconds in estimator.runs(fits):
        first = run[0]
        device = "cuda" if estimator.on_gpu(first) else "cpu"
        stack = estimator.methods[first.setting.method].stack_key(first)
        groups.setdefault((device, first.setting.method, first.split.dataset, stack), []).append(
            (run, seconds)
        )
        load[device] += seconds

    packs = []
    for (device, method, *_), runs in groups.items():
        per_worker = load[device] / max(1, workers[device])
        # A job too small for that many packs still gives every worker one.
        target = min(max(per_worker / _PACKS_PER_WORKER, min(SHORTEST_SECONDS, per_worker)), LONGEST_SECONDS)
        runs.sort(key=lambda run: run[0][0].split.key)  # Neighbours share a split, which is built once.
        mean_seconds = sum(seconds for _, seconds in runs) / len(runs)
        most_runs = min(max(1, int(target / mean_seconds + 1e-9)), _MOST_FITS)
        size = math.ceil(len(runs) / math.ceil(len(runs) / most_runs))
        for start in range(0, len(runs), size):
            chosen = runs[start : start + size]
            members = [fit for run, _ in chosen for fit in run]
            packs.append(Pack(estimator.methods[method], members, device, sum(s for _, s in chosen)))
    return sorted(packs, key=lambda pack: -pack.seconds)
