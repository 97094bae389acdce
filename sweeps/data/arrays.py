"""Reads the arrays of a .npz or .mat file."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from mcm.errors import InputError
from sweeps.data.sources import Dataset

_UNREADABLE = (LookupError, ValueError, OSError, EOFError, BadZipFile, MatReadError, NotImplementedError)


def parse_arrays(content: bytes, path: Path) -> Dataset:
    """`path` is where `content` was read from. It gives the format, and the name for messages."""
    try:
        arrays = loadmat(BytesIO(content)) if path.suffix.lower() == ".mat" else np.load(BytesIO(content))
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
