"""Carries out a request: plan, train what is missing while planning on, and record the run."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from rich.console import Console

from mcm.errors import InputError
from sweeps.data.download import UnavailableError, fetch, needed_files
from sweeps.data.sources import Dataset
from sweeps.execution.preparation import Preparation
from sweeps.execution.versions import versions
from sweeps.fits import Fit
from sweeps.planning.planner import Planner
from sweeps.reports.build import refuse_foreign_files
from sweeps.reports.status import damage_notes
from sweeps.store.records import RunRecord, latest_studies
from sweeps.store.schema import Delivery
from sweeps.store.store import new_id
from sweeps.store.writer import Writer

_RECORD_SECONDS = 5  # Between rewrites of a run's record as its plan grows


@dataclass
class Summary:
    run: RunRecord
    trained: int
    changed: bool  # Whether the store now differs from what its report was built from


def run_request(ready: Preparation, console: Console) -> Summary:
    with _sigterm_as_ctrl_c(), ready:
        store, contents = ready.store, ready.contents
        hardware = ready.hardware()
        planner = ready.planner(hardware)
        unsplit = [fit for fit in planner.plan.fits.values() if fit.split.key in contents.lost_splits]
        if missing := _fetch_datasets(
            ready, ready.pending(planner) + planner.plan.waiting() + unsplit, console
        ):
            ready.designs = [design.without(missing) for design in ready.designs]
            planner = ready.planner(hardware)
        if not ready.request.no_report:
            refuse_foreign_files(store, planner.plan.studies)
        _repair(ready, [fit for fit in unsplit if fit.split.dataset not in missing])

        record = RunRecord(new_id(), ready.request.command, versions(), planner.plan.studies)
        latest = {name: study for name, (_, study) in latest_studies(contents.runs).items()}
        pending = bool(ready.pending(planner))
        if not pending and all(latest.get(study.name) == study for study in record.studies):
            return Summary(record, 0, changed=bool(contents.damaged))
        store.write_run(record)
        return Summary(
            record, _train(ready, planner, hardware.device, record, console) if pending else 0, True
        )


def _train(ready: Preparation, planner: Planner, device: str, record: RunRecord, console: Console) -> int:
    # These import scikit-learn and Ray, which a run with nothing to do is spared.
    from sweeps.execution.dispatcher import Dispatcher
    from sweeps.execution.progress import ProgressBar

    request, store, plan, model = ready.request, ready.store, planner.plan, ready.time_model(device)
    recorded_fits, recorded_at = len(plan.fits), time.monotonic()

    def deliver(delivery: Delivery) -> None:
        nonlocal recorded_fits, recorded_at
        writer.add(delivery)
        bar.count([result.key for result in delivery.results])
        if len(plan.fits) > recorded_fits and time.monotonic() - recorded_at > _RECORD_SECONDS:
            store.write_run(record)
            recorded_fits, recorded_at = len(plan.fits), time.monotonic()

    def load(name: str) -> Dataset:
        return _load(ready, name)

    try:
        with closing(Writer(store)) as writer, ProgressBar(console, plan, model, ready.results) as bar:
            dispatcher = Dispatcher(planner, ready.results, model, deliver, ready.say)
            if request.executor == "inline":
                from sweeps.execution.inline import run_inline

                run_inline(dispatcher, load, request.timeout)
            else:
                ready.connect()
                from sweeps.execution.ray.tune import run_on_ray

                run_on_ray(dispatcher, load, request, store.location.address("tune"), record.id, ready.say)
    finally:
        store.write_run(record)
    return bar.n_done


def _load(ready: Preparation, name: str) -> Dataset:
    from sweeps.data.loading import load_dataset

    return load_dataset(ready.sources[name], ready.folder)


def _repair(ready: Preparation, unsplit: list[Fit]) -> None:
    """Move broken files aside, and write lost splits again. Fits that lost their scores are trained again."""
    for note in damage_notes(ready.contents.damaged, ready.store.location.describe("")):
        ready.say(note)
    ready.store.set_aside(ready.contents.damaged)
    for spec in {fit.split.key: fit.split for fit in unsplit}.values():
        from sweeps.data.splits import make_split
        from sweeps.execution.results import split_rows

        ready.store.add(Delivery(splits=[split_rows(make_split(_load(ready, spec.dataset), spec))]))


def _fetch_datasets(ready: Preparation, fits: list[Fit], console: Console) -> set[str]:
    """Get every file that these fits need. Returns the datasets to go without."""
    problems: dict[str, list[str]] = {}
    for name in dict.fromkeys(fit.split.dataset for fit in fits):
        for file in needed_files(ready.sources[name]):
            try:
                with console.status(f"Fetching {file.name}"):
                    fetch(file, ready.folder)
            except UnavailableError as error:
                problems.setdefault(name, []).append(str(error))
    lines = [line for found in problems.values() for line in found]
    others = len(problems) < len(ready.sources)
    if problems and not (ready.request.skip_missing and others):
        raise InputError("\n".join(lines) + " (or add --skip-missing to run the other datasets)" * others)
    for line in lines:
        ready.say(f"Skipping: {line}")
    return set(problems)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """SLURM, Kubernetes and spot machines give notice by SIGTERM. A program's own handler is left alone."""
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
