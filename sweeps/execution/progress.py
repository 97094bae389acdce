"""The progress bar, which goes by estimated time and not by the count of fits."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from sweeps.fits import Fit
from sweeps.planning.estimates import UNKNOWN_SECONDS, TimeModel
from sweeps.planning.plan import Plan


class ProgressBar(Progress):
    def __init__(self, console: Console, plan: Plan, model: TimeModel, stored: Iterable[str]) -> None:
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        super().__init__(
            *columns, TimeRemainingColumn(), TextColumn("left"), console=console, speed_estimate_period=3_600
        )
        self._plan = plan
        self._model = model
        self._stored = set(stored)
        self._seconds: dict[str, float] = {}
        self._n_planned = 0
        self._n_fits = 0
        self.n_done = 0
        self._task = self.add_task("Starting", total=None)
        self.count([])

    def count(self, finished: list[str]) -> None:
        if len(self._plan.fits) != self._n_planned:
            self._n_planned = len(self._plan.fits)
            fits = [
                fit
                for fit in [*self._plan.fits.values(), *self._plan.waiting()]
                if fit.key not in self._stored
            ]
            self._n_fits = len(fits)
            self.update(self._task, total=sum(map(self._weight, fits)))
        self.n_done += len(finished)
        done = sum(self._weight(self._plan.fits[key]) for key in finished)
        self.update(self._task, advance=done, description=f"{self.n_done:,}/{self._n_fits:,} fits")

    def _weight(self, fit: Fit) -> float:
        if fit.key not in self._seconds:
            price = self._model.price(fit)
            self._seconds[fit.key] = price.own if price else UNKNOWN_SECONDS
        return self._seconds[fit.key]
