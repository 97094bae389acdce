"""Trains one pack and turns its outcomes into rows. It touches no file."""

import gc
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from mcm.hardware import device_name
from sweeps.data.sources import Dataset
from sweeps.data.splits import Split, make_split
from sweeps.execution.metrics import loss_curve, metrics
from sweeps.execution.versions import versions
from sweeps.fits import Fit, SkipError, canonical_json
from sweeps.methods.base import Outcome, Task
from sweeps.planning.packing import Pack
from sweeps.store.schema import MCM_COLUMNS, Delivery, SplitRows

_DELIVERY_SECONDS = 5  # Fewer, larger part files; also the most finished work that a crash can lose
_MOST_SPLIT_BYTES = 2**31


def run_pack(pack: Pack, dataset: Dataset) -> Iterator[Delivery]:
    """Deliveries that together hold one row for each of the pack's fits."""
    delivery, sent, sent_splits = Delivery(), time.monotonic(), set()
    for fit, result in _results(pack, dataset):
        if isinstance(result, Outcome):
            _add_outcome(delivery, result, pack.device)
            if (split := result.task.split).key not in sent_splits:
                sent_splits.add(split.key)
                delivery.splits.append(_split_rows(split))
        elif isinstance(result, SkipError):
            delivery.rows.append(fit_row(fit, status="skipped", error=str(result)))
        else:
            delivery.rows.append(
                fit_row(fit, status="failed", error=f"{type(result).__name__}: {result}"[:2_000])
            )
        if time.monotonic() - sent >= _DELIVERY_SECONDS:
            yield delivery
            delivery, sent = Delivery(), time.monotonic()
    if delivery.rows:
        yield delivery


def _results(pack: Pack, dataset: Dataset) -> Iterator[tuple[Fit, Outcome | Exception]]:
    by_split: dict[str, list[Fit]] = {}
    for fit in pack.fits:
        by_split.setdefault(fit.split.key, []).append(fit)

    def train(tasks: list[Task]) -> Iterator[Outcome]:
        return pack.method.train(tasks, pack.device)

    tasks: list[Task] = []
    held_bytes = 0
    for position, fits in enumerate(by_split.values(), 1):
        try:
            split = make_split(dataset, fits[0].split)
            tasks += [Task(fit, split) for fit in fits]
            held_bytes += split.train.features.nbytes + sum(
                rows.features.nbytes for rows in split.scored.values()
            )
            del split
        except Exception as error:
            yield from ((fit, error) for fit in fits)
        if position == len(by_split) or held_bytes > _MOST_SPLIT_BYTES or not pack.method.packs:
            for together in [tasks] if pack.method.packs else ([task] for task in tasks):
                yield from isolating_faults(train, together)
            tasks, held_bytes = [], 0


def isolating_faults(
    train: Callable[[list[Task]], Iterator[Outcome]], tasks: list[Task]
) -> Iterator[tuple[Fit, Outcome | Exception]]:
    """After an error, retry the unfinished tasks in halves: that saves memory and isolates a bad fit."""
    unfinished = dict.fromkeys(tasks)
    try:
        for outcome in train(tasks):
            del unfinished[outcome.task]
            yield outcome.task.fit, outcome
        return
    except Exception as error:
        fault = error.with_traceback(None)  # Its frames hold the tensors that must be freed.
    gc.collect()
    torch.cuda.empty_cache()
    left = list(unfinished)
    if len(tasks) == 1:
        yield tasks[0].fit, fault
    else:
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            yield from isolating_faults(train, half)


def fit_row(fit: Fit, **outcome: Any) -> dict[str, Any]:
    split = fit.split
    return {
        "key": fit.key,
        "dataset": split.dataset,
        "method": fit.setting.method,
        "method_version": fit.setting.version,
        "protocol": split.protocol,
        "seed": split.seed,
        "train_contamination": split.train_contamination,
        "contamination_reserve": split.contamination_reserve,
        "anomaly_type": split.anomaly_type,
        "measure": fit.measure,
        "params": canonical_json(fit.params),
        "scaling": fit.params["scaling"],
        **({name: fit.params[name] for name in MCM_COLUMNS} if fit.setting.method == "mcm" else {}),
        "dataset_hash": split.dataset_hash,
        "split_key": split.key,
        "versions": canonical_json(versions()),
        "finished_at": datetime.now(UTC),
        **outcome,
    }


def _add_outcome(delivery: Delivery, outcome: Outcome, device: str) -> None:
    fit, split = outcome.task.fit, outcome.task.split
    cap = fit.params["max_train_rows"]
    notes = [
        f"trained on at most {cap:,} rows (max_train_rows)" if 0 < cap < len(split.train.ids) else None,
        outcome.note,
    ]
    row = fit_row(
        fit,
        status="ok",
        note="; ".join(filter(None, notes)) or None,
        fit_seconds=outcome.seconds,
        score_seconds=outcome.score_seconds,
        pack_size=outcome.pack_size,
        device=device,
        device_name=device_name(device),
    )
    scores = outcome.scores
    if outcome.losses is not None:
        row |= loss_curve(outcome.losses)
    if not all(np.isfinite(values).all() for values in scores.values()):
        row |= {"status": "diverged", "error": "some scores are not finite"}
    elif scores:
        row |= metrics(split.scored["test"].labels, scores)
        delivery.scores[fit.key] = np.concatenate([scores[role] for role in split.scored])
    if outcome.artifact:
        delivery.artifacts[fit.key] = outcome.artifact
    delivery.rows.append(row)


def _split_rows(split: Split) -> SplitRows:
    parts = {**split.scored, "train": split.train}
    return SplitRows(split.key, {role: (rows.ids, rows.labels) for role, rows in parts.items()})
