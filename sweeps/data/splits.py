"""Divides a dataset into the rows that a fit trains on and the rows that it scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcm.detectors.probe import probe_rows
from mcm.tables.encoding import TableEncoder
from sweeps.data.contamination import anomalies_for, n_held_out, n_validation
from sweeps.data.shuffling import blind_order
from sweeps.data.sources import Dataset
from sweeps.fits import ADBENCH_ROWS, ADBENCH_TEST_SHARE, UNTESTED, SkipError, SplitSpec

PROBE_ROW_ID = -1
_MOST_HELD_OUT = 2_048  # Of the training rows. More would only lengthen every fit.


@dataclass(frozen=True)
class Rows:
    features: np.ndarray
    labels: np.ndarray
    ids: np.ndarray  # Positions in the dataset


@dataclass(frozen=True)
class Split:
    key: str
    train: Rows
    scored: dict[str, Rows]  # By role, in the order of the stored score vectors
    encoder: TableEncoder | None = None  # Of a dataset that is a table


def make_split(dataset: Dataset, spec: SplitSpec) -> Split:
    ids = divide(dataset.labels, spec, dataset.n_train)
    features, encoder = dataset.features, None
    if isinstance(features, pd.DataFrame):
        encoder = TableEncoder.fit(
            features.iloc[ids["train"]], positions=ids["train"], notation=dataset.notation
        )
        features = encoder.transform(features)
    labels = dataset.labels
    if spec.anomaly_type is not None:
        from sweeps.data.synthetic import synthesise  # Slow to import, and every worker imports this module

        synthetic = synthesise(
            features[ids["train"][labels[ids["train"]] == 0]], spec.anomaly_type, spec.seed
        )
        features, labels = np.asarray(synthetic.features), synthetic.labels
        ids = divide(labels, spec, None)

    rows = {role: Rows(features[chosen], labels[chosen], chosen) for role, chosen in ids.items()}
    if "held-out" in rows:
        generator = np.random.default_rng([spec.seed, 1])
        probes = probe_rows(rows["held-out"].features, rows["train"].features, generator)
        rows["probe"] = Rows(probes, np.ones(len(probes), dtype=np.int8), np.full(len(probes), PROBE_ROW_ID))
    return Split(spec.key, rows.pop("train"), rows, encoder)


def divide(labels: np.ndarray, spec: SplitSpec, n_train: int | None) -> dict[str, np.ndarray]:
    """The positions of each role's rows."""
    if spec.protocol == UNTESTED:
        known = {"validation": np.flatnonzero(labels == 1)} if labels.any() else {}
        return _with_held_out({"train": np.flatnonzero(labels == 0), **known}, spec.seed)
    ids = _by_protocol(labels, spec, n_train)
    return _with_held_out(ids, spec.seed) if spec.holds_out else ids


def _with_held_out(ids: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """A fifth of the training rows. Neither they nor the order of the rest depend on the test rows."""
    shuffled = np.random.default_rng([seed, 2]).permutation(np.sort(ids["train"]))
    count = np.clip(len(shuffled) // 5, 1, _MOST_HELD_OUT)
    return ids | {"train": shuffled[count:], "held-out": shuffled[:count]}


def _by_protocol(labels: np.ndarray, spec: SplitSpec, n_train: int | None) -> dict[str, np.ndarray]:
    generator = np.random.default_rng([spec.seed, 0])
    if spec.protocol == "adbench":
        return _stratified(labels, generator)
    if spec.protocol == "given" and n_train is not None:
        ids = {"train": np.arange(n_train), "test": np.arange(n_train, len(labels))}
        if labels[:n_train].any():  # A file may list them together.
            ids["train"] = blind_order(n_train, spec.dataset_hash, "train")
        anomalies = n_train + np.flatnonzero(labels[n_train:] == 1)
    else:
        ids, anomalies = _halved(labels, spec, generator)
    if not spec.contamination_reserve:
        return ids

    # The largest share's anomalies leave the test set at every share, so all have one test set.
    n_training_rows = len(ids["train"])
    n_reserved = anomalies_for(spec.contamination_reserve, n_training_rows)
    if n_reserved >= len(anomalies):
        raise SkipError(
            f"{100 * spec.contamination_reserve:g}% contamination needs {n_reserved} anomalies and one "
            f"more to test on, but there are {len(anomalies)}"
        )
    reserved = generator.permutation(anomalies)[:n_reserved]
    added = reserved[: anomalies_for(spec.train_contamination, n_training_rows)]
    # Spread through the rows, since batches are taken in order.
    ids["train"] = np.insert(ids["train"], generator.integers(n_training_rows + 1, size=len(added)), added)
    ids["test"] = ids["test"][~np.isin(ids["test"], reserved)]
    return ids


def _halved(
    labels: np.ndarray, spec: SplitSpec, generator: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Half of the normal rows are tested. Also returns the test anomalies, in the order of their draw."""
    normals, anomalies = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)
    half = len(normals) // 2
    held_out = 0
    aside = {}
    if spec.protocol in ("stated", "fair"):
        normals = generator.permutation(normals)
    if spec.protocol == "fair":
        anomalies = generator.permutation(anomalies)
        held_out, known = n_held_out(len(normals)), n_validation(len(anomalies), spec.known_anomalies)
        aside = {"held-out": normals[:held_out], "validation": anomalies[:known]}
        anomalies = anomalies[known:]
    test = np.concatenate([np.sort(normals[half:]), np.sort(anomalies)])
    return {"train": normals[held_out:half], "test": test, **aside}, anomalies


def _stratified(labels: np.ndarray, generator: np.random.Generator) -> dict[str, np.ndarray]:
    """ADBench's split. The anomalies stay among the training rows, unlabelled."""
    kept = generator.permutation(len(labels))[:ADBENCH_ROWS]
    is_test = np.zeros(len(kept), dtype=bool)
    for label in (0, 1):
        among = np.flatnonzero(labels[kept] == label)
        if not len(among):
            raise SkipError(f"a sample of {ADBENCH_ROWS:,} rows holds only one class")
        is_test[among[: max(1, round(ADBENCH_TEST_SHARE * len(among)))]] = True
    return {"train": kept[~is_test], "test": np.sort(kept[is_test])}
