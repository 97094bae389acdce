"""Carries out a request: plan, train what is missing, plan again, report."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from mcm.errors import InputError
from mcm.hardware import resolve_device, resolve_precision
from sweeps.data.download import UnavailableError, data_folder, fetch, needed_files
from sweeps.data.sources import Dataset
from sweeps.execution.executor import Executor
from sweeps.execution.ray.tune import TuneExecutor
from sweeps.execution.versions import versions
from sweeps.fits import Fit
from sweeps.planning.design import design_studies
from sweeps.planning.estimates import TYPICAL_RATES, TimeModel
from sweeps.planning.packing import Pack, make_packs
from sweeps.planning.planner import Plan, Planner
from sweeps.store.records import RunRecord, latest_studies
from sweeps.store.schema import Delivery
from sweeps.store.selection import DONE, Result, results_by_key
from sweeps.store.store import Store, new_id
from sweeps.studies.request import Request

_LOST_WORKER = "Its worker died on every try. It may have run out of memory or crashed in native code."


@dataclass
class Summary:
    run: RunRecord
    trained: int
    changed: bool  # Whether the store now differs from what its report was built from


class Runner:
    def __init__(self, request: Request, console: Console) -> None:
        self.request, self._console = request, console
        self.designs = design_studies(request)
        self.store = Store(request.out)
        self.contents = self.store.read(must_exist=False)
        # Failed fits are left out, so that they are tried again.
        self.results = {
            k: result for k, result in results_by_key(self.contents.fits).items() if result.status in DONE
        }
        self.folder = data_folder(request.data_dir)
        self.sources = {name: source for design in self.designs for name, source in design.sources.items()}
        self.methods = {arm.method.name: arm.method for design in self.designs for arm in design.arms}
        self._tune = TuneExecutor(request.address, request.wait, self.say)
        self._trained = 0

    def say(self, text: str) -> None:
        self._console.print(text, markup=False, highlight=False, soft_wrap=True)

    def device(self, *, ask_cluster: bool = True) -> tuple[str, str]:
        """The device, and the precision that `auto` means on it."""
        if self.request.address is None:
            device = resolve_device(self.request.device)
            return device, resolve_precision("auto", device)
        device = self.request.device
        if device == "auto":
            device = "cuda" if ask_cluster and self._tune.total("GPU") else "cpu"
        return device, "bf16" if device == "cuda" else "fp32"  # Remote processors may lack bf16.

    def planner(self, device: str, precision: str) -> Planner:
        overrides, published = self.request.overrides, self.request.published_settings
        return Planner(self.designs, overrides, device=device, precision=precision, published=published)

    def pending(self, plan: Plan) -> list[Fit]:
        return [fit for key, fit in plan.fits.items() if key not in self.results]

    def run(self) -> Summary:
        with closing(self._tune):
            self._repair()
            device, precision = self.device()
            planner = self.planner(device, precision)
            plan = planner.plan(self.results)
            if missing := self._fetch_datasets(plan):
                self.designs = [design.without(missing) for design in self.designs]
                planner = self.planner(device, precision)
                plan = planner.plan(self.results)

            record = RunRecord(new_id(), self.request.command, versions(), plan.studies)
            latest = {name: study for name, (_, study) in latest_studies(self.contents.runs).items()}
            if not self.pending(plan) and all(latest.get(study.name) == study for study in plan.studies):
                return Summary(record, 0, changed=bool(self.contents.damaged))
            self.store.write_run(record)
            estimator = TimeModel(self.methods, self.sources, device, TYPICAL_RATES[device])
            with self._progress(bool(self.pending(plan))) as bar:
                while fits := self.pending(plan):
                    self._train(fits, plan.waiting, estimator, bar)
                    plan = planner.plan(self.results)
                    record.studies = plan.studies
                    self.store.write_run(record)
            return Summary(record, self._trained, changed=True)

    def _repair(self) -> None:
        if not self.contents.damaged:
            return
        for name in self.contents.damaged:
            self.say(
                f"{self.store.location.describe(name)} is damaged. It goes to damaged/, "
                "and its fits are run again."
            )
        self.store.set_aside(self.contents.damaged)
        kept = set(self.store.read(must_exist=False).fits["key"])
        self.results = {key: result for key, result in self.results.items() if key in kept}

    def _fetch_datasets(self, plan: Plan) -> set[str]:
        """Get every file that training will need. Returns the datasets to go without."""
        problems: dict[str, list[str]] = {}
        for name in dict.fromkeys(fit.split.dataset for fit in self.pending(plan) + plan.waiting):
            for file in needed_files(self.sources[name]):
                try:
                    with self._console.status(f"Fetching {file.name}"):
                        fetch(file, self.folder)
                except UnavailableError as error:
                    problems.setdefault(name, []).append(str(error))
        lines = [line for found in problems.values() for line in found]
        if problems and (not self.request.skip_missing or len(problems) == len(self.sources)):
            way_round = " (or add --skip-missing to run the other datasets)" * (
                len(problems) < len(self.sources)
            )
            raise InputError("\n".join(lines) + way_round)
        for line in lines:
            self.say(f"Skipping: {line}")
        return set(problems)

    @contextmanager
    def _progress(self, shown: bool) -> Iterator[Progress]:
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        left = (TimeRemainingColumn(), TextColumn("left"))
        with Progress(
            *columns, *left, console=self._console, speed_estimate_period=3_600, disable=not shown
        ) as bar:
            bar.add_task("Starting", total=None)
            yield bar

    def _executor(self) -> Executor:
        if self.request.executor == "ray":
            return self._tune
        from sweeps.execution.inline import InlineExecutor

        return InlineExecutor()

    def _load(self, name: str) -> Dataset:
        from sweeps.data.loading import load_dataset

        return load_dataset(self.sources[name], self.folder)

    def _train(self, fits: list[Fit], later: list[Fit], estimator: TimeModel, bar: Progress) -> None:
        """Train one stage. Afterwards each of its fits has a result, if only `failed`."""
        from sweeps.execution.worker import (
            fit_row,  # Imports scikit-learn, which a run with nothing to do is spared.
        )

        executor = self._executor()
        packs = make_packs(fits, estimator, executor.workers())
        weights = {fit.key: pack.seconds / len(pack.fits) for pack in packs for fit in pack.fits}
        (task,) = bar.tasks
        n_fits = self._trained + len(fits) + len(later)
        seconds_left = sum(weights.values()) + sum(seconds for _, seconds in estimator.runs(later))
        bar.update(
            task.id, total=task.completed + seconds_left, description=f"{self._trained:,}/{n_fits:,} fits"
        )

        def deliver(delivery: Delivery) -> None:
            # A retried pack repeats what it had delivered.
            delivery.rows = [row for row in delivery.rows if row["key"] not in self.results]
            if not delivery.rows:
                return
            self.store.add(delivery)
            for row in delivery.rows:
                metrics = (row.get(name, float("nan")) for name in Result._fields[1:])
                self.results[row["key"]] = Result(row["status"], *metrics)
            self._trained += len(delivery.rows)
            done = sum(weights[row["key"]] for row in delivery.rows)
            bar.update(task.id, advance=done, description=f"{self._trained:,}/{n_fits:,} fits")

        def lost(among: list[Pack]) -> list[tuple[Pack, Fit]]:
            return [(pack, fit) for pack in among for fit in pack.fits if fit.key not in self.results]

        executor.run(packs, self._load, deliver)
        # Alone, a fit has all the memory, and one that kills its worker takes no other with it.
        if singles := [pack.only([fit]) for pack, fit in lost(packs) if len(pack.fits) > 1]:
            executor.run(singles, self._load, deliver)
        deliver(Delivery([fit_row(fit, status="failed", error=_LOST_WORKER) for _, fit in lost(packs)]))
