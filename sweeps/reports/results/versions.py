"""Keeps versions apart: no column mixes two of a method, and no row two of a dataset.

A run replaces the versions that its store held when it began, so an edit simply shows its new results.
Versions whose runs knew nothing of each other, as in a store that was copied in, stand side by side.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sweeps.reports.results.study import keys_of, place
from sweeps.store.records import RunRecord, StudyRecord

History = list[tuple[RunRecord, StudyRecord]]  # Of one study, the latest first
Stored = Mapping[str, Any]  # By key: a fit's status, method, dataset, method_version and params
_SHOWN_CHARACTERS = 8  # Of a digest


@dataclass
class _Version:
    """A method's entry or a dataset, as some runs had it."""

    digest: str  # Of the code or the data; empty until a fit is stored
    facts: dict[Any, Any]  # Two runs have the same version unless they disagree on a fact that both state.
    start: str | None = None  # Runs from a tuned and from the published start are two editions of a study.
    runs: list[RunRecord] = field(default_factory=list)

    def agrees_with(self, other: "_Version") -> bool:
        return all(self.facts.get(name, value) == value for name, value in other.facts.items())


def told_apart(history: History, stored: Stored) -> tuple[History, dict[str, list[str]]]:
    """Without the replaced versions, and with new names where several stay. Also those names."""
    if len(history) == 1:
        return history, {}
    latest, *earlier = history
    history = [latest, *((run, _without_abandoned_cells(record, stored)) for run, record in earlier)]
    several = {}
    for side, versions_in in (("dataset", _dataset_versions), ("entry", _entry_versions)):
        found = _surviving([(run, versions_in(record, stored)) for run, record in history])
        new_names: dict[str, dict[str, str]] = {run.id: {} for run, _ in history}
        for name, versions in found.items():
            labels = _labels(name, versions)
            for label, version in zip(labels, versions, strict=True):
                for run in version.runs:
                    new_names[run.id][name] = label
            if len(labels) > 1:
                several[name] = labels
        rename = _with_datasets if side == "dataset" else _with_entries
        history = [(run, rename(record, new_names[run.id])) for run, record in history]
    return history, several


def _without_abandoned_cells(record: StudyRecord, stored: Stored) -> StudyRecord:
    cells = [cell for cell in record.cells if any(key in stored for key in keys_of(cell))]
    used = {cell.dataset for cell in cells}
    datasets = {name: facts for name, facts in record.datasets.items() if name in used}
    return replace(record, cells=cells, datasets=datasets)


def _dataset_versions(record: StudyRecord, stored: Stored) -> dict[str, _Version]:
    return {
        name: _Version(facts.get("content_hash", ""), {"facts": facts})
        for name, facts in record.datasets.items()
    }


def _entry_versions(record: StudyRecord, stored: Stored) -> dict[str, _Version]:
    found: dict[str, _Version] = {}
    for cell in record.cells:
        version = found.setdefault(
            cell.entry, _Version("", {(cell.entry, "setup"): cell.setup}, cell.tuned_by)
        )
        # Other keys for the same cell show a change that no record names. Runs may differ in later seeds.
        version.facts[place(cell)] = cell.untuned_keys[:1]
        fit = next((stored[key] for key in keys_of(cell) if key in stored), None)
        if fit is None or not fit.method_version:
            continue
        version.digest = version.facts[cell.entry, "code"] = fit.method_version
        for name, part in record.origins.get("parts", {}).items():  # A user's masking or loss
            if name in fit.params:
                version.facts[cell.entry, name] = part["digest"]
    for entry, members in {cell.entry: cell.members for cell in record.cells}.items():
        for member in found.keys() & members:  # An ensemble changes with its members.
            found[entry].facts |= found[member].facts
    return found


def _surviving(by_run: list[tuple[RunRecord, dict[str, _Version]]]) -> dict[str, list[_Version]]:
    """By name: the versions that no later run has replaced, the latest first."""
    surviving: dict[str, list[_Version]] = {}
    later_runs: dict[str, list[RunRecord]] = {}
    for run, versions in by_run:
        for name, version in versions.items():
            known = surviving.setdefault(name, [])
            same = next((other for other in known if other.agrees_with(version)), None)
            is_replaced = any(later.knew(run) for later in later_runs.get(name, ()))
            is_another_edition = any(
                {other.start, version.start} == {"tuning", "published"} for other in known
            )
            if same is not None:
                same.digest = same.digest or version.digest
                same.facts |= version.facts
                same.runs.append(run)
            elif not (is_replaced or is_another_edition):
                known.append(replace(version, runs=[run]))
            later_runs.setdefault(name, []).append(run)
    return surviving


def _labels(name: str, versions: list[_Version]) -> list[str]:
    if len(versions) == 1:
        return [name]
    digests = [version.digest[:_SHOWN_CHARACTERS] for version in versions]
    if all(digests) and len(set(digests)) == len(digests):
        return [f"{name} (version {digest})" for digest in digests]
    return [f"{name} (run {version.runs[0].id.rpartition('-')[2]})" for version in versions]


def _with_datasets(record: StudyRecord, names: dict[str, str]) -> StudyRecord:
    """Only these, under their new names."""

    def renamed(by_dataset: dict[str, Any]) -> dict[str, Any]:
        return {names[name]: value for name, value in by_dataset.items() if name in names}

    cells = [replace(cell, dataset=names[cell.dataset]) for cell in record.cells if cell.dataset in names]
    origins = record.origins | {"datasets": renamed(record.origins.get("datasets", {}))}
    return replace(record, cells=cells, datasets=renamed(record.datasets), origins=origins)


def _with_entries(record: StudyRecord, names: dict[str, str]) -> StudyRecord:
    """Only these, under their new names."""
    cells = [
        replace(
            cell,
            entry=names[cell.entry],
            column=cell.column + names[cell.entry].removeprefix(cell.entry),
            members=[names.get(member, member) for member in cell.members],
        )
        for cell in record.cells
        if cell.entry in names
    ]
    return replace(record, cells=cells)
