"""Hands stored fits to the trackers. A tracker that is slow or down holds up no fit, and costs none."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import pandas as pd

from sweeps.execution.tracking.fit_run import Tracker, fit_run
from sweeps.execution.tracking.mlflow import MLflow
from sweeps.planning.plan import Plan
from sweeps.store.location import Location
from sweeps.store.records import RunRecord
from sweeps.store.schema import FITS, Delivery, is_own_measure, results_of


class Feed:
    """For one tracker. Leaving it waits for the tracker, except after an error or Ctrl-C."""

    def __init__(self, kind: str, location: Location, record: RunRecord, say: Callable[[str], None]) -> None:
        self._kind = kind
        self._location = location
        self._record = record
        self._say = say
        self._varied: dict[str, dict[str, None]] = {}  # By entry
        for study in record.studies:
            for cell in study.cells:
                self._varied.setdefault(cell.entry, {}).update(dict.fromkeys([*cell.searched, *cell.axes]))
        self._tracker: Tracker | None = None  # None until it is opened, and after an error
        self._statuses: dict[str, str] = {}  # By key, of the fits that it has
        self._is_cancelled = threading.Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="mcm-tracker")

    def catch_up(self, stored: pd.DataFrame, plan: Plan) -> None:
        """Open the tracker, and give it the plan's stored fits."""
        fits = stored[stored["key"].isin({*plan.fits, *plan.ensembles})]
        own_columns = [column for column in fits.columns if is_own_measure(column)]
        own = fits.set_index("key")[own_columns].to_dict("index")
        self._in_thread(self._open)
        self.add(Delivery(results_of(fits[FITS.names]), own=own), plan)

    def add(self, delivery: Delivery, plan: Plan) -> None:
        """Fits that the tracker has already are left out."""
        results, own = delivery.results, delivery.own  # Not the scores, which need not wait in memory

        def send() -> None:
            for result in results:
                if self._tracker is None or self._is_cancelled.is_set():
                    return
                if self._statuses.get(result.key) != result.status:
                    entry = plan.entries.get(result.key, result.method)
                    varied = self._varied.get(entry, {})
                    self._tracker.add(fit_run(result, own.get(result.key, {}), entry, varied, self._record))
                    self._statuses[result.key] = result.status

        self._in_thread(send)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            self._thread.shutdown(wait=kind is None)
        finally:
            self._is_cancelled.set()

    def _open(self) -> None:
        if self._tracker is not None or self._is_cancelled.is_set():
            return
        from sweeps.execution.tracking.tensorboard import TensorBoard  # Slow to import

        tracker: Tracker = MLflow(self._location) if self._kind == "mlflow" else TensorBoard(self._location)
        self._statuses = tracker.statuses()
        self._tracker = tracker
        self._say(f"To see the fits: {tracker.where}")

    def _in_thread(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:  # Whatever a tracker's library raises
                self._tracker = None
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                self._say(
                    f"Warning: --track {self._kind} has failed ({cause:.300}). No fit is lost. "
                    "The same command later adds those that the tracker lacks, without training them."
                )

        self._thread.submit(guarded)
