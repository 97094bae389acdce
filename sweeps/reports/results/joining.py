"""Joins a store's runs into one record per study, and lists what cannot be joined.

The latest run of a study leads. Earlier runs add the cells that it lacks, as long as they are comparable.
A run with only its first seeds adds whole datasets, so that the cells of a row always share their seeds.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.results.study import EDITIONS, Study, keys_of, place
from sweeps.reports.results.versions import History, Stored, told_apart
from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.store.schema import is_own_measure
from sweeps.studies.loading import built_in_studies
from sweeps.studies.report_block import Report
from sweeps.studies.schema import SELECTION_RULES


class LeftOut(NamedTuple):
    """Results of an earlier run that are not comparable with those shown."""

    study: str
    run: str
    cells: list[Cell]
    conditions: dict[str, Any]  # Its own, where they differ


@dataclass
class JoinedRuns:
    studies: dict[str, Study] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    faults: dict[str, Exception] = field(default_factory=dict)  # By the study whose record cannot be used

    def named(self, study: str | None) -> Study:
        """`study` is a name or the file that was run, and may be left out where there is only one."""
        names = list(self.studies)
        if not names:
            unusable = f"The records of {', '.join(self.faults)} cannot be used. Run them again."
            raise InputError(
                unusable if self.faults else "No run is recorded there. Run a study with that --out."
            )
        if study is None and len(names) > 1:
            raise InputError(f"There are several studies, so name one: {', '.join(names)}.")
        name = study or names[0]
        if name not in names:
            name = Path(name).stem + ("-copy" if Path(name).stem in built_in_studies() else "")
        if name not in names:
            raise unknown_name("study", study, names)
        return self.studies[name]


def join_runs(runs: Sequence[RunRecord], fits: pd.DataFrame, run_id: str | None = None) -> JoinedRuns:
    """`runs` are in order of time. With `run_id`, that run alone."""
    if run_id is not None and run_id not in (ids := [run.id for run in runs]):
        raise unknown_name("run", run_id, ids)
    joined = JoinedRuns()
    histories: dict[str, History] = {}
    for run in runs:
        for record in run.studies if run_id in (None, run.id) else ():
            try:
                _check(record)
            except Exception as error:  # Whatever is wrong with one study, the others are still wanted.
                joined.faults[record.name] = error
                continue
            joined.faults.pop(record.name, None)
            histories.setdefault(record.name, []).insert(0, (run, record))
    facts = fits[["status", "method", "dataset", "method_version", "params"]].astype(object).fillna("")
    stored = dict(zip(fits["key"].tolist(), facts.itertuples(), strict=True))
    for history in histories.values():
        studies = _editions(history, stored, taken=histories)
        joined.left_out += _left_out([study.whole for study in studies], history[1:], stored)
        joined.studies |= {study.name: _arranged(study) for study in studies}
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


def _editions(history: History, stored: Stored, taken: Collection[str]) -> list[Study]:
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
        if name not in taken and not record.keys().isdisjoint(stored):
            other = _join(history[at:], stored)
            renamed = replace(other.record, name=name)
            other = replace(other, record=renamed, whole=renamed, edition=other_edition)
            return [replace(leading, edition=edition), other]
    return [leading]


def _is_comparable(earlier: StudyRecord, latest: StudyRecord) -> bool:
    return earlier.conditions() == latest.conditions() | {"seeds": latest.seeds[: len(earlier.seeds)]}


def _join(history: History, stored: Stored) -> Study:
    comparable = [(run, record) for run, record in history if _is_comparable(record, history[0][1])]
    ((latest_run, joined), *others), versions = told_apart(comparable, stored)
    runs = [latest_run]
    n_seeds = dict.fromkeys(joined.datasets, len(joined.seeds))  # By dataset
    for run, earlier in sorted(others, key=lambda other: -len(other[1].seeds)):
        n_seeds = dict.fromkeys(earlier.datasets, len(earlier.seeds)) | n_seeds
        held = set(map(place, joined.cells))
        alike = [cell for cell in earlier.cells if n_seeds[cell.dataset] == len(earlier.seeds)]
        if cells := [cell for cell in alike if place(cell) not in held]:
            joined = _with_cells(joined, earlier, cells, stored)
            runs.append(run)
    if len(runs) > 1:
        records = [record for run, record in reversed(comparable) if run.id in {own.id for own in runs}]
        joined = _in_order(joined, "entry", _names(records, "entry"), _names(records, "dataset"))
    return Study(joined, joined, Report.model_validate(joined.report), runs, versions)


def _names(records: list[StudyRecord], side: str) -> list[str]:
    """The run with the most entries or datasets gives their order, and the others follow as they came."""
    by_run = [[getattr(cell, side) for cell in record.cells] for record in records]
    return [name for names in sorted(by_run, key=lambda names: -len(set(names))) for name in names]


def _with_cells(joined: StudyRecord, earlier: StudyRecord, cells: list[Cell], stored: Stored) -> StudyRecord:
    columns = {place(cell)[:2]: cell.column for cell in joined.cells}
    for cell in cells:
        column = place(cell)[:2]
        if column not in columns:
            name_is_taken = cell.column in columns.values()
            columns[column] = f"{cell.entry} {cell.column}" if name_is_taken else cell.column
    added = {(cell.method, cell.dataset) for cell in cells}
    tuning = [
        key
        for key in earlier.tuning_keys
        if key in stored and (stored[key].method, stored[key].dataset) in added
    ]
    datasets = {cell.dataset: earlier.datasets[cell.dataset] for cell in cells} | joined.datasets
    overrides = {key: earlier.overrides[key] for cell in cells for key in cell.overrides}
    missing = dict.fromkeys(joined.missing_datasets + earlier.missing_datasets)
    return replace(
        joined,
        cells=joined.cells + [replace(cell, column=columns[place(cell)[:2]]) for cell in cells],
        datasets=datasets,
        overrides=overrides | joined.overrides,
        missing_datasets=[name for name in missing if name not in datasets],
        tuning_keys=list(dict.fromkeys(joined.tuning_keys + tuning)),
        descriptions=earlier.descriptions | joined.descriptions,
        origins={kind: earlier.origins.get(kind, {}) | found for kind, found in joined.origins.items()},
    )


def _positions(names: Iterable[str]) -> dict[str, int]:
    return {name: at for at, name in enumerate(dict.fromkeys(names))}


def _in_order(record: StudyRecord, side: str, names: list[str], datasets: list[str]) -> StudyRecord:
    """With those entries or columns first, and those datasets."""
    side_order = _positions([*names, *(getattr(cell, side) for cell in record.cells)])
    row_order = _positions(name for name in [*datasets, *record.datasets] if name in record.datasets)
    cells = sorted(record.cells, key=lambda cell: (side_order[getattr(cell, side)], row_order[cell.dataset]))
    return replace(record, cells=cells, datasets={name: record.datasets[name] for name in row_order})


def _arranged(study: Study) -> Study:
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


def _left_out(shown: list[StudyRecord], others: History, stored: Stored) -> Iterator[LeftOut]:
    named: dict[str, set[str]] = {}  # By rule, since the same fits give other results under another
    for record in shown:
        named.setdefault(record.select, set()).update(record.keys())
    for run, earlier in others:
        known = named.setdefault(earlier.select, set())
        unseen = {key for key in earlier.keys() - known if key in stored and stored[key].status == "ok"}
        if lost := [cell for cell in earlier.cells if not unseen.isdisjoint(keys_of(cell))]:
            known.update(unseen)
            theirs, ours = earlier.conditions(), shown[0].conditions()
            differing = [name for name in ours | theirs if theirs.get(name) != ours.get(name)]
            yield LeftOut(
                shown[0].name, run.id, lost, {name: theirs.get(name, "default") for name in differing}
            )
