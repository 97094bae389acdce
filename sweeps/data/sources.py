"""Resolves dataset names to descriptions. Planning needs no more, so it reads no catalogue file."""

import csv
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TABLE_SUFFIXES, TableOptions

SUITES = ("paper", "adbench")
ARRAY_SUFFIXES = (".npz", ".mat")
GAUSSIAN_CASE = "gaussian-4d"
GAUSSIAN_NORMALS, GAUSSIAN_ANOMALIES = 2_000, 100
RANDOM_NORMALS, RANDOM_ANOMALIES = 128, 8


@dataclass(frozen=True)
class Dataset:
    features: np.ndarray | pd.DataFrame  # A DataFrame is encoded per split, from its training rows.
    labels: np.ndarray  # 1 marks an anomaly.


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    sha256: str
    git_blob_sha1: str


@dataclass(frozen=True)
class Source:
    name: str
    origin: Literal["catalogue", "generated", "file"]
    content_hash: str
    rows: int
    features: int
    anomalies: int
    suites: tuple[str, ...] = ()
    files: tuple[RemoteFile, ...] = ()
    loaded: Dataset | None = field(default=None, compare=False, repr=False)

    def facts(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("origin", "content_hash", "rows", "features", "anomalies")
        }


@cache
def catalogue() -> dict[str, Source]:
    by_name: dict[str, list[dict[str, str]]] = {}
    for row in csv.DictReader(files("sweeps.data").joinpath("catalog.csv").read_text("utf-8").splitlines()):
        by_name.setdefault(row["dataset"], []).append(row)
    return {
        name: Source(
            name,
            "catalogue",
            "+".join(row["git_blob_sha1"] for row in rows),
            int(rows[0]["rows"]),
            int(rows[0]["features"]),
            int(rows[0]["anomalies"]),
            tuple(rows[0]["suites"].split()),
            tuple(RemoteFile(r["file"], r["url"], r["sha256"], r["git_blob_sha1"]) for r in rows),
        )
        for name, rows in by_name.items()
    }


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

    from sweeps.data.files import read_user_file  # Slow to import, and rarely needed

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
