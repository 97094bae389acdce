"""Resolves dataset names, suites and files to their descriptions."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from sweeps.data.sources import (
    ARRAY_SUFFIXES,
    GAUSSIAN_ANOMALIES,
    GAUSSIAN_CASE,
    GAUSSIAN_NORMALS,
    RANDOM_ANOMALIES,
    RANDOM_NORMALS,
    SUITES,
    Dataset,
    Source,
    catalogue,
)


def resolve_datasets(names: Iterable[str], label: str | None, options: TableOptions) -> list[Source]:
    """Names, suites and files, in order."""
    found = []
    for name in names:
        if name.lower() in SUITES:
            found += [source for source in catalogue().values() if name.lower() in source.suites]
        else:
            found.append(_resolve(name, label, options))
    return found


def is_file_name(name: str) -> bool:
    return Path(name).suffix.lower() in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES)


def _resolve(name: str, label: str | None, options: TableOptions) -> Source:
    if name.lower() in catalogue():
        return catalogue()[name.lower()]
    if name == GAUSSIAN_CASE:
        return Source(name, "generated", name, GAUSSIAN_NORMALS + GAUSSIAN_ANOMALIES, 4, GAUSSIAN_ANOMALIES)
    if width := re.fullmatch(r"random-([1-9]\d{0,4})", name):
        return Source(
            name, "generated", name, RANDOM_NORMALS + RANDOM_ANOMALIES, int(width[1]), RANDOM_ANOMALIES
        )
    if not is_file_name(name):
        raise unknown_name("dataset", name, [*SUITES, *catalogue()])

    from sweeps.data.loading import read_user_file  # Slow to import, and rarely needed

    path = Path(name)
    dataset = read_user_file(path, label, options)
    n_anomalies, (n_rows, n_features) = int(dataset.labels.sum()), dataset.features.shape
    if n_anomalies < 2 or n_rows - n_anomalies < 10:
        raise InputError(
            f"{path} has {n_rows - n_anomalies} normal rows and {n_anomalies} anomalies, but a sweep needs "
            "at least 10 and 2. Check the labels, or use `mcm fit`, which needs none."
        )
    # A file named after a catalogue dataset must not be set beside that dataset's published cells.
    own_name = path.name if path.stem.lower() in catalogue() else path.stem
    return Source(own_name, "file", _content_hash(dataset), n_rows, n_features, n_anomalies, loaded=dataset)


def _content_hash(dataset: Dataset) -> str:
    """Of the parsed values, so that saving the same table another way keeps its stored fits."""
    digest = hashlib.sha256(dataset.labels.astype(np.int8).tobytes())
    for _, cells in pd.DataFrame(dataset.features).items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            digest.update(json.dumps(cells.astype("str").fillna("").tolist()).encode())
        elif cells.dtype.kind == "M":
            digest.update(cells.to_numpy("datetime64[us]").tobytes())
        else:
            digest.update(cells.to_numpy(dtype=float, na_value=np.nan).tobytes())
    return digest.hexdigest()[:40]
