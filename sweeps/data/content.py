"""A digest of a dataset's values, so that saving the same table another way keeps its stored fits."""

import hashlib

import numpy as np
import pandas as pd

from sweeps.data.sources import Dataset


def content_hash(dataset: Dataset) -> str:
    digest = hashlib.sha256(dataset.labels.astype(np.int8).tobytes())
    if isinstance(dataset.features, pd.DataFrame):
        from mcm.tables.fingerprint import fingerprint  # Slow to import

        for piece in fingerprint(dataset.features, is_normal=dataset.labels == 0):
            digest.update(piece)
    else:
        for column in dataset.features.T:
            digest.update(column.astype(float).tobytes())
    if dataset.n_train is not None:
        digest.update(f"train {dataset.n_train}".encode())
    return digest.hexdigest()[:40]
