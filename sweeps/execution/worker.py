"""Trains one pack, and tells of each fit as it ends. It touches no file."""

import gc
import time
import warnings
from collections.abc import Iterator
from itertools import chain

import torch

from mcm.hardware import FallbackWarning
from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.execution.results import error_result, outcome_delivery, split_rows
from sweeps.execution.updates import Update
from sweeps.fits import Fit
from sweeps.methods.base import Outcome, Task
from sweeps.methods.capabilities import Timing, stacking_of
from sweeps.planning.packing import Pack
from sweeps.store.schema import Delivery

_MOST_SPLIT_BYTES = 2**31
_MOST_CHECKPOINT_BYTES = 2**26
_WARM_UP_SECONDS = 5  # In a longer fit, imports and first calls are a small part.
_warm: set[tuple[str, str, str]] = set()


def run_pack(pack: Pack, dataset: Dataset) -> Iterator[Update]:
    """Updates that together hold one result for each of the pack's fits."""
    by_split: dict[str, list[Fit]] = {}
    for fit in pack.fits:
        by_split.setdefault(fit.split.key, []).append(fit)
    stacking = stacking_of(pack.method, pack.fits[0])
    tasks: list[Task] = []
    held_bytes = 0
    for position, fits in enumerate(by_split.values(), 1):
        try:
            split = make_split(dataset, fits[0].split)
        except Exception as error:
            yield Update(Delivery([error_result(pack.method, fit, error) for fit in fits]))
        else:
            yield Update(Delivery(splits=[split_rows(split)]))
            tasks += [Task(fit, split, pack.starts.get(fit.key), fit.key in pack.resumable) for fit in fits]
            held_bytes += sum(rows.features.nbytes for rows in (split.train, *split.scored.values()))
            del split
        if position == len(by_split) or held_bytes > _MOST_SPLIT_BYTES or stacking is None:
            try:
                batches = stacking.stacks(tasks, pack.device) if stacking else [[task] for task in tasks]
            except Exception as error:  # It asks the device for its free memory.
                batches = []
                yield Update(Delivery([error_result(pack.method, task.fit, error) for task in tasks]))
            for batch in batches:
                yield from _isolating_faults(pack, batch)
            tasks, held_bytes = [], 0


def run_pack_remotely(pack: Pack, dataset: Dataset) -> Iterator[Update]:
    """For a process whose output nobody sees: the warnings that matter travel with the results."""
    with warnings.catch_warnings(record=True) as caught:
        for update in run_pack(pack, dataset):
            update.warnings = [str(one.message) for one in caught if one.category is FallbackWarning]
            caught.clear()
            yield update


def _isolating_faults(pack: Pack, tasks: list[Task]) -> Iterator[Update]:
    """After an error, retry the unfinished tasks in halves: that saves memory and isolates a bad fit."""
    unfinished = dict.fromkeys(tasks)
    starting = Update(started=[task.fit.key for task in tasks])
    try:
        yield starting
        outcomes = _outcomes(pack, tasks)
        if (kind := (pack.method.name, pack.method.version, pack.device)) not in _warm:
            _warm.add(kind)
            # A short first fit is the warm-up, and is done again to be timed.
            started, first = time.perf_counter(), next(outcomes)
            if time.perf_counter() - started < _WARM_UP_SECONDS:
                yield starting
                outcomes = _outcomes(pack, tasks)
            else:
                outcomes = chain([first], outcomes)
            del first
        for outcome in outcomes:
            update = _finished(pack, outcome)
            del unfinished[outcome.task]
            yield update
        return
    except (Exception, SystemExit) as error:  # A detector may not end the run.
        result = error_result(pack.method, tasks[0].fit, error)
    gc.collect()
    torch.cuda.empty_cache()
    left = list(unfinished)
    if len(tasks) == 1:
        yield Update(Delivery([result]))
    else:
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            yield from _isolating_faults(pack, half)


def _outcomes(pack: Pack, tasks: list[Task]) -> Iterator[Outcome]:
    method = pack.method
    if isinstance(method, Timing) and tasks[0].fit.measure == "latency":
        return (method.time(task, pack.device) for task in tasks)
    return method.train(tasks, pack.device)


def _finished(pack: Pack, outcome: Outcome) -> Update:
    update = Update(outcome_delivery(pack.method, outcome, pack.device))
    if outcome.checkpoint and outcome.checkpoint.n_bytes <= _MOST_CHECKPOINT_BYTES:
        update.checkpoints[outcome.task.fit.key] = outcome.checkpoint
    return update
