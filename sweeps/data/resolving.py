"""Resolves dataset names, suites and files to their descriptions."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from sweeps.data import oddbench
from sweeps.data.content import content_hash
from sweeps.data.sources import (
    ARRAY_SUFFIXES,
    GAUSSIAN_ANOMALIES,
    GAUSSIAN_CASE,
    GAUSSIAN_NORMALS,
    RANDOM_ANOMALIES,
    RANDOM_NORMALS,
    SUITES,
    Source,
    catalogue,
)

_RANDOM = re.compile(r"random-([1-9]\d{0,4})")


def resolve_datasets(names: Iterable[str], label: str | None, options: TableOptions) -> list[Source]:
    """Names, suites, files and folders, in order."""
    found = []
    for name in names:
        if not is_built_in(name) and Path(name).is_dir():
            found += [_resolve(str(path), label, options) for path in _dataset_files(Path(name))]
        elif sources := _named(name):
            found += sources
        else:
            found.append(_resolve(name, label, options))
    return found


@cache
def names_in(name: str) -> frozenset[str]:
    """The known datasets that a suite or a name stands for."""
    return frozenset(source.name for source in _named(name))


def _named(name: str) -> list[Source]:
    found = [source for source in catalogue().values() if name.lower() in (source.name, *source.suites)]
    return found or oddbench.named(name)


def is_built_in(name: str) -> bool:
    """Whether the name wins over a folder of that name. OddBench's do not, as people keep copies of it."""
    return name.lower() in (*SUITES, *catalogue(), GAUSSIAN_CASE) or bool(_RANDOM.fullmatch(name))


def _dataset_files(folder: Path) -> list[Path]:
    # Beside the data there are notes (.txt), hidden files and the lock files of open workbooks.
    found = [
        path
        for path in sorted(folder.iterdir(), key=lambda path: path.name.lower())
        if is_file_name(path.name) and path.suffix.lower() != ".txt" and not path.name.startswith((".", "~$"))
    ]
    if not found:
        raise InputError(
            f"The folder {folder} holds no dataset. Put .npz, .mat, .csv or .parquet files in it."
        )
    return found


def is_file_name(name: str) -> bool:
    return Path(name).suffix.lower() in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES)


def _resolve(name: str, label: str | None, options: TableOptions) -> Source:
    if name == GAUSSIAN_CASE:
        return Source(name, "generated", name, GAUSSIAN_NORMALS + GAUSSIAN_ANOMALIES, 4, GAUSSIAN_ANOMALIES)
    if width := _RANDOM.fullmatch(name):
        return Source(
            name, "generated", name, RANDOM_NORMALS + RANDOM_ANOMALIES, int(width[1]), RANDOM_ANOMALIES
        )
    if not is_file_name(name):
        raise unknown_name("dataset", name, [*SUITES, *catalogue(), *oddbench.SUITES, *oddbench.catalogue()])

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
    return Source(
        own_name,
        "file",
        content_hash(dataset),
        n_rows,
        n_features,
        n_anomalies,
        loaded=dataset,
        path=str(path.absolute()),
        train_rows=dataset.n_train,
        train_anomalies=int(dataset.labels[: dataset.n_train or 0].sum()),
    )
