"""Simulates a run on many workers, to see whether one driver keeps them busy.

python benchmarks/workers.py [STUDY...] [--workers 500]

The planner, the dispatcher and the slots are the real ones, and their processor time passes on the simulated
clock. Workers, Tune and the autoscaler are played. A pack takes its estimated time, give or take a third.
"""

import argparse
import heapq
import itertools
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from sweeps.execution.cluster import Cluster
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.ray.slots import Slots
from sweeps.execution.updates import Update
from sweeps.planning.designing import design_studies
from sweeps.planning.estimates import TimeModel
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.schema import Delivery, Result
from sweeps.store.selection import Scorecard
from sweeps.studies.request import Request

TUNE_SECONDS = 0.05  # What Tune itself spends in the driver on each trial
LAUNCH_SECONDS = 180


class Simulation:
    def __init__(self, studies: list[str], first_workers: int, most_workers: int) -> None:
        request = Request(studies, address="auto")
        designs = design_studies(request)
        results: dict[str, Scorecard] = {}
        methods = {arm.method.name: arm.method for design in designs for arm in design.arms}
        sources = {name: source for design in designs for name, source in design.sources.items()}
        planner = Planner(designs, Hardware(), results)
        model = TimeModel(methods, sources, "cpu")
        self.dispatcher = Dispatcher(planner, results, model, lambda delivery: None, print)
        self.slots = Slots(self.dispatcher, request)
        self.plan = planner.plan

        self.now = 0.0
        self.driver_seconds = 0.0
        self.spans: list[tuple[float, float]] = []  # When each pack trained
        self.full_at: float | None = None  # When the last worker joined
        self.last_backlog_at = 0.0  # The last time that a pack had to wait for a worker
        self._most_workers = most_workers
        self._n_workers = self._n_idle = 0
        self._waiting: deque[str] = deque()
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()
        self._generator = np.random.default_rng(0)
        self._n_launching = first_workers
        self._at(0, partial(self._join, first_workers))

    def run(self) -> None:
        while self._events:
            due, _, event = heapq.heappop(self._events)
            self.now = max(self.now, due)
            self._in_driver(event)
            self._hand_out()
        if not self.dispatcher.done:
            raise RuntimeError("The run stopped with work left.")

    def busy_share(self, start: float, end: float) -> float:
        begins, ends = np.clip(self.spans, start, end).T
        return (ends - begins).sum() / (self._most_workers * (end - start))

    def _at(self, due: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (due, next(self._numbers), event))

    def _in_driver(self, work: Callable[[], object], extra_seconds: float = 0) -> None:
        started = time.process_time()
        work()
        seconds = time.process_time() - started + extra_seconds
        self.now += seconds
        self.driver_seconds += seconds

    def _join(self, count: int) -> None:
        self._n_launching -= count
        self._n_workers += count
        self._n_idle += count
        self.slots.see(Cluster([{"CPU": 1, "memory": 2**35}] * self._n_workers))
        if self._n_workers == self._most_workers:
            self.full_at = self.now

    def _hand_out(self) -> None:
        self._start_waiting()
        while True:
            trial = str(next(self._numbers))
            self._in_driver(partial(self.slots.open, trial))
            if trial not in self.slots.by_trial:
                break
            self._in_driver(partial(self._waiting.append, trial), TUNE_SECONDS)
            self._start_waiting()
        if self._waiting:
            self.last_backlog_at = self.now
        # The autoscaler launches a worker for each trial that waits.
        wanted = min(len(self._waiting), self._most_workers - self._n_workers) - self._n_launching
        if wanted > 0:
            self._n_launching += wanted
            self._at(self.now + LAUNCH_SECONDS, partial(self._join, wanted))

    def _start_waiting(self) -> None:
        while self._waiting and self._n_idle:
            trial = self._waiting.pop()  # The newest, as the run's scheduler chooses
            self._n_idle -= 1
            self.slots.start(trial)
            seconds = self.slots.by_trial[trial].pack.seconds * self._generator.uniform(2 / 3, 4 / 3)
            self.spans.append((self.now, self.now + seconds))
            self._at(self.now + seconds, partial(self._finish, trial, seconds))

    def _finish(self, trial: str, seconds: float) -> None:
        pack = self.slots.by_trial[trial].pack
        for fit in pack.fits:  # One message for each fit, which is the most work for the driver
            merit = self._generator.random()
            result = Result(
                key=fit.key,
                status="ok",
                method=pack.method.name,
                dataset=pack.dataset,
                auc_pr=merit,
                probe_auc=merit,
                fit_seconds=seconds / len(pack.fits),
            )
            self.slots.receive(trial, Update(Delivery([result])))
        self.slots.close(trial, None)
        self._n_idle += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["leaderboard"])
    parser.add_argument("--workers", type=int, default=500)
    arguments = parser.parse_args()
    for first_workers in (arguments.workers, 0):
        run = Simulation(arguments.studies, first_workers, arguments.workers)
        run.run()
        print(f"From {first_workers} workers: {len(run.plan.fits):,} fits in {len(run.spans):,} packs.")
        if run.full_at is None or run.last_backlog_at <= run.full_at:
            print("  The study never has work waiting for that many workers.")
            continue
        print(
            f"  All are there after {run.full_at / 60:.0f} min. Packs wait until minute "
            f"{run.last_backlog_at / 60:.0f}, and so long the workers are "
            f"{run.busy_share(run.full_at, run.last_backlog_at):.1%} busy.\n"
            f"  The run ends in minute {run.now / 60:.0f}. The driver works for {run.driver_seconds:.0f} s."
        )


if __name__ == "__main__":
    main()
