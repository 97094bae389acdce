"""Trains a study's chosen setting again, this time to keep the detector."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.hardware import resolve_device
from mcm.tables.options import TableOptions
from mcm.user_code import UserCode
from mcm.user_code.bundle import own_part
from sweeps.data.download import data_folder, fetch, needed_files
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Method, Task
from sweeps.methods.registry import find_method
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import DONE, Selection, results_by_key
from sweeps.store.store import Contents
from sweeps.store.upgrade import FormerKeys
from sweeps.values import Params, Quoted, from_json, unquoted


@dataclass(frozen=True)
class Winner:
    record: StudyRecord
    row: pd.Series  # Its stored fit
    rule: str  # That chose it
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

    def params(self) -> Params:
        """As the detector got them, with users' parts read again."""
        defaults = self.method.defaults(self.row["protocol"])
        params = self.former_keys.retyped(self.row["key"], from_json(self.row["params"]), defaults)
        return {name: self._restored(value) for name, value in params.items()}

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
    if cell.members:
        members = ", ".join(cell.members)
        raise InputError(f"{cell.column} averages stored scores. Refit its members, one by one: {members}.")
    if seed is None:
        seed = record.seeds[0]
    if seed not in record.seeds:
        raise unknown_name("seed", seed, map(str, record.seeds))

    results = results_by_key(contents.fits[contents.fits["status"].isin(DONE)])
    selection = Selection(record, results)
    if not selection.is_decided(cell):
        raise InputError(
            f"The search of {cell.column} on {cell.dataset} is unfinished. Run {record.name} again."
        )
    key = selection.keys(cell)[record.seeds.index(seed)]
    if results[key].status != "ok":
        raise InputError(f"No setting of {cell.column} on {cell.dataset} gave a sound fit. Search others.")
    row = contents.fits.set_index("key", drop=False).loc[key]
    rule = (cell.rule or record.select).partition("@")[0]
    return Winner(record, row, rule, contents.former_keys)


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


def refit(winner: Winner, data_dir: str | None, device: str) -> Any:
    """On the rows that the stored fit trained on, so that its stored metrics describe the result."""
    method, row = winner.method, winner.row
    dataset = winner.load(data_dir)
    device = resolve_device(device if method.uses_gpu else "cpu")
    spec = SplitSpec(
        row["dataset"],
        row["dataset_hash"],
        row["protocol"],
        int(row["seed"]),
        0.0,
        row["contamination_reserve"],
    )
    fixed = method.defaults(spec.protocol).keys() - method.parameters.keys()  # A control sets those itself.
    params = {name: method.check(name, value) for name, value in winner.params().items() if name not in fixed}
    fit = Fit(spec, method.setting(unquoted(params), spec.protocol, "fp32"))
    return method.refit(Task(fit, make_split(dataset, spec)), dataset, device)
