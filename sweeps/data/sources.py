"""What describes a dataset, and the catalogue. Planning needs no more, so it reads no dataset's file."""

import csv
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import numpy as np
import pandas as pd

from mcm.tables.options import Notation

SUITES = ("paper", "adbench", "classic-32")
ARRAY_SUFFIXES = (".npz", ".mat")
GAUSSIAN_CASE = "gaussian-4d"
GAUSSIAN_NORMALS, GAUSSIAN_ANOMALIES = 2_000, 100
RANDOM_NORMALS, RANDOM_ANOMALIES = 128, 8


@dataclass(frozen=True)
class Dataset:
    features: np.ndarray | pd.DataFrame  # A DataFrame is encoded per split, from its training rows.
    labels: np.ndarray  # 1 marks an anomaly.
    n_train: int | None = None  # If the file holds a split: its training rows, which come first
    names: tuple[str, ...] = ()  # Of an array's columns, if the file has them
    notation: Notation | None = None  # How a DataFrame's cells were written in its file


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    sha256: str
    git_blob_sha1: str
    content_hash: str = ""  # Of its arrays, where a copy that was saved again is as good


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
    path: str | None = None  # Of a user's file
    train_rows: int | None = None  # If it comes with a split of its own
    train_anomalies: int = 0
    is_sized: bool = True  # If not, its counts are stand-ins until its file has been read.

    @property
    def is_table(self) -> bool:
        return self.loaded is not None and isinstance(self.loaded.features, pd.DataFrame)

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
