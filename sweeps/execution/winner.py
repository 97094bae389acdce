"""Finds what a study chose for one cell, as it must be trained again."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TableOptions
from mcm.user_code import UserCode
from mcm.user_code.bundle import own_part
from sweeps.data.download import data_folder, fetch, needed_files
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Dataset
from sweeps.fits import KNOWN_ANOMALIES, Setting, SplitSpec
from sweeps.methods.base import Method
from sweeps.methods.registry import find_method
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import DONE, Selection, results_by_key
from sweeps.store.store import Contents
from sweeps.store.upgrade import FormerKeys
from sweeps.values import Quoted, from_json, unquoted


@dataclass(frozen=True)
class Member:
    """A chosen setting, or one of a blend's."""

    record: StudyRecord
    row: pd.Series  # Its stored fit
    weight: float
    former_keys: FormerKeys

    @cached_property
    def method(self) -> Method:
        name = self.row["method"]
        stored_version, origins = self.row["method_version"], self.record.origins
        reference = origins.get("methods", {}).get(name, name)
        method = find_method(reference, origins.get("files", {}).get(name, ()))
        if pd.notna(stored_version) and own_part(method.version) != own_part(stored_version):
            raise InputError(
                f"{name} has changed since {self.record.name} chose its setting. Run that study again."
            )
        return method

    @cached_property
    def setting(self) -> Setting:
        """As the detector got it, with users' parts read again."""
        method, protocol = self.method, self.row["protocol"]
        defaults = method.defaults(protocol)
        stored = self.former_keys.retyped(self.row["key"], from_json(self.row["params"]), defaults)
        fixed = defaults.keys() - method.parameters.keys()  # A control sets those itself.
        params = {
            name: method.check(name, self._restored(value))
            for name, value in stored.items()
            if name not in fixed
        }
        return method.setting(unquoted(params), protocol, "fp32")

    def _restored(self, value: Any) -> Any:
        parts = self.record.origins.get("parts", {})
        if not isinstance(value, str):
            return value
        if value not in parts:
            return Quoted(value)
        code = UserCode.read(parts[value]["reference"])
        if own_part(code.version) != own_part(parts[value]["digest"]):
            raise InputError(
                f"{value} has changed since {self.record.name} ran with it. Run that study again."
            )
        return code


@dataclass(frozen=True)
class Winner:
    record: StudyRecord
    cell: Cell
    row: pd.Series  # Its stored fit or blend
    members: list[Member]  # The heaviest first

    @property
    def rule(self) -> str:
        return (self.cell.rule or self.record.select).partition("@")[0]

    @property
    def split(self) -> SplitSpec:
        return SplitSpec(
            self.row["dataset"],
            self.row["dataset_hash"],
            self.row["protocol"],
            int(self.row["seed"]),
            contamination_reserve=self.row["contamination_reserve"],
            known_anomalies=self.record.definition.get("known_anomalies", KNOWN_ANOMALIES),
            holds_out=self.cell.holds_out,
        )

    def load(self, data_dir: str | None) -> Dataset:
        name, reading = self.row["dataset"], dict(self.record.origins.get("reading", {}))
        label = reading.pop("label", None)
        path = self.record.origins.get("datasets", {}).get(name, name)
        (source,) = resolve_datasets([path], label, TableOptions(**reading))
        if source.content_hash != self.row["dataset_hash"]:
            raise InputError(f"{path} has changed since {self.record.name} ran on it. Run that study again.")
        for file in needed_files(source):
            fetch(file, data_folder(data_dir))
        return load_dataset(source, data_folder(data_dir))


def find_winner(
    contents: Contents, study: str, dataset: str | None, column: str | None, seed: int | None
) -> Winner:
    record, cell = _latest_cell(contents, study, dataset, column)
    if cell.members and cell.keys and not cell.blends:
        raise InputError(
            f"{cell.column} averages scores that are scaled on the test rows. Run {record.name} with "
            f"--select auto, or refit its members one by one: {', '.join(cell.members)}."
        )
    if seed is None:
        seed = record.seeds[0]
    if seed not in record.seeds:
        raise unknown_name("seed", seed, map(str, record.seeds))

    results = results_by_key(contents.fits[contents.fits["status"].isin(DONE)])
    selection = Selection(record, results)
    lacks_its_blend = cell.blends.get(cell.rule or record.select) == []
    if not selection.is_decided(cell) or lacks_its_blend or not results.keys() >= {*selection.keys(cell)}:
        raise InputError(
            f"The search of {cell.column} on {cell.dataset} is unfinished. Run {record.name} again."
        )
    key = selection.keys(cell)[record.seeds.index(seed)]
    if results[key].status != "ok":
        raise InputError(f"No setting of {cell.column} on {cell.dataset} gave a sound fit. Search others.")
    stored = contents.fits.set_index("key", drop=False)
    row = stored.loc[key]
    weights = json.loads(row["weights"]) if pd.notna(row["weights"]) else {key: 1.0}
    members = [
        Member(record, stored.loc[key], weight, contents.former_keys) for key, weight in weights.items()
    ]
    return Winner(record, cell, row, members)


def _latest_cell(
    contents: Contents, study: str, dataset: str | None, column: str | None
) -> tuple[StudyRecord, Cell]:
    """From the study's latest run that has such a cell."""
    records = [record for run in sorted(contents.runs, key=lambda run: run.id) for record in run.studies]
    name = _one_of("study", study, [record.name for record in records])
    cells = [
        (record, cell)
        for record in records
        if record.name == name and record.measure != "latency"
        for cell in record.cells
        if not (cell.anomaly_type or cell.train_contamination)
    ]
    if not cells:
        raise InputError(f"{name} has no fit on a dataset's own training rows. Refit from another study.")
    dataset = _one_of("dataset", dataset, [cell.dataset for _, cell in cells])
    cells = [(record, cell) for record, cell in cells if cell.dataset == dataset]
    column = _one_of("column", column, [cell.column for _, cell in cells])
    return [(record, cell) for record, cell in cells if cell.column == column][-1]


def _one_of(kind: str, wanted: str | None, known: list[str]) -> str:
    names = list(dict.fromkeys(known))
    if wanted is None:
        if len(names) > 1:
            raise InputError(f"Name the {kind} to refit, with --{kind}: {', '.join(names)}.")
        return names[0]
    # A file may be named by its path, as it was when the study ran.
    for spelling in (wanted, PurePath(wanted).name, PurePath(wanted).stem, wanted.lower()):
        if spelling in names:
            return spelling
    raise unknown_name(kind, wanted, names)
