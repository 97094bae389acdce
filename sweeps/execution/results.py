"""Turns what became of a fit into what the store holds."""

import json
import traceback
from dataclasses import replace

import numpy as np

from mcm.hardware import device_name
from sweeps.data.splits import Split
from sweeps.execution.metrics import with_loss_curve, with_mask_check, with_metrics
from sweeps.execution.versions import versions
from sweeps.fits import Fit, SkipError
from sweeps.methods.base import Method, Outcome
from sweeps.secrets import scrubbed
from sweeps.store.schema import Delivery, Result, SplitRows, Status
from sweeps.values import to_json

_MOST_ERROR_CHARACTERS = 2_000
_MOST_TRACEBACK_CHARACTERS = 20_000
_MOST_PRINTED_CHARACTERS = 10_000


def identified(fit: Fit, status: Status) -> Result:
    """Which fit it is, with nothing measured yet."""
    split = fit.split
    return Result(
        key=fit.key,
        dataset=split.dataset,
        method=fit.setting.method,
        method_version=fit.setting.version,
        protocol=split.protocol,
        seed=split.seed,
        train_contamination=split.train_contamination,
        contamination_reserve=split.contamination_reserve,
        anomaly_type=split.anomaly_type,
        measure=fit.stored_measure,
        params=to_json(fit.params),
        status=status,
        dataset_hash=split.dataset_hash,
        split_key=split.key,
        versions=json.dumps(versions(), sort_keys=True, separators=(",", ":")),
    )


def bare_result(method: Method, fit: Fit, status: Status) -> Result:
    own_columns = {name: fit.params[name] for name in ("scaling", *method.columns)}
    return replace(identified(fit, status), **own_columns)


def failed_result(method: Method, fit: Fit, error: str, trace: str | None = None) -> Result:
    return replace(
        bare_result(method, fit, "failed"),
        error=_storable(error, fit)[:_MOST_ERROR_CHARACTERS],
        traceback=_storable(trace, fit)[-_MOST_TRACEBACK_CHARACTERS:] if trace else None,
    )


def with_printed(result: Result, fit: Fit, printed: str) -> Result:
    return replace(result, printed=_storable(printed, fit)[-_MOST_PRINTED_CHARACTERS:] or None)


def _storable(text: str, fit: Fit) -> str:
    """Parquet takes only valid Unicode, and a message may quote any bytes."""
    return scrubbed(text, fit.params).encode(errors="replace").decode()


def error_result(method: Method, fit: Fit, error: BaseException) -> Result:
    if isinstance(error, SkipError):
        return replace(bare_result(method, fit, "skipped"), error=str(error))
    trace = "".join(traceback.format_exception(error))
    return failed_result(method, fit, f"{type(error).__name__}: {error}", trace)


def outcome_delivery(method: Method, outcome: Outcome, device: str) -> Delivery:
    fit, split, scores = outcome.task.fit, outcome.task.split, outcome.scores
    result = replace(
        bare_result(method, fit, "ok"),
        note=_note(outcome),
        fit_seconds=outcome.seconds,
        score_seconds=outcome.score_seconds,
        choice_seconds=outcome.choice_seconds,
        pack_size=outcome.pack_size,
        device=device,
        device_name=device_name(device),
    )
    if outcome.losses is not None:
        result = with_loss_curve(result, outcome.losses)

    delivery = Delivery()
    if outcome.artifact:
        delivery.artifacts[fit.key] = outcome.artifact
    if not all(np.isfinite(values).all() for values in scores.values()):
        result = replace(result, status="diverged", error="some scores are not finite")
    elif scores:  # A timing has none.
        test = split.scored.get("test")
        result = with_metrics(result, test.labels if test else None, scores)
        if test and outcome.mask_check is not None:
            result = with_mask_check(result, test.labels, outcome.mask_check)
        delivery.scores[fit.key] = np.concatenate([scores[role] for role in split.scored])
    delivery.results.append(result)
    return delivery


def _note(outcome: Outcome) -> str | None:
    notes = []
    cap = outcome.task.fit.params["max_train_rows"]
    if 0 < cap < len(outcome.task.split.train.ids):
        notes.append(f"trained on at most {cap:,} rows (max_train_rows)")
    if outcome.note:
        notes.append(outcome.note)
    return "; ".join(notes) or None


def split_rows(split: Split) -> SplitRows:
    parts = {**split.scored, "train": split.train}
    return SplitRows(split.key, {role: (rows.ids, rows.labels) for role, rows in parts.items()})
