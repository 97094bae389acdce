"""Reads and writes a result store.

A delivery becomes one part name in up to three folders. The part in `fits/` is written last, so a
fit counts as stored only once its scores are. Parts never change, so any number of runs may write.
"""

import json
import os
import re
import uuid
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mcm.errors import InputError
from sweeps.store import schema
from sweeps.store.f1 import f1_at_n
from sweeps.store.location import Location
from sweeps.store.records import RunRecord
from sweeps.store.schema import FORMAT_VERSION, Delivery

_STATUS_ORDER = {"ok": 0, "diverged": 1, "skipped": 2, "failed": 3}
_OWN_NAME = re.compile(r"(part-)?\d{8}-\d{6}-\d{6}-[0-9a-f]{6}|[0-9a-f]{32}")
_COMPANIONS = ("scores", "artifacts")


def new_id() -> str:
    """Unique across machines, and sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:6]}"


@dataclass
class Contents:
    fits: pd.DataFrame  # One row per key
    parts: pd.Series  # Each key's part name
    runs: list[RunRecord]
    damaged: list[str] = field(default_factory=list)  # Paths from the root, of broken and of missing files

    @property
    def lost_splits(self) -> set[str]:
        return {_stem(name) for name in self.damaged if name.startswith("splits/")}


class Store:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.location = Location(out)
        self._splits: set[str] | None = None

    def read(self, *, must_exist: bool = True) -> Contents:
        damaged: list[str] = []
        runs = [run for name in self.location.names("runs", ".json") if (run := self._run(name, damaged))]
        names = self.location.names("fits", ".parquet")
        if must_exist and not (any(map(_is_ours, names)) or runs or damaged):
            raise InputError(
                f"{self.location.text} holds no results. Give the folder that `mcm run --out` wrote to, "
                "or make one with `mcm run quickstart`."
            )
        present = [
            name
            for folder in (*_COMPANIONS, "splits")
            for name in self.location.names(folder, ".parquet")
            if _is_ours(name)
        ]
        with ThreadPoolExecutor(4 if self.location.local else 16) as pool:
            tables = dict(zip(names, pool.map(self._table, names), strict=True))
            whole = {
                name for name, sound in zip(present, pool.map(self._is_whole, present), strict=True) if sound
            }
        damaged += [name for name in present if name not in whole]
        damaged += [name for name, table in tables.items() if table is None and _is_ours(name)]
        sound = {_stem(name): table for name, table in tables.items() if table is not None}
        # Parts of format 1 lack the later columns.
        fits = pa.concat_tables([schema.FITS.empty_table(), *sound.values()], promote_options="default")
        fits = fits.to_pandas()
        fits["shipped"] = fits["shipped"].fillna(False).astype(bool)
        fits["part"] = np.repeat(
            np.array(list(sound), dtype=object), [len(table) for table in sound.values()]
        )
        damaged += sorted(_companions(fits) - {*present})
        lost = {_stem(name) for name in damaged}
        fits = fits[~fits["part"].isin(lost)]  # Fits whose scores are lost count as lost too.
        order = np.lexsort(
            (
                fits["finished_at"].astype("int64"),
                fits["shipped"],
                fits["status"].map(_STATUS_ORDER).astype(int),
            )
        )
        fits = fits.iloc[order].drop_duplicates("key").sort_index().reset_index(drop=True)
        self._derive_missing_metrics(fits)
        return Contents(fits, fits.pop("part").set_axis(fits["key"]), runs, damaged)

    def _derive_missing_metrics(self, fits: pd.DataFrame) -> None:
        """Parts of format 1 hold neither F1 nor the anomaly rate, but their scores give both."""

        @cache
        def test_labels(split_key: str) -> np.ndarray | None:
            split = self._companion(f"splits/{split_key}.parquet")
            return None if split is None else split.filter(pc.field("role") == "test")["label"].to_numpy()

        lacking = fits[fits["auc_pr"].notna() & fits["anomaly_rate"].isna() & fits["split_key"].notna()]
        derived = {}
        for part, group in lacking.groupby("part"):
            if (table := self._companion(f"scores/{part}.parquet")) is None:
                continue
            vectors = dict(zip(table["key"].to_pylist(), table["scores"], strict=True))
            for row, key, split_key in group[["key", "split_key"]].itertuples():
                if (labels := test_labels(split_key)) is not None:
                    derived[row] = (
                        f1_at_n(labels, vectors[key].values.to_numpy()[: len(labels)]),
                        labels.mean(),
                    )
        if derived:
            fits.loc[list(derived), ["f1", "anomaly_rate"]] = list(derived.values())

    def set_aside(self, damaged: list[str]) -> None:
        """Move damaged files to `damaged/`, with the fits that depend on them. Nothing is deleted."""
        dependent = [f"fits/{_stem(name)}.parquet" for name in damaged if name.startswith(_COMPANIONS)]
        for name in dict.fromkeys(dependent + damaged):
            self.location.move(name, f"damaged/{name}")

    def refuse_obstacles(self) -> None:
        """Before training, so that no result is left without a place."""
        for folder in ("runs", "fits", *_COMPANIONS, "splits", "damaged") if self.location.local else ():
            if (path := Path(self.location.local or "", folder)).exists() and not path.is_dir():
                raise InputError(
                    f"{path} is a file, but the store needs a folder there. Move it, or choose another --out."
                )

    def write_run(self, run: RunRecord) -> None:
        content = {"format_version": FORMAT_VERSION, **run.to_json()}
        self.location.write(f"runs/{run.id}.json", json.dumps(content).encode())

    def add(self, delivery: Delivery, part: str | None = None) -> None:
        if self._splits is None:
            self._splits = {_stem(name) for name in self.location.names("splits", ".parquet")}
        for split in delivery.splits:
            if split.key not in self._splits:
                ids, labels = (np.concatenate(arrays) for arrays in zip(*split.by_role.values(), strict=True))
                roles = np.repeat(list(split.by_role), [len(ids) for ids, _ in split.by_role.values()])
                self._write(f"splits/{split.key}", pa.table([ids, labels, roles], schema=schema.SPLITS))
                self._splits.add(split.key)
        part = part or f"part-{new_id()}"
        if delivery.scores:
            self._write(
                f"scores/{part}",
                pa.table([list(delivery.scores), list(delivery.scores.values())], schema=schema.SCORES),
            )
        if delivery.artifacts:
            arrays = [
                {"key": key, "name": name, "shape": values.shape, "values": values.astype(float).ravel()}
                for key, artifact in delivery.artifacts.items()
                for name, values in artifact.items()
            ]
            self._write(f"artifacts/{part}", pa.Table.from_pylist(arrays, schema.ARTIFACTS))
        if delivery.results:
            rows = [vars(result) for result in delivery.results]
            self._write(f"fits/{part}", pa.Table.from_pylist(rows, schema.FITS))

    def artifacts(self, keys: Collection[str]) -> dict[str, dict[str, np.ndarray]]:
        found: dict[str, dict[str, np.ndarray]] = {}
        for name in self.location.names("artifacts", ".parquet") if keys else ():
            table = self._table(name)
            for row in table.to_pylist() if table is not None else ():
                if row["key"] in keys:
                    found.setdefault(row["key"], {})[row["name"]] = np.reshape(row["values"], row["shape"])
        return found

    def scores(self, key: str, part: str, split_key: str) -> pd.DataFrame:
        vectors, split = (
            self._companion(f"scores/{part}.parquet"),
            self._companion(f"splits/{split_key}.parquet"),
        )
        if vectors is None or split is None:
            raise InputError(
                f"The scores of {key} are damaged or missing. Run its study again to restore them."
            )
        scores = vectors["scores"][vectors["key"].to_pylist().index(key)].values.to_numpy()
        return split.slice(0, len(scores)).to_pandas().assign(score=scores)

    def _write(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
        self.location.write(f"{name}.parquet", sink.getvalue())

    def _companion(self, name: str) -> pa.Table | None:
        return self._table(name) if self.location.exists(name) else None

    def _table(self, name: str) -> pa.Table | None:
        content = pa.BufferReader(
            self.location.read(name)
        )  # Read apart, so a network error is never "damage".
        try:
            table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        except (pa.ArrowException, OSError):
            return None
        version = (table.schema.metadata or {}).get(schema.VERSION_KEY)
        if version is None:  # Somebody else's file
            return None
        self._require_known(int(version), name)
        return table

    def _is_whole(self, name: str) -> bool:
        """Judged by the file's last bytes, since reading all scores would take too long."""
        with self.location.open(name) as file:
            return file.size() > 8 and file.read_at(4, file.size() - 4) == b"PAR1"

    def _run(self, name: str, damaged: list[str]) -> RunRecord | None:
        text = self.location.read(name)
        try:
            content = json.loads(text)
            self._require_known(content["format_version"], name)
            return RunRecord.from_json(content)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError):
            damaged += [name] * _is_ours(name)
            return None

    def _require_known(self, version: int, name: str) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.location.describe(name)} has store format {version}, but this release reads up to "
                f"{FORMAT_VERSION}. Upgrade mcm-sweeps."
            )


def _stem(name: str) -> str:
    return name.rsplit("/", 1)[-1].rsplit(".", 1)[0]


def _is_ours(name: str) -> bool:
    """Only a file with one of the store's own names is ever called damaged, and moved."""
    return _OWN_NAME.fullmatch(_stem(name)) is not None


def _companions(fits: pd.DataFrame) -> set[str]:
    """The files that were written along with these fits. Shipped fits come without scores."""
    own = fits[~fits["shipped"] & fits["split_key"].notna() & fits["part"].map(_is_ours).astype(bool)]
    scored, measured = own[own["auc_pr"].notna()], own[own["measure"].notna() & (own["status"] == "ok")]
    stems = {"scores": scored["part"], "splits": scored["split_key"], "artifacts": measured["part"]}
    return {f"{folder}/{stem}.parquet" for folder, found in stems.items() for stem in found.unique()}
