"""Turns what became of a fit into what the store holds."""

import traceback
from datetime import UTC, datetime
from typing import Any

import numpy as np

from mcm.hardware import device_name
from sweeps.data.splits import Split
from sweeps.execution.metrics import loss_curve, mask_metrics, metrics
from sweeps.execution.versions import versions
from sweeps.fits import Fit, SkipError, canonical_json
from sweeps.methods.base import Method, Outcome
from sweeps.store.schema import Delivery, SplitRows

_MOST_ERROR_CHARACTERS, _MOST_TRACEBACK_CHARACTERS = 2_000, 20_000


def fit_row(method: Method, fit: Fit, **outcome: Any) -> dict[str, Any]:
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
        **{name: fit.params[name] for name in ("scaling", *method.columns)},
        "dataset_hash": split.dataset_hash,
        "split_key": split.key,
        "versions": canonical_json(versions()),
        "finished_at": datetime.now(UTC),
        **outcome,
    }


def failed_row(method: Method, fit: Fit, error: str, trace: str | None = None) -> dict[str, Any]:
    def storable(text: str) -> str:
        return text.encode(errors="replace").decode()

    trace = trace and storable(trace[-_MOST_TRACEBACK_CHARACTERS:])
    return fit_row(
        method, fit, status="failed", error=storable(error[:_MOST_ERROR_CHARACTERS]), traceback=trace
    )


def error_row(method: Method, fit: Fit, error: BaseException) -> dict[str, Any]:
    if isinstance(error, SkipError):
        return fit_row(method, fit, status="skipped", error=str(error))
    return failed_row(
        method, fit, f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
    )


def outcome_delivery(method: Method, outcome: Outcome, device: str) -> Delivery:
    fit, split, scores = outcome.task.fit, outcome.task.split, outcome.scores
    cap = fit.params["max_train_rows"]
    capped = f"trained on at most {cap:,} rows (max_train_rows)" if 0 < cap < len(split.train.ids) else None
    row = fit_row(
        method,
        fit,
        status="ok",
        note="; ".join(filter(None, [capped, outcome.note])) or None,
        fit_seconds=outcome.seconds,
        score_seconds=outcome.score_seconds,
        pack_size=outcome.pack_size,
        device=device,
        device_name=device_name(device),
        **({} if outcome.losses is None else loss_curve(outcome.losses)),
    )
    delivery = Delivery([row], artifacts={fit.key: outcome.artifact} if outcome.artifact else {})
    if not all(np.isfinite(values).all() for values in scores.values()):
        row |= {"status": "diverged", "error": "some scores are not finite"}
    elif scores:
        row |= metrics(split.scored["test"].labels, scores)
        if outcome.mask_check is not None:
            row |= mask_metrics(split.scored["test"].labels, outcome.mask_check)
        delivery.scores[fit.key] = np.concatenate([scores[role] for role in split.scored])
    return delivery


def split_rows(split: Split) -> SplitRows:
    parts = {**split.scored, "train": split.train}
    return SplitRows(split.key, {role: (rows.ids, rows.labels) for role, rows in parts.items()})
