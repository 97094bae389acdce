"""Joins a store's runs into one record per study, and names what cannot be joined.

The latest run of a study leads. Earlier runs add the cells that it lacks, as long as they are comparable:
a column never mixes two versions or settings of a method, and a row never two versions of a dataset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mcm.errors import InputError, unknown_name
from sweeps.fits import canonical_json
from sweeps.reports.naming import block_of
from sweeps.reports.stored import StoredFits
from sweeps.reports.table import some
from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.studies.report_block import METRICS, Report

_MAY_DIFFER = ("methods", "datasets", "report", "description", "metrics")


@dataclass
class JoinedStudy:
    record: StudyRecord
    block: Report
    runs: list[RunRecord]  # Those that gave it cells, the latest first
    hidden: list[str] = field(default_factory=list)


@dataclass
class JoinedRuns:
    studies: dict[str, JoinedStudy] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # Sentences that say what, and how to get it
    faults: list[str] = field(default_factory=list)


def owns(override: str, cell: Cell) -> bool:
    """Whether `--set OWNER.KEY` names this cell's entry, its method or its method's class."""
    names = (cell.entry, cell.method, cell.method.replace(":", ".").rpartition(".")[2])
    return override.rpartition(".")[0].lower() in (name.lower() for name in names)


def place(cell: Cell) -> tuple[Any, ...]:
    """What a cell stands for. Its column's name would not do: that depends on the other entries."""
    return cell.entry, canonical_json(cell.axes), cell.dataset, cell.train_contamination, cell.anomaly_type


def keys_of(cell: Cell) -> Iterator[str]:
    return (key for by_seed in cell.keys for key in by_seed)


def describe_fault(study: str, error: Exception) -> str:
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return f"{study} is left out of the report, as its record cannot be used ({cause}). Run it again."


def join_runs(runs: Sequence[RunRecord], stored: StoredFits, run_id: str | None = None) -> JoinedRuns:
    """`runs` are in order of time. With `run_id`, that run alone."""
    joined = JoinedRuns()
    if run_id is not None:
        if run_id not in (ids := [run.id for run in runs]):
            raise unknown_name("run", run_id, ids)
        if len(runs) > 1:
            joined.left_out.append(f"Only the run {run_id} is shown. For all: mcm report OUT")
        runs = [runs[ids.index(run_id)]]
    histories: dict[str, list[tuple[RunRecord, StudyRecord]]] = {}
    faults = {}
    for run in runs:
        for record in run.studies:
            try:
                _check(record)
            except Exception as error:  # Whatever is wrong with one study, the others are still wanted.
                faults[record.name] = describe_fault(f"{record.name} (run {run.id})", error)
                continue
            faults.pop(record.name, None)
            histories.setdefault(record.name, []).insert(0, (run, record))
    joined.faults = list(faults.values())
    for name, history in histories.items():
        study = _join(history, stored)
        joined.left_out += _left_out(study.record, history[1:], stored)
        joined.studies[name] = _arranged(study)
    return joined


def _check(record: StudyRecord) -> None:
    block_of(record)
    record.keys()
    _conditions(record)
    for metric in set(record.definition.get("metrics", ())) - set(METRICS):
        raise unknown_name("metric", metric, METRICS)
    for cell in record.cells:
        _setup(record, cell)
        if cell.dataset not in record.datasets or len(cell.keys) not in (0, len(record.seeds)):
            raise InputError(f"{cell.column} on {cell.dataset} does not fit the study's datasets and seeds")


def _conditions(record: StudyRecord) -> dict[str, Any]:
    """What runs must share to be comparable. An override for one method belongs to that method's setup."""
    return {name: value for name, value in record.definition.items() if name not in _MAY_DIFFER} | {
        "protocol": record.protocol,
        "select": record.select,
        "seeds": record.seeds,
        "measure": record.measure,
        "overrides": {key: values for key, values in record.overrides.items() if "." not in key},
    }


def _setup(record: StudyRecord, cell: Cell) -> tuple[Any, ...]:
    entry = record.definition.get("methods", {}).get(cell.entry, {})
    settings = {name: value for name, value in entry.items() if name not in ("method", "datasets")}
    overrides = {key: values for key, values in record.overrides.items() if owns(key, cell)}
    return cell.method, cell.tuned_by, settings, overrides


def _versions(record: StudyRecord, stored: StoredFits) -> dict[str, Any]:
    found = (
        (cell.entry, stored.get(key, "method_version")) for cell in record.cells for key in keys_of(cell)
    )
    return {entry: version for entry, version in found if version is not None}


def _joinable(joined: StudyRecord, earlier: StudyRecord, stored: StoredFits) -> list[Cell]:
    if _conditions(earlier) != _conditions(joined):
        return []
    held = {place(cell): cell for cell in joined.cells}
    datasets = {name for name, facts in earlier.datasets.items() if joined.datasets.get(name, facts) == facts}
    cells = [cell for cell in earlier.cells if cell.dataset in datasets]
    if all(place(cell) in held for cell in cells):
        return []
    setups = {cell.entry: _setup(joined, cell) for cell in joined.cells}
    versions = _versions(joined, stored)
    changed = {
        entry
        for entry, version in _versions(earlier, stored).items()
        if versions.get(entry, version) != version
    }
    for cell in cells:
        setup = _setup(earlier, cell)
        # Where both runs have the cell, other keys show a change that no record names.
        other_keys = held.get(place(cell), cell).untuned_keys != cell.untuned_keys
        if other_keys or setups.get(cell.entry, setup) != setup:
            changed.add(cell.entry)
    return [
        cell
        for cell in cells
        if cell.entry not in changed
        and place(cell) not in held
        and any(key in stored.results for key in keys_of(cell))  # An abandoned plan has nothing to show.
    ]


def _join(history: list[tuple[RunRecord, StudyRecord]], stored: StoredFits) -> JoinedStudy:
    (latest_run, joined), *others = history
    runs, records = [latest_run], [joined]
    for run, earlier in others:
        if cells := _joinable(joined, earlier, stored):
            joined = _with_cells(joined, earlier, cells, stored)
            runs.append(run)
            records.insert(0, earlier)
    if len(runs) > 1:  # The fullest run gives the order, and the others follow as they came.
        entries = [cell.entry for record in _fullest_first(records, "entry") for cell in record.cells]
        datasets = [name for record in _fullest_first(records, "dataset") for name in record.datasets]
        joined = _in_order(joined, "entry", entries, datasets)
    return JoinedStudy(joined, block_of(records[-1]), runs)


def _fullest_first(records: list[StudyRecord], side: str) -> list[StudyRecord]:
    return sorted(records, key=lambda record: -len({getattr(cell, side) for cell in record.cells}))


def _with_cells(
    joined: StudyRecord, earlier: StudyRecord, cells: list[Cell], stored: StoredFits
) -> StudyRecord:
    columns = {place(cell)[:2]: cell.column for cell in joined.cells}
    for cell in cells:
        taken = cell.column in columns.values()
        columns.setdefault(place(cell)[:2], f"{cell.entry} {cell.column}" if taken else cell.column)
    added = {(cell.method, cell.dataset) for cell in cells}
    tuning = [
        key for key in earlier.tuning_keys if (stored.get(key, "method"), stored.get(key, "dataset")) in added
    ]
    datasets = {cell.dataset: earlier.datasets[cell.dataset] for cell in cells} | joined.datasets
    overrides = {key: values for key, values in earlier.overrides.items() if any(owns(key, c) for c in cells)}
    missing = dict.fromkeys(joined.missing_datasets + earlier.missing_datasets)
    entries = {cell.entry: earlier.definition.get("methods", {}).get(cell.entry, {}) for cell in cells}
    return replace(
        joined,
        cells=joined.cells + [replace(cell, column=columns[place(cell)[:2]]) for cell in cells],
        datasets=datasets,
        overrides=overrides | joined.overrides,
        missing_datasets=[name for name in missing if name not in datasets],
        tuning_keys=list(dict.fromkeys(joined.tuning_keys + tuning)),
        definition=joined.definition | {"methods": entries | joined.definition.get("methods", {})},
    )


def _in_order(record: StudyRecord, side: str, names: list[str], datasets: list[str]) -> StudyRecord:
    """With those entries or columns first, and those datasets."""
    first = list(dict.fromkeys(names + [getattr(cell, side) for cell in record.cells]))
    rows = [name for name in dict.fromkeys([*datasets, *record.datasets]) if name in record.datasets]
    cells = sorted(
        record.cells, key=lambda cell: (first.index(getattr(cell, side)), rows.index(cell.dataset))
    )
    return replace(record, cells=cells, datasets={name: record.datasets[name] for name in rows})


def _arranged(study: JoinedStudy) -> JoinedStudy:
    """As its block asks."""
    block, record = study.block, study.record
    if block.hide:
        sides = [{cell.dataset, cell.column, cell.entry} for cell in record.cells]
        study.hidden = [name for name in block.hide if any(name in names for names in sides)]
        cells = [
            cell for cell, names in zip(record.cells, sides, strict=True) if names.isdisjoint(block.hide)
        ]
        datasets = {name: facts for name, facts in record.datasets.items() if name not in block.hide}
        record = replace(record, cells=cells, datasets=datasets)
    study.record = (
        _in_order(record, "column", block.columns, block.rows) if block.columns or block.rows else record
    )
    return study


def _left_out(
    joined: StudyRecord, others: list[tuple[RunRecord, StudyRecord]], stored: StoredFits
) -> Iterator[str]:
    named = {joined.select: joined.keys()}  # The same fits give other results under another rule.
    for run, earlier in others:
        known = named.setdefault(earlier.select, set())
        lost = [
            cell
            for cell in earlier.cells
            if any(key not in known and stored.status(key) == "ok" for key in keys_of(cell))
        ]
        if not lost:
            continue
        known.update(key for cell in lost for key in keys_of(cell))
        theirs, ours = _conditions(earlier), _conditions(joined)
        differences = [
            f"{name} {_plain(theirs.get(name, 'default'))}"
            for name in ours | theirs
            if theirs.get(name) != ours.get(name)
        ]
        why = "; ".join(differences) or "other settings, code or data"
        yield (
            f"{joined.name}: {some((cell.column for cell in lost), 4)} on "
            f"{some((cell.dataset for cell in lost), 4)} "
            f"ran earlier with {why}, and that is left out. To see it: mcm report OUT --run {run.id}"
        )


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_plain(item)}" for key, item in value.items()) or "none"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
