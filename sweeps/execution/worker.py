"""Trains one pack, and tells of each fit as it ends. It touches no file."""

import gc
import time
import traceback
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import torch

from mcm.hardware import FallbackWarning, first_line
from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.execution.alone import as_if_alone
from sweeps.execution.process_settings import threads, variables
from sweeps.execution.results import error_result, outcome_delivery, split_rows
from sweeps.execution.updates import GpuFault, Update
from sweeps.fits import Fit
from sweeps.logbook import Logbook
from sweeps.methods.base import Outcome, Task
from sweeps.methods.capabilities import Timing, stacking_of
from sweeps.planning.packing import Pack
from sweeps.store.schema import Delivery

_MOST_SPLIT_BYTES = 2**31
_MOST_CHECKPOINT_BYTES = 2**26
_WARM_UP_SECONDS = 5  # In a longer fit, imports and first calls are a small part.
_warm: set[tuple[str, str, str]] = set()


class _GpuLostError(Exception):
    pass


def run_pack(pack: Pack, dataset: Dataset) -> Generator[Update, None, None]:
    """Updates that together hold one result for each of the pack's fits, unless the last has a GPU fault."""
    switches = {} if pack.graphs else {"MCM_CUDA_GRAPHS": "0"}
    with variables(switches), threads(pack.threads):
        try:
            _require_working_gpu(pack)
            yield from _train_split_by_split(pack, dataset)
        except _GpuLostError as error:
            yield Update(gpu_fault=GpuFault(str(error), traceback.format_exc()))


def run_pack_remotely(pack: Pack, dataset: Dataset) -> Iterator[Update]:
    """For another process than the driver: the warnings that matter travel with the results."""
    fallbacks: list[str] = []
    show = warnings.showwarning

    def keep_or_show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is FallbackWarning:
            fallbacks.append(str(message))
        else:
            show(message, category, *place)

    with warnings.catch_warnings():
        warnings.showwarning = keep_or_show  # type: ignore[assignment]
        for update in run_pack(pack, dataset):
            update.warnings = list(fallbacks)
            fallbacks.clear()
            yield update


def _require_working_gpu(pack: Pack) -> None:
    """After an illegal access, every CUDA call in a process fails. The first call also claims the card."""
    if pack.device == "cuda" and torch.cuda.is_available():  # With no GPU at all, each fit's error says so.
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise _GpuLostError(first_line(error)) from error


def _train_split_by_split(pack: Pack, dataset: Dataset) -> Iterator[Update]:
    """A method that stacks gets the tasks of as many splits at once as memory allows."""
    by_split: dict[str, list[Fit]] = {}
    for fit in pack.fits:
        by_split.setdefault(fit.split.key, []).append(fit)
    can_stack = stacking_of(pack.method, pack.fits[0]) is not None
    tasks: list[Task] = []
    held_bytes = 0
    for fits in by_split.values():
        try:
            split = make_split(dataset, fits[0].split)
        except Exception as error:
            yield _failed(pack, fits, error)
            continue
        yield Update(Delivery(splits=[split_rows(split)]))
        tasks += [Task(fit, split, pack.starts.get(fit.key), fit.key in pack.resumable) for fit in fits]
        held_bytes += sum(rows.features.nbytes for rows in (split.train, *split.scored.values()))
        del split  # So that it goes with its tasks, before the next one is built
        if held_bytes > _MOST_SPLIT_BYTES or not can_stack:
            yield from _train_in_stacks(pack, tasks)
            tasks = []
            held_bytes = 0
    if tasks:
        yield from _train_in_stacks(pack, tasks)


def _train_in_stacks(pack: Pack, tasks: list[Task]) -> Iterator[Update]:
    stacking = stacking_of(pack.method, pack.fits[0])
    try:
        stacks = stacking.stacks(tasks, pack.device) if stacking else [[task] for task in tasks]
    except Exception as error:  # It asks the device for its free memory.
        _require_working_gpu(pack)
        yield _failed(pack, [task.fit for task in tasks], error)
        return
    for stack in stacks:
        yield from _isolating_faults(pack, stack)


def _isolating_faults(pack: Pack, tasks: list[Task]) -> Iterator[Update]:
    """After an error, retry the unfinished tasks in halves: that saves memory and isolates a bad fit."""
    unfinished = dict.fromkeys(tasks)
    logbook = Logbook()
    try:
        with logbook.opened() if len(tasks) == 1 else nullcontext():
            for step in _warmed_up(pack, tasks):
                if isinstance(step, Outcome):
                    update = _finished(pack, step)
                    del unfinished[step.task]
                    yield _with_log(update, logbook)
                else:
                    logbook.curves.clear()
                    yield step
        return
    except (Exception, SystemExit) as error:  # A detector may not end the run.
        _require_working_gpu(pack)
        failure = _with_log(_failed(pack, [tasks[0].fit], error), logbook)
    gc.collect()
    if pack.device == "cuda":
        torch.cuda.empty_cache()
    left = list(unfinished)
    if len(tasks) == 1 and left:
        yield failure
        return
    middle = len(left) // 2
    for half in (left[:middle], left[middle:]):
        if half:
            yield from _isolating_faults(pack, half)


def _warmed_up(pack: Pack, tasks: list[Task]) -> Iterator[Update | Outcome]:
    """The outcomes, after an update for each start. A short first fit is the warm-up, and is done again."""
    starting = Update(started=[task.fit.key for task in tasks])
    yield starting
    kind = (pack.method.name, pack.method.version, pack.device)
    if kind not in _warm:
        _warm.add(kind)
        started = time.perf_counter()
        with closing(_outcomes(pack, tasks)) as outcomes:
            first = next(outcomes)
            if time.perf_counter() - started >= _WARM_UP_SECONDS:
                yield first
                yield from outcomes
                return
        del first
        yield starting
    yield from _outcomes(pack, tasks)


def _outcomes(pack: Pack, tasks: list[Task]) -> Generator[Outcome, None, None]:
    method = pack.method
    if isinstance(method, Timing) and tasks[0].fit.measure == "latency":
        outcomes: Iterator[Outcome] = (method.time(task, pack.device) for task in tasks)
    else:
        outcomes = method.train(tasks, pack.device)
    if pack.has_user_code:
        outcomes = as_if_alone(outcomes, method, [task.fit for task in tasks])
    yield from outcomes


def _with_log(update: Update, logbook: Logbook) -> Update:
    update.delivery.results = [replace(one, logged=logbook.to_json()) for one in update.delivery.results]
    return update


def _finished(pack: Pack, outcome: Outcome) -> Update:
    update = Update(outcome_delivery(pack.method, outcome, pack.device))
    if outcome.checkpoint and outcome.checkpoint.n_bytes <= _MOST_CHECKPOINT_BYTES:
        update.checkpoints[outcome.task.fit.key] = outcome.checkpoint
    return update


def _failed(pack: Pack, fits: list[Fit], error: BaseException) -> Update:
    return Update(Delivery([error_result(pack.method, fit, error) for fit in fits]))
