"""Loads datasets: catalogue files, users' files, and those that are built here."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import minmax_scale

from mcm.errors import InputError
from mcm.tables.names import find_column
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_labels, parse_new_table
from mcm.tables.reading import read_table
from sweeps.data import sources
from sweeps.data.sources import Dataset, Source

# The rows of scikit-learn's tables that ODDS sampled as anomalies, in its order.
_WINE_ANOMALIES = [57, 16, 32, 7, 56, 48, 9, 37, 5, 53]
_WBC_ANOMALIES = [
    41, 369, 414, 22, 239, 162, 214, 236, 91, 468, 105, 9, 536, 28, 182, 30, 26, 41, 108, 0, 501,
]  # fmt: skip
_UNREADABLE = (LookupError, ValueError, OSError, EOFError, BadZipFile, MatReadError, NotImplementedError)


def load_dataset(source: Source, folder: Path) -> Dataset:
    """The dataset. Its files must have been fetched into `folder`."""
    if source.loaded is not None:
        return source.loaded
    if source.origin == "generated":
        return _gaussian_case() if source.name == sources.GAUSSIAN_CASE else _random(source.features)
    if source.name == "wine":
        rows = [*_WINE_ANOMALIES, *range(59, 178)]
        return Dataset(load_wine().data[rows], (np.arange(len(rows)) < len(_WINE_ANOMALIES)).astype(np.int8))
    if source.name == "wbc":
        features, benign = load_breast_cancer(return_X_y=True)
        scaled = minmax_scale(features)
        return stacked(scaled[benign == 1], scaled[_WBC_ANOMALIES])
    paths = [folder / file.name for file in source.files]
    return _nslkdd(paths) if source.name == "nslkdd" else read_arrays(paths[0])


def stacked(normals: np.ndarray, anomalies: np.ndarray) -> Dataset:
    labels = np.repeat(np.array([0, 1], dtype=np.int8), [len(normals), len(anomalies)])
    return Dataset(np.vstack([normals, anomalies]), labels)


def read_user_file(path: Path, label: str | None, options: TableOptions) -> Dataset:
    if path.suffix.lower() in sources.ARRAY_SUFFIXES:
        return read_arrays(path)
    table = read_table(path, options)
    if label is None:
        raise InputError(f"A sweep needs to know which rows of {path} are anomalies. Give --label COLUMN.")
    labels = parse_labels(table.pop(find_column(label, table)))
    parsed, _ = parse_new_table(table, options)
    return Dataset(parsed, labels)


def with_true_size(source: Source, folder: Path) -> Source:
    """For a dataset whose size the catalogue does not know. Its file must have been fetched."""
    dataset = load_dataset(source, folder)
    n_rows, n_features = dataset.features.shape
    return replace(
        source,
        rows=n_rows,
        features=n_features,
        anomalies=int(dataset.labels.sum()),
        train_rows=dataset.n_train,
        train_anomalies=int(dataset.labels[: dataset.n_train or 0].sum()),
        is_sized=True,
    )


def read_arrays(path: Path) -> Dataset:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    try:
        with path.open("rb") as file:
            arrays = loadmat(file) if path.suffix.lower() == ".mat" else np.load(file)
            parts = [("X", "y")] if "X" in arrays else [("train", "train_labels"), ("test", "test_labels")]
            tables = [arrays[name] for name, _ in parts]
            labelings = [arrays[name].ravel() for _, name in parts]
            features = np.concatenate(tables) if len(tables) > 1 else tables[0]
            if features.dtype != np.float32:
                features = features.astype(float, copy=False)
            labels = np.concatenate(labelings)
            names = _feature_names(arrays)
    except _UNREADABLE as error:
        raise InputError(
            f"{path} holds neither numeric arrays X and y, nor train, train_labels, test and test_labels. "
            "Save it again with one of these sets."
        ) from error
    sizes_agree = features.ndim == 2 and list(map(len, tables)) == list(map(len, labelings))
    if not (sizes_agree and np.isin(labels, (0, 1)).all()):
        raise InputError(f"In {path}, X must be rows × features, and y a 0 or a 1 (anomaly) for each row.")
    if not np.isfinite(features).all():
        raise InputError(f"X in {path} has missing or infinite values. Fill them, or give the table as CSV.")
    n_train = len(tables[0]) if len(tables) > 1 else None
    return Dataset(features, labels.astype(np.int8), n_train, names)


def _feature_names(arrays: Any) -> tuple[str, ...]:
    with suppress(KeyError, ValueError):  # Absent, or pickled. Only a refitted model needs them.
        return tuple(str(name) for name in np.ravel(arrays["feature_names"]))
    return ()


def _nslkdd(paths: list[Path]) -> Dataset:
    table = pd.concat([pd.read_csv(path, header=None) for path in paths]).iloc[:, :-1]
    # The paper trains on the attacks and counts the normal traffic as anomalies.
    labels = (table.pop(table.columns[-1]) == "normal").to_numpy(dtype=np.int8)
    return Dataset(pd.get_dummies(table, columns=[1, 2, 3]).to_numpy(dtype=float), labels)


def _gaussian_case() -> Dataset:
    """The paper's case study: features 1 and 4 correlate in normal rows, and not in anomalies."""
    generator = np.random.default_rng(0)
    normals = generator.normal(size=(sources.GAUSSIAN_NORMALS, 4))
    normals[:, 3] = 0.85 * normals[:, 0] + np.sqrt(1 - 0.85**2) * normals[:, 3]
    return stacked(normals, generator.normal(size=(sources.GAUSSIAN_ANOMALIES, 4)))


def _random(n_features: int) -> Dataset:
    rows = np.random.default_rng(0).normal(
        size=(sources.RANDOM_NORMALS + sources.RANDOM_ANOMALIES, n_features)
    )
    return stacked(rows[: sources.RANDOM_NORMALS], 2 * rows[sources.RANDOM_NORMALS :])
