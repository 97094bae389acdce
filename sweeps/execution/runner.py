"""Carries out a request: plan, train what is missing while planning on, and record the run."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from sweeps.data.sources import Dataset
from sweeps.execution.fetching import datasets_of, fetch_datasets, load_named, size_datasets
from sweeps.execution.git import git_state
from sweeps.execution.preparation import Preparation
from sweeps.execution.pulse import Pulse, beating
from sweeps.execution.tracking.feed import Feed
from sweeps.execution.tracking.mlflow import check_mlflow
from sweeps.execution.versions import versions
from sweeps.fits import Fit
from sweeps.planning.plan import Plan
from sweeps.planning.planner import Hardware, Planner
from sweeps.ray_job import is_job
from sweeps.reports.build import refuse_foreign_files
from sweeps.store.damage import damage_notes
from sweeps.store.location import Location
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.schema import Delivery
from sweeps.store.store import new_id
from sweeps.store.writer import Writer


@dataclass
class Summary:
    run: RunRecord
    trained: int
    changed: bool  # Whether the store now differs from what its report was built from


@dataclass
class _Run:
    """A run that has its record, and those who follow it."""

    ready: Preparation
    record: RunRecord
    console: Console
    pulse: Pulse
    feeds: list[Feed]


def run_request(ready: Preparation, console: Console) -> Summary:
    with _sigterm_as_ctrl_c(), ready:
        store, contents = ready.store, ready.contents
        store.location.keep_as_private_as([Path(one.path) for one in ready.sources.values() if one.path])
        if "mlflow" in ready.request.track:
            check_mlflow(store.location)
        if is_job():
            ready.say(f"Results go to {store.location.text}{_on_host(store.location)}")
        size_datasets(ready, console)
        hardware = ready.hardware()
        planner = ready.planner(hardware)
        unsplit = [fit for fit in planner.plan.fits.values() if fit.split.key in contents.lost_splits]
        needing_data = ready.known.pending(planner.plan) + planner.plan.waiting() + unsplit
        missing = fetch_datasets(ready, datasets_of(needing_data), console)
        if missing:
            ready.designs = [design.without(missing) for design in ready.designs]
            planner = ready.planner(hardware)
        if not ready.request.no_report:
            refuse_foreign_files(store, planner.plan.studies)
        _repair(ready, [fit for fit in unsplit if fit.split.dataset not in missing])

        record = _new_record(ready, planner.plan.studies)
        unsaved = ready.known.take_unsaved(planner.plan)
        known, plan = ready.known, planner.plan
        has_work = known.pending(plan) or known.pending_blends(plan) or known.pending_ensembles(plan)
        is_recorded = all(_is_recorded(study, record, contents.runs) for study in record.studies)
        if is_recorded and not (has_work or unsaved.results or unsaved.own):
            with _tracking(ready, record, planner.plan):
                return Summary(record, 0, changed=bool(contents.damaged))
        with beating(store.location, record.id) as pulse:
            store.write_run(record)
            store.location.ride_out_outages(ready.say)
            store.add(unsaved)
            with _tracking(ready, record, planner.plan) as feeds:
                run = _Run(ready, record, console, pulse, feeds)
                n_trained = _complete(run, planner, hardware)
        return Summary(record, n_trained, changed=True)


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


def _on_host(location: Location) -> str:
    return f" on {socket.gethostname()}" if location.local else ""


@contextmanager
def _tracking(ready: Preparation, record: RunRecord, plan: Plan) -> Iterator[list[Feed]]:
    with ExitStack() as stack:
        kinds = dict.fromkeys(ready.request.track)
        feeds = [stack.enter_context(Feed(kind, ready.store.location, record, ready.say)) for kind in kinds]
        for feed in feeds:
            feed.catch_up(ready.contents.fits, plan)
        yield feeds


def _complete(run: _Run, planner: Planner, hardware: Hardware) -> int:
    """Store everything that the plan lacks. Returns the number of fits that were trained."""
    ready, known, plan = run.ready, run.ready.known, planner.plan
    n_trained = 0
    while known.pending(plan):
        n_trained += _train(run, planner, hardware.device)
        # The members of blends and ensembles are now known. A shipped one has yet to get its scores.
        planner.combine()
        known.forget_members_without_scores(plan)
        if ready.request.deadline is not None:  # What is still pending had no time.
            break
        fetch_datasets(ready, datasets_of(known.pending(plan)), run.console)
    ready.store.add(known.take_unsaved(plan))

    for fits in filter(None, [known.pending_blends(plan), known.pending_ensembles(plan)]):
        from sweeps.execution.blending import combined  # It imports scikit-learn.

        delivery = combined(fits, ready.store)
        known.own_values.add_to(delivery)
        ready.store.add(delivery)
    if n_trained:  # The record has learnt of the blends and ensembles since.
        ready.store.write_run(run.record)
    for feed in run.feeds:  # For ensembles, and for fits that later stages found stored
        feed.catch_up(ready.store.read().fits, planner.plan)
    return n_trained


def _train(run: _Run, planner: Planner, device: str) -> int:
    # These import scikit-learn and Ray, which a run with nothing to do is spared.
    from sweeps.execution.dispatcher import Dispatcher
    from sweeps.execution.progress import Progress
    from sweeps.execution.showing import showing

    ready, plan = run.ready, planner.plan
    request = ready.request

    def deliver(delivery: Delivery) -> None:
        try:
            ready.known.own_values.add_to(delivery)
        finally:  # A fault in a user's metric must cost no fit.
            writer.add(delivery)
        progress.count(delivery.results)

    def track(delivery: Delivery) -> None:
        for feed in run.feeds:
            feed.add(delivery, plan)

    def load(name: str) -> Dataset:
        return load_named(ready, name)

    model = ready.time_model(device)
    dispatcher = Dispatcher(planner, ready.known.results, model, deliver, ready.say, request.deadline)
    progress = Progress(plan, model, set(ready.known.results), dispatcher)
    run.pulse.activity = progress.activity
    with showing(progress, run.console), Writer(ready.store, run.record, plan.fits, track) as writer:
        if request.executor == "inline":
            from sweeps.execution.inline import run_inline

            run_inline(dispatcher, load, request.timeout)
        else:
            ready.connect()
            from sweeps.execution.ray.tune import run_on_ray

            run_on_ray(dispatcher, load, request, ready.store.location, run.record.id, ready.say)
    return progress.n_done


def _repair(ready: Preparation, unsplit: list[Fit]) -> None:
    """Move broken files aside, and write lost splits again. Fits that lost their scores are trained again."""
    for note in damage_notes(ready.contents.damaged, ready.store.location.describe("")):
        ready.say(note)
    ready.store.set_aside(ready.contents.damaged)
    for spec in {fit.split.key: fit.split for fit in unsplit}.values():
        from sweeps.data.splits import make_split
        from sweeps.execution.results import split_rows

        ready.store.add(Delivery(splits=[split_rows(make_split(load_named(ready, spec.dataset), spec))]))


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
