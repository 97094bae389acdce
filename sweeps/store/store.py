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

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mcm.errors import InputError
from sweeps.secrets import command_without_secrets
from sweeps.store import schema, upgrade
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
    former_keys: upgrade.FormerKeys
    damaged: list[str] = field(default_factory=list)  # Paths from the root, of broken and of missing files

    @property
    def lost_splits(self) -> set[str]:
        return {_stem(name) for name in self.damaged if name.startswith("splits/")}


class Store:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.location = Location(out)
        self._splits: set[str] | None = None

    def read(self, *, must_exist: bool = True) -> Contents:
        runs, old_runs, damaged = self._read_runs()
        names = self.location.names("fits", ".parquet")
        if must_exist and not (any(map(_is_ours, names)) or runs or damaged):
            raise InputError(
                f"{self.location.text} holds no results. Give the folder that `mcm run --out` wrote to, "
                "or make one with `mcm run quickstart`."
            )
        companions = [
            name
            for folder in (*_COMPANIONS, "splits")
            for name in self.location.names(folder, ".parquet")
            if _is_ours(name)
        ]
        with ThreadPoolExecutor(4 if self.location.local else 16) as pool:
            tables = dict(zip(names, pool.map(self._table, names), strict=True))
            are_whole = list(pool.map(self._is_whole, companions))
        damaged += [name for name, is_whole in zip(companions, are_whole, strict=True) if not is_whole]
        damaged += [name for name, table in tables.items() if table is None and _is_ours(name)]

        parts = {_stem(name): table for name, table in tables.items() if table is not None}
        fits = _all_rows(parts)
        damaged += sorted(_companions(fits).difference(companions))
        lost = {_stem(name) for name in damaged}
        fits = _one_row_per_key(fits[~fits["part"].isin(lost)])  # Fits whose scores are lost are lost too.

        old_parts = [part for part, table in parts.items() if _version(table) < upgrade.FIRST_TYPED_FORMAT]
        former_keys = upgrade.FormerKeys(fits, set(fits.loc[fits["part"].isin(old_parts), "key"]), old_runs)
        if old_runs or old_parts:
            upgrade.upgrade_contents(fits, old_runs, former_keys, self._companion)
        self._add_own_columns(fits)
        return Contents(fits, fits.pop("part").set_axis(fits["key"]), runs, former_keys, damaged)

    def _read_runs(self) -> tuple[list[RunRecord], list[RunRecord], list[str]]:
        """All runs, those of them that need converting, and the damaged files."""
        runs, old_runs, damaged = [], [], []
        for name in self.location.names("runs", ".json"):
            text = self.location.read(name)
            try:
                content = json.loads(text)
                self._require_known(content["format_version"], name)
                runs.append(RunRecord.from_json(content))
            except InputError:
                raise
            except (ValueError, TypeError, KeyError):
                if _is_ours(name):
                    damaged.append(name)
                continue
            upgrade.hide_secrets(runs[-1], content["format_version"])
            if content["format_version"] < upgrade.FIRST_TYPED_FORMAT:
                old_runs.append(runs[-1])
        return runs, old_runs, damaged

    def _add_own_columns(self, fits: pd.DataFrame) -> None:
        """A file of these that is lost costs nothing: the next run works its values out again."""
        tables = [self._table(name) for name in self.location.names("metrics", ".parquet")]
        values = pa.concat_tables([schema.OWN.empty_table(), *filter(None, tables)]).to_pandas()
        for column, group in values.drop_duplicates(["column", "key"], keep="last").groupby("column"):
            fits[column] = fits["key"].map(group.set_index("key")["value"])

    def set_aside(self, damaged: list[str]) -> None:
        """Move damaged files to `damaged/`, with the fits that depend on them. Nothing is deleted."""
        dependent = [f"fits/{_stem(name)}.parquet" for name in damaged if name.startswith(_COMPANIONS)]
        for name in dict.fromkeys(dependent + damaged):
            self.location.move(name, f"damaged/{name}")

    def refuse_obstacles(self) -> None:
        """Before training, so that no result is left without a place."""
        if self.location.local is None:
            return
        for folder in ("runs", "fits", *_COMPANIONS, "splits", "metrics", "damaged"):
            path = self.location.local / folder
            if path.exists() and not path.is_dir():
                raise InputError(
                    f"{path} is a file, but the store needs a folder there. Move it, or choose another --out."
                )

    def write_run(self, run: RunRecord) -> None:
        content = {"format_version": FORMAT_VERSION, **run.to_json()}
        for study in run.studies:
            content["command"] = command_without_secrets(content["command"], study.overrides)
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
        if delivery.own:
            values = [
                {"key": key, "column": column, "value": value}
                for key, by_column in delivery.own.items()
                for column, value in by_column.items()
            ]
            self._write(f"metrics/{part}", pa.Table.from_pylist(values, schema.OWN))
        if delivery.results:
            rows = [vars(result) for result in delivery.results]
            self._write(f"fits/{part}", pa.Table.from_pylist(rows, schema.FITS))

    def artifacts(self, keys: Collection[str]) -> dict[str, dict[str, np.ndarray]]:
        found: dict[str, dict[str, np.ndarray]] = {}
        if not keys:
            return found
        tables = [self._table(name) for name in self.location.names("artifacts", ".parquet")]
        for table in filter(None, tables):
            for row in table.to_pylist():
                if row["key"] in keys:
                    found.setdefault(row["key"], {})[row["name"]] = np.reshape(row["values"], row["shape"])
        return found

    def scores(self, key: str, part: str, split_key: str) -> pd.DataFrame:
        """One fit's scores, beside each row's position, label and role."""
        scores = self.score_vectors(part)[key]
        return (
            self._needed(f"splits/{split_key}.parquet").slice(0, len(scores)).to_pandas().assign(score=scores)
        )

    def score_vectors(self, part: str) -> dict[str, np.ndarray]:
        """By key. A vector runs through its split's rows in their order, up to the training rows."""
        table = self._needed(f"scores/{part}.parquet")
        vectors = zip(table["key"].to_pylist(), table["scores"], strict=True)
        return {key: vector.values.to_numpy() for key, vector in vectors}

    def split_rows(self, split_key: str) -> schema.SplitRows:
        rows = self._needed(f"splits/{split_key}.parquet").to_pandas()
        groups = rows.groupby("role", sort=False)
        by_role = {role: (group["row"].to_numpy(), group["label"].to_numpy()) for role, group in groups}
        return schema.SplitRows(split_key, by_role)

    def _needed(self, name: str) -> pa.Table:
        table = self._companion(name)
        if table is None:
            raise InputError(
                f"{self.location.describe(name)} is damaged or missing. Run its study again to restore it."
            )
        return table

    def _write(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
        self.location.write(f"{name}.parquet", sink.getvalue())

    def _companion(self, name: str) -> pa.Table | None:
        return self._table(name) if self.location.exists(name) else None

    def _table(self, name: str) -> pa.Table | None:
        # Read apart from parsing, so that a network error never counts as damage.
        content = pa.BufferReader(self.location.read(name))
        try:
            table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        except (pa.ArrowException, OSError):
            return None
        if schema.VERSION_KEY not in (table.schema.metadata or {}):  # Somebody else's file
            return None
        self._require_known(_version(table), name)
        return table

    def _is_whole(self, name: str) -> bool:
        """Judged by the file's last bytes, since reading all scores would take too long."""
        end = self.location.read(name, last=9)
        return len(end) == 9 and end.endswith(b"PAR1")

    def _require_known(self, version: int, name: str) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.location.describe(name)} has store format {version}, but this release reads up to "
                f"{FORMAT_VERSION}. Upgrade mcm-sweeps."
            )


def _version(table: pa.Table) -> int:
    return int(table.schema.metadata[schema.VERSION_KEY])


def _all_rows(parts: dict[str, pa.Table]) -> pd.DataFrame:
    """With every column of the current format, and the name of each row's part."""
    tables = [upgrade.upgraded_part(table, _version(table)) for table in parts.values()]
    fits = pa.concat_tables([schema.FITS.empty_table(), *tables], promote_options="default").to_pandas()
    fits["shipped"] = fits["shipped"].fillna(False).astype(bool)
    fits["part"] = np.repeat(np.array(list(parts), dtype=object), [len(table) for table in tables])
    return fits


def _one_row_per_key(fits: pd.DataFrame) -> pd.DataFrame:
    """The one with the best status, then one that was trained here, and then the earliest."""
    by_status = fits["status"].map(_STATUS_ORDER).astype(int)
    order = np.lexsort((fits["finished_at"].astype("int64"), fits["shipped"], by_status))
    return fits.iloc[order].drop_duplicates("key").sort_index().reset_index(drop=True)


def _stem(name: str) -> str:
    return name.rsplit("/", 1)[-1].rsplit(".", 1)[0]


def _is_ours(name: str) -> bool:
    """Only a file with one of the store's own names is ever called damaged, and moved."""
    return _OWN_NAME.fullmatch(_stem(name)) is not None


def _companions(fits: pd.DataFrame) -> set[str]:
    """The files that were written along with these fits. Shipped fits come without scores."""
    own = fits[~fits["shipped"] & fits["split_key"].notna() & fits["part"].map(_is_ours).astype(bool)]
    scored, measured = own[schema.has_scores(own)], own[own["measure"].notna() & (own["status"] == "ok")]
    stems = {"scores": scored["part"], "splits": scored["split_key"], "artifacts": measured["part"]}
    return {f"{folder}/{stem}.parquet" for folder, found in stems.items() for stem in found.unique()}
