"""The store's format. Changing it needs a new version, and a conversion in upgrade.py."""

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

FORMAT_VERSION = 4
VERSION_KEY = b"mcm_store_format"
_METADATA = {VERSION_KEY: str(FORMAT_VERSION).encode()}

# The `method` of rows that were not trained: of an `ensemble:` entry, and of a search's blend
ENSEMBLE, BLEND = "ensemble", "blend"

Status = Literal["ok", "diverged", "skipped", "failed"]
# Each field's annotation carries the type of its Parquet column.
Name = Annotated[str, pa.string()]
Text = Annotated[str | None, pa.string()]
Real = Annotated[float | None, pa.float64()]
Whole = Annotated[int | None, pa.int64()]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What became of one fit: a row of `fits/`. docs/store.md describes the columns."""

    key: Name
    dataset: Name
    method: Name
    protocol: Text = None
    seed: Whole = None
    train_contamination: Real = None
    contamination_reserve: Real = None
    anomaly_type: Text = None
    measure: Text = None
    params: Text = None

    status: Annotated[Status, pa.string()]
    error: Text = None
    note: Text = None
    auc_roc: Real = None
    auc_pr: Real = None
    validation_auc_pr: Real = None
    probe_auc: Real = None
    fit_seconds: Real = None
    pack_size: Whole = None

    # Copies of some parameters, for easy queries. New ones go into `params` alone.
    lr: Real = None
    diversity_weight: Real = None
    n_masks: Whole = None
    epochs: Whole = None
    batch_size: Whole = None
    masking: Text = None
    diversity: Text = None
    structure: Text = None
    precision: Text = None
    scaling: Text = None

    dataset_hash: Text = None
    split_key: Text = None
    device: Text = None
    device_name: Text = None
    versions: Text = None
    finished_at: Annotated[datetime, pa.timestamp("us", tz="UTC")] = field(
        default_factory=lambda: datetime.now(UTC)
    )

    f1: Real = None
    anomaly_rate: Real = None
    score_seconds: Real = None
    method_version: Text = None
    traceback: Text = None
    loss_epochs: Annotated[list[int] | None, pa.list_(pa.int32())] = None
    losses: Annotated[list[float] | None, pa.list_(pa.float32())] = None
    shipped: Annotated[bool, pa.bool_()] = False
    mask_mean: Real = None
    mask_sd: Real = None
    flat_mask_auc_pr: Real = None
    logged: Text = None  # What `sweeps.log` was given, as JSON: {name: {"steps": [...], "values": [...]}}
    printed: Text = None  # The end of what a user's detector printed
    probe_version: Whole = None  # Of the probe rows. Formats 1 to 3 have the first, and leave it empty.
    choice_seconds: Real = None  # For scoring the held-out, probe and validation rows
    weights: Text = None  # Of a blend's members, as JSON: {key: weight}, the heaviest first


FITS = pa.schema({column.name: get_args(column.type)[1] for column in fields(Result)}, metadata=_METADATA)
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
# The values of users' metrics and selection rules. They may be added long after a fit.
OWN = pa.schema({"key": pa.string(), "column": pa.string(), "value": pa.float64()}, metadata=_METADATA)
SPLITS = pa.schema({"row": pa.int64(), "label": pa.int8(), "role": pa.string()}, metadata=_METADATA)


def results_of(fits: pd.DataFrame) -> list[Result]:
    """The rows of a frame that the store has read, to be written again."""
    return [Result(**row) for row in pa.Table.from_pandas(fits, FITS, preserve_index=False).to_pylist()]


def has_scores(fits: pd.DataFrame) -> pd.Series:
    """Which of these rows have their scores in the store. Shipped fits come without."""
    was_scored = fits["auc_pr"].notna() | fits["probe_auc"].notna()
    return was_scored & (fits["status"] == "ok") & ~fits["shipped"]


def own_column(reference: str, digest: str) -> str:
    """Names a user's metric or rule. With its source's digest, so that an edit gives a new column."""
    return f"{reference}@{digest}"


def is_own_measure(column: str) -> bool:
    return "@" in column


@dataclass
class SplitRows:
    key: str
    by_role: dict[str, tuple[np.ndarray, np.ndarray]]  # Row ids and labels, in the order of the scores

    def labels(self, role: str) -> np.ndarray:
        return self.by_role[role][1]

    def scores_by_role(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """A stored score vector, cut into its roles. Training rows are not scored."""
        sizes = {role: len(ids) for role, (ids, _) in self.by_role.items() if role != "train"}
        ends = np.cumsum(list(sizes.values()))
        parts = zip(sizes, np.split(vector, ends), strict=False)
        # Under the fixed protocols, formats 1 to 3 list roles in a split that today's fits do not score.
        return {role: scores for role, scores in parts if len(scores)}


@dataclass
class Delivery:
    """Finished fits, on their way from a worker to the store."""

    results: list[Result] = field(default_factory=list)
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # By key
    artifacts: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # By key and name
    splits: list[SplitRows] = field(default_factory=list)
    own: dict[str, dict[str, float]] = field(default_factory=dict)  # By key and column

    def extend(self, other: "Delivery") -> None:
        self.results += other.results
        self.scores |= other.scores
        self.artifacts |= other.artifacts
        self.splits += other.splits
        self.own |= other.own
