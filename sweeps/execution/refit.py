"""Trains a study's chosen setting again, this time to keep the detector."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pandas as pd

from mcm.errors import InputError, unknown_name
from mcm.hardware import resolve_device
from mcm.tables.options import TableOptions
from sweeps.data.download import data_folder, fetch, needed_files
from sweeps.data.loading import load_dataset
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Dataset
from sweeps.data.splits import make_split
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.base import Method, Task
from sweeps.methods.registry import find_method
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import DONE, chosen_keys, results_by_key
from sweeps.store.store import Contents
from sweeps.values import from_json


@dataclass(frozen=True)
class Winner:
    record: StudyRecord
    row: pd.Series  # Its stored fit

    @property
    def method(self) -> Method:
        name = self.row["method"]
        method = find_method(self.record.origins.get("methods", {}).get(name, name))
        if pd.notna(self.row["method_version"]) and method.version != self.row["method_version"]:
            raise InputError(
                f"{name} has changed since {self.record.name} chose its setting. Run that study again."
            )
        return method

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
    """From the study's latest run that has such a cell."""
    records = [record for run in sorted(contents.runs, key=lambda run: run.id) for record in run.studies]
    name = _one_of("study", study, [record.name for record in records])
    cells: list[tuple[StudyRecord, Cell]] = [
        (record, cell)
        for record in records
        for cell in record.cells
        if record.name == name
        and not (record.measure == "latency" or cell.anomaly_type or cell.train_contamination)
    ]
    if not cells:
        raise InputError(f"{name} has no fit on a dataset's own training rows. Refit from another study.")
    for kind, wanted in (("dataset", dataset), ("column", column)):
        chosen = _one_of(kind, wanted, [getattr(cell, kind) for _, cell in cells])
        cells = [(record, cell) for record, cell in cells if getattr(cell, kind) == chosen]
    record, cell = cells[-1]
    if seed is not None and seed not in record.seeds:
        raise unknown_name("seed", seed, map(str, record.seeds))
    results = results_by_key(contents.fits)
    if cell.waiting or any(
        key not in results or results[key].status not in DONE for own in cell.keys for key in own
    ):
        raise InputError(f"The search of {cell.column} on {cell.dataset} is unfinished. Run {name} again.")
    key = chosen_keys(record.select, cell, results)[record.seeds.index(seed) if seed is not None else 0]
    if results[key].status != "ok":
        raise InputError(f"No setting of {cell.column} on {cell.dataset} gave a sound fit. Search others.")
    return Winner(record, contents.fits.set_index("key").loc[key])


def _one_of(kind: str, wanted: str | None, known: list[str]) -> str:
    names = list(dict.fromkeys(known))
    if wanted is None and len(names) > 1:
        raise InputError(f"Name the {kind} to refit, with --{kind}: {', '.join(names)}.")
    # A file may be named by its path, as it was when the study ran.
    spellings = [wanted, PurePath(wanted).name, PurePath(wanted).stem, wanted.lower()] if wanted else names
    for name in filter(names.__contains__, spellings):
        return name
    raise unknown_name(kind, wanted, names)


def refit(winner: Winner, data_dir: str | None, device: str) -> Any:
    """On the rows that the stored fit trained on, so that its stored metrics describe the result."""
    method, dataset, row = winner.method, winner.load(data_dir), winner.row
    seed, device = int(row["seed"]), resolve_device(device if method.uses_gpu else "cpu")
    spec = SplitSpec(
        row["dataset"], row["dataset_hash"], row["protocol"], seed, 0.0, row["contamination_reserve"]
    )
    stored = from_json(row["params"])
    fixed = method.defaults(spec.protocol).keys() - method.parameters.keys()  # A control sets those itself.
    params = {name: method.check(name, value) for name, value in stored.items() if name not in fixed}
    fit = Fit(spec, method.setting(params, spec.protocol, "fp32"))
    return method.refit(Task(fit, make_split(dataset, spec)), dataset, device)
