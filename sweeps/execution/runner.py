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
from sweeps.execution.git import git_state
from sweeps.execution.preparation import Preparation
from sweeps.execution.versions import versions
from sweeps.fits import Fit
from sweeps.planning.planner import Hardware, Planner
from sweeps.reports.build import refuse_foreign_files
from sweeps.store.damage import damage_notes
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.schema import Delivery
from sweeps.store.store import new_id
from sweeps.store.writer import Writer

_RECORD_SECONDS = 5  # Between rewrites of a run's record as its plan grows
_MOST_FILES_NAMED = 20


@dataclass
class Summary:
    run: RunRecord
    trained: int
    changed: bool  # Whether the store now differs from what its report was built from


def run_request(ready: Preparation, console: Console) -> Summary:
    with _sigterm_as_ctrl_c(), ready:
        store, contents = ready.store, ready.contents
        _size_datasets(ready, console)
        hardware = ready.hardware()
        planner = ready.planner(hardware)
        unsplit = [fit for fit in planner.plan.fits.values() if fit.split.key in contents.lost_splits]
        needing_data = ready.pending(planner.plan) + planner.plan.waiting() + unsplit
        missing = _fetch_datasets(ready, _datasets_of(needing_data), console)
        if missing:
            ready.designs = [design.without(missing) for design in ready.designs]
            planner = ready.planner(hardware)
        if not ready.request.no_report:
            refuse_foreign_files(store, planner.plan.studies)
        _repair(ready, [fit for fit in unsplit if fit.split.dataset not in missing])

        record = _new_record(ready, planner.plan.studies)
        unsaved = ready.take_unsaved(planner.plan)
        has_work = ready.pending(planner.plan) or ready.pending_ensembles(planner.plan)
        is_recorded = all(_is_recorded(study, record, contents.runs) for study in record.studies)
        if is_recorded and not (has_work or unsaved.results or unsaved.own):
            return Summary(record, 0, changed=bool(contents.damaged))
        store.write_run(record)
        store.add(unsaved)
        return Summary(record, _complete(ready, planner, hardware, record, console), changed=True)


def _new_record(ready: Preparation, studies: list[StudyRecord]) -> RunRecord:
    request = ready.request
    commit, dirty = git_state(request.studies)
    follows = [run.id for run in ready.contents.runs]
    return RunRecord(new_id(), request.command, versions(), studies, follows, request.name, commit, dirty)


def _is_recorded(study: StudyRecord, record: RunRecord, runs: list[RunRecord]) -> bool:
    """Whether the study's latest run says all that `record` would. `runs` are in order of time."""
    history = [run for run in runs if any(other.name == study.name for other in run.studies)]
    if not history:
        return False
    *earlier, latest = history
    has_new_name = record.name not in ("", latest.name)
    has_new_commit = record.revision not in ("", latest.revision)
    return study in latest.studies and all(map(latest.knew, earlier)) and not (has_new_name or has_new_commit)


def _complete(
    ready: Preparation, planner: Planner, hardware: Hardware, record: RunRecord, console: Console
) -> int:
    """Store everything that the plan lacks. Returns the number of fits that were trained."""
    n_trained = 0
    while ready.pending(planner.plan):
        n_trained += _train(ready, planner, hardware.device, record, console)
        if not any(design.ensembles for design in ready.designs):
            break
        # The searches have now chosen the ensembles' members. A shipped one has yet to get its scores.
        planner = ready.planner(hardware)
        _fetch_datasets(ready, _datasets_of(ready.pending(planner.plan)), console)
        record.studies = planner.plan.studies
        ready.store.write_run(record)
    ready.store.add(ready.take_unsaved(planner.plan))

    if ensembles := ready.pending_ensembles(planner.plan):
        from sweeps.execution.averaging import averaged  # It imports scikit-learn.

        delivery = averaged(ensembles, ready.store)
        ready.own_values.add_to(delivery)
        ready.store.add(delivery)
    return n_trained


def _train(ready: Preparation, planner: Planner, device: str, record: RunRecord, console: Console) -> int:
    # These import scikit-learn and Ray, which a run with nothing to do is spared.
    from sweeps.execution.dispatcher import Dispatcher
    from sweeps.execution.progress import ProgressBar

    request, store, plan = ready.request, ready.store, planner.plan
    model = ready.time_model(device)
    recorded_fits, recorded_at = len(plan.fits), time.monotonic()

    def deliver(delivery: Delivery) -> None:
        nonlocal recorded_fits, recorded_at
        try:
            ready.own_values.add_to(delivery)
        finally:  # A fault in a user's metric must cost no fit.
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


def _size_datasets(ready: Preparation, console: Console) -> None:
    """A key may depend on a dataset's size, so those of unknown size are fetched before planning."""
    unsized = [name for name, source in ready.sources.items() if not source.is_sized]
    if unsized:
        missing = _fetch_datasets(ready, unsized, console)
        ready.designs = [design.without(missing) for design in ready.designs]
        ready.take_sizes([name for name in unsized if name not in missing])


def _datasets_of(fits: list[Fit]) -> list[str]:
    return list(dict.fromkeys(fit.split.dataset for fit in fits))


def _fetch_datasets(ready: Preparation, names: list[str], console: Console) -> set[str]:
    """Get every file of these datasets. Returns those to go without."""
    problems: dict[str, list[str]] = {}
    for position, name in enumerate(names, 1):
        for file in needed_files(ready.sources[name]):
            try:
                with console.status(f"Fetching {file.name} ({position} of {len(names)})"):
                    fetch(file, ready.folder)
            except UnavailableError as error:
                problems.setdefault(name, []).append(str(error))
    lines = [line for found in problems.values() for line in found]
    if len(lines) > _MOST_FILES_NAMED:
        lines[_MOST_FILES_NAMED:] = [f"{len(lines) - _MOST_FILES_NAMED} more files could not be had."]
    others = len(problems) < len(ready.sources)
    if problems and not (ready.request.skip_missing and others):
        way_out = " (or add --skip-missing to run the other datasets)" if others else ""
        raise InputError("\n".join(lines) + way_out)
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
