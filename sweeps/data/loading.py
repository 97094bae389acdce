"""Loads datasets: catalogue files, users' files, and those that are built here."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import minmax_scale

from mcm.errors import InputError
from mcm.tables.names import find_column
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_labels, parse_new_table
from mcm.tables.reading import read_table
from mcm.tables.rounding import without_twins
from sweeps.data import oddbench, sources
from sweeps.data.arrays import parse_arrays
from sweeps.data.content import content_hash
from sweeps.data.download import verified_bytes
from sweeps.data.sources import Dataset, Source

# The rows of scikit-learn's tables that ODDS sampled as anomalies, in its order.
_WINE_ANOMALIES = [57, 16, 32, 7, 56, 48, 9, 37, 5, 53]
_WBC_ANOMALIES = [
    41, 369, 414, 22, 239, 162, 214, 236, 91, 468, 105, 9, 536, 28, 182, 30, 26, 41, 108, 0, 501,
]  # fmt: skip
_SKLEARN_DIGESTS = {load_wine: "b6ff7c6847be41ee", load_breast_cancer: "54cbf95e148c6eed"}


def load_dataset(source: Source, folder: Path) -> Dataset:
    """The values that the source's hash stands for. Its files must have been fetched into `folder`."""
    if source.loaded is not None:  # A user's file is read once, and its hash is of these very values.
        return source.loaded
    if source.origin == "generated":
        return _gaussian_case() if source.name == sources.GAUSSIAN_CASE else _random(source.features)
    if source.name == "wine":
        rows = [*_WINE_ANOMALIES, *range(59, 178)]
        features, _ = _from_sklearn(load_wine)
        return Dataset(features[rows], (np.arange(len(rows)) < len(_WINE_ANOMALIES)).astype(np.int8))
    if source.name == "wbc":
        features, benign = _from_sklearn(load_breast_cancer)
        scaled = minmax_scale(features)
        return stacked(scaled[benign == 1], scaled[_WBC_ANOMALIES])
    contents = [verified_bytes(file, folder) for file in source.files]
    if source.name == "nslkdd":
        return _nslkdd(contents)
    return parse_arrays(contents[0], folder / source.files[0].name)


def _from_sklearn(load: Callable[..., tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Its tables have been corrected before, and another release may do so again."""
    features, classes = load(return_X_y=True)
    digest = hashlib.sha256(np.column_stack([features, classes]).astype("<f8").tobytes()).hexdigest()
    if not digest.startswith(_SKLEARN_DIGESTS[load]):
        raise InputError(
            f"scikit-learn's {load.__name__} gives other values than those that stored fits were trained "
            "on. Install scikit-learn again, in the release that constraints.txt names."
        )
    return features, classes


def stacked(normals: np.ndarray, anomalies: np.ndarray) -> Dataset:
    labels = np.repeat(np.array([0, 1], dtype=np.int8), [len(normals), len(anomalies)])
    return Dataset(np.vstack([normals, anomalies]), labels)


def read_user_file(path: Path, label: str | None, options: TableOptions) -> Dataset:
    if path.suffix.lower() in sources.ARRAY_SUFFIXES:
        return _without_twins(read_arrays(path))
    table = read_table(path, options)
    if label is None:
        raise InputError(f"A sweep needs to know which rows of {path} are anomalies. Give --label COLUMN.")
    labels = parse_labels(table.pop(find_column(label, table)))
    parsed, notation = parse_new_table(table, options)
    return Dataset(parsed, labels, notation=notation)


def read_arrays(path: Path) -> Dataset:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and folder.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    return parse_arrays(content, path)


def _without_twins(dataset: Dataset) -> Dataset:
    """A copy of one of OddBench's sets stays as it was published, and so shares that set's stored fits."""
    features = without_twins(np.asarray(dataset.features))
    if features is dataset.features:
        return dataset
    published = {source.content_hash for source in oddbench.catalogue().values()}
    return dataset if content_hash(dataset) in published else replace(dataset, features=features)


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


def _nslkdd(contents: list[bytes]) -> Dataset:
    table = pd.concat([pd.read_csv(BytesIO(content), header=None) for content in contents]).iloc[:, :-1]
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
