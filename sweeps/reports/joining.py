"""Joins a store's runs into one record per study, and names what cannot be joined.

The latest run of a study leads. Earlier runs add the cells that it lacks, as long as they are comparable.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mcm.errors import InputError, unknown_name
from sweeps.reports.joined_study import EDITIONS, JoinedStudy, keys_of, place
from sweeps.reports.matrix import positions_of
from sweeps.reports.redaction import without_paths
from sweeps.reports.stored import StoredFits
from sweeps.reports.table import some
from sweeps.reports.versions import told_apart
from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.store.schema import is_own_measure
from sweeps.studies.report_block import Report
from sweeps.studies.schema import SELECTION_RULES

_History = list[tuple[RunRecord, StudyRecord]]  # Of one study, the latest first


@dataclass
class JoinedRuns:
    studies: dict[str, JoinedStudy] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # Sentences that say what, and how to get it
    faults: list[str] = field(default_factory=list)


def describe_fault(study: str, error: Exception) -> str:
    cause = " ".join(without_paths(f"{type(error).__name__}: {error}").split())[:200]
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
    histories: dict[str, _History] = {}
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
    for history in histories.values():
        studies = _editions(history, stored, taken=histories)
        joined.left_out += _left_out([study.whole for study in studies], history[1:], stored)
        joined.studies |= {study.record.name: _arranged(study) for study in studies}
    return joined


def _check(record: StudyRecord) -> None:
    Report.model_validate(record.report)
    record.keys()
    record.conditions()
    if record.select not in SELECTION_RULES and not is_own_measure(record.select):
        raise unknown_name("selection rule", record.select, SELECTION_RULES)
    for cell in record.cells:
        if cell.dataset not in record.datasets or len(cell.keys) not in (0, len(record.seeds)):
            raise InputError(f"{cell.column} on {cell.dataset} does not fit the study's datasets and seeds")


def _edition_of(record: StudyRecord) -> str | None:
    starts = {cell.tuned_by for cell in record.cells}
    if "published" in starts:
        return "published settings"
    return "tuned" if "tuning" in starts else None


def _editions(history: _History, stored: StoredFits, taken: Collection[str]) -> list[JoinedStudy]:
    """The study as it last ran. If it also ran with the other kind of start, that follows, renamed.

    Tuning is costly and the published settings are cheap, so the two often cover different datasets.
    """
    leading = _join(history, stored)
    edition = _edition_of(leading.record)
    for at, (_, record) in enumerate(history):
        other_edition = _edition_of(record)
        if edition is None or other_edition is None or other_edition == edition:
            continue
        name = f"{record.name}-{EDITIONS[other_edition]}"
        if name not in taken and any(key in stored.results for key in record.keys()):  # noqa: SIM118 (not a dict)
            other = _join(history[at:], stored)
            renamed = replace(other.record, name=name)
            return [
                replace(leading, edition=edition),
                replace(other, record=renamed, whole=renamed, edition=other_edition),
            ]
    return [leading]


def _join(history: _History, stored: StoredFits) -> JoinedStudy:
    conditions = history[0][1].conditions()
    comparable = [(run, record) for run, record in history if record.conditions() == conditions]
    ((latest_run, joined), *others), notes = told_apart(comparable, stored)
    runs = [latest_run]
    for run, earlier in others:
        held = set(map(place, joined.cells))
        if cells := [cell for cell in earlier.cells if place(cell) not in held]:
            joined = _with_cells(joined, earlier, cells, stored)
            runs.append(run)
    if len(runs) > 1:  # The fullest run gives the order, and the others follow as they came.
        records = [record for run, record in reversed(comparable) if run.id in {own.id for own in runs}]
        entries = [cell.entry for record in _fullest_first(records, "entry") for cell in record.cells]
        datasets = [name for record in _fullest_first(records, "dataset") for name in record.datasets]
        joined = _in_order(joined, "entry", entries, datasets)
    return JoinedStudy(joined, joined, Report.model_validate(joined.report), runs, versions=notes)


def _fullest_first(records: list[StudyRecord], side: str) -> list[StudyRecord]:
    return sorted(records, key=lambda record: -len({getattr(cell, side) for cell in record.cells}))


def _with_cells(
    joined: StudyRecord, earlier: StudyRecord, cells: list[Cell], stored: StoredFits
) -> StudyRecord:
    columns = {place(cell)[:2]: cell.column for cell in joined.cells}
    for cell in cells:
        column = place(cell)[:2]
        if column not in columns:
            name_is_taken = cell.column in columns.values()
            columns[column] = f"{cell.entry} {cell.column}" if name_is_taken else cell.column
    added = {(cell.method, cell.dataset) for cell in cells}
    tuning = [
        key for key in earlier.tuning_keys if (stored.get(key, "method"), stored.get(key, "dataset")) in added
    ]
    datasets = {cell.dataset: earlier.datasets[cell.dataset] for cell in cells} | joined.datasets
    overrides = {key: earlier.overrides[key] for cell in cells for key in cell.overrides}
    missing = dict.fromkeys(joined.missing_datasets + earlier.missing_datasets)
    origins = {kind: earlier.origins.get(kind, {}) | found for kind, found in joined.origins.items()}
    return replace(
        joined,
        cells=joined.cells + [replace(cell, column=columns[place(cell)[:2]]) for cell in cells],
        datasets=datasets,
        overrides=overrides | joined.overrides,
        missing_datasets=[name for name in missing if name not in datasets],
        tuning_keys=list(dict.fromkeys(joined.tuning_keys + tuning)),
        descriptions=earlier.descriptions | joined.descriptions,
        origins=origins,
    )


def _in_order(record: StudyRecord, side: str, names: list[str], datasets: list[str]) -> StudyRecord:
    """With those entries or columns first, and those datasets."""
    side_order = positions_of([*names, *(getattr(cell, side) for cell in record.cells)])
    row_order = positions_of(name for name in [*datasets, *record.datasets] if name in record.datasets)
    cells = sorted(record.cells, key=lambda cell: (side_order[getattr(cell, side)], row_order[cell.dataset]))
    return replace(record, cells=cells, datasets={name: record.datasets[name] for name in row_order})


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
    if block.columns or block.rows:
        record = _in_order(record, "column", block.columns, block.rows)
    study.record = record
    return study


def _left_out(shown: list[StudyRecord], others: _History, stored: StoredFits) -> Iterator[str]:
    joined = shown[0]
    named: dict[str, set[str]] = {}  # By rule, since the same fits give other results under another
    for record in shown:
        named.setdefault(record.select, set()).update(record.keys())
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
        theirs, ours = earlier.conditions(), joined.conditions()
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
    if isinstance(value, list):
        return some(map(str, value), separator=",")
    return str(value)
