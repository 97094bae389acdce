"""The store's format. Changing it needs a new version and a migration; new parameters go into `params`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

FORMAT_VERSION = 2
VERSION_KEY = b"mcm_store_format"
_METADATA = {VERSION_KEY: str(FORMAT_VERSION).encode()}

MCM_COLUMNS = {
    "lr": pa.float64(),
    "diversity_weight": pa.float64(),
    "n_masks": pa.int64(),
    "epochs": pa.int64(),
    "batch_size": pa.int64(),
    "masking": pa.string(),
    "diversity": pa.string(),
    "structure": pa.string(),
    "precision": pa.string(),
}

FITS = pa.schema(
    {
        "key": pa.string(),
        "dataset": pa.string(),
        "method": pa.string(),
        "protocol": pa.string(),
        "seed": pa.int64(),
        "train_contamination": pa.float64(),
        "contamination_reserve": pa.float64(),
        "anomaly_type": pa.string(),
        "measure": pa.string(),
        "params": pa.string(),
        "status": pa.string(),
        "error": pa.string(),
        "note": pa.string(),
        "auc_roc": pa.float64(),
        "auc_pr": pa.float64(),
        "validation_auc_pr": pa.float64(),
        "probe_auc": pa.float64(),
        "fit_seconds": pa.float64(),
        "pack_size": pa.int64(),
        **MCM_COLUMNS,
        "scaling": pa.string(),
        "dataset_hash": pa.string(),
        "split_key": pa.string(),
        "device": pa.string(),
        "device_name": pa.string(),
        "versions": pa.string(),
        "finished_at": pa.timestamp("us", tz="UTC"),
        # Since format 2; empty in older parts.
        "f1": pa.float64(),
        "anomaly_rate": pa.float64(),
        "score_seconds": pa.float64(),
        "method_version": pa.string(),
        "traceback": pa.string(),
        "loss_epochs": pa.list_(pa.int32()),
        "losses": pa.list_(pa.float32()),
        "shipped": pa.bool_(),
        "mask_mean": pa.float64(),
        "mask_sd": pa.float64(),
        "flat_mask_auc_pr": pa.float64(),
    },
    metadata=_METADATA,
)
SCORES = pa.schema({"key": pa.string(), "scores": pa.large_list(pa.float64())}, metadata=_METADATA)
ARTIFACTS = pa.schema(
    {
        "key": pa.string(),
        "name": pa.string(),
        "shape": pa.list_(pa.int64()),
        "values": pa.list_(pa.float64()),
    },
    metadata=_METADATA,
)
SPLITS = pa.schema({"row": pa.int64(), "label": pa.int8(), "role": pa.string()}, metadata=_METADATA)


@dataclass
class SplitRows:
    key: str
    by_role: dict[str, tuple[np.ndarray, np.ndarray]]  # Row ids and labels, in the order of the scores


@dataclass
class Delivery:
    """Finished fits, on their way from a worker to the store."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    artifacts: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    splits: list[SplitRows] = field(default_factory=list)

    def extend(self, other: "Delivery") -> None:
        self.rows += other.rows
        self.scores |= other.scores
        self.artifacts |= other.artifacts
        self.splits += other.splits
