"""Fits that are not trained, as their scores come from those of other fits: blends and plain means."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sweeps.fits import Fit, Setting
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.schema import ENSEMBLE
from sweeps.values import Params, untyped_json

VERSION = "1"
DESCRIPTION = "Combines the scores of other entries"


def blend_of(members: Sequence[Fit], rule: str, method: str) -> Fit:
    """The members' order decides ties. That of their keys would not do, as keys depend on the test rows."""
    return _combining(method, members, {"members": [member.key for member in members], "rule": rule})


def mean_of(members: Sequence[Fit]) -> Fit:
    return _combining(ENSEMBLE, members, {"members": sorted(member.key for member in members)})


def _combining(method: str, members: Sequence[Fit], params: Params) -> Fit:
    return Fit(members[0].split, Setting(method, params, untyped_json([method, VERSION, params]), VERSION))


def ensemble_cells(label: str, members: list[str], record: StudyRecord) -> Iterator[tuple[Cell, list[Cell]]]:
    """A cell without fits wherever every member has one, and the members' cells there."""
    by_place: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in record.cells:
        if cell.entry in members:
            by_place.setdefault((cell.dataset, cell.train_contamination, cell.anomaly_type), []).append(cell)

    for (dataset, share, anomaly_type), own in by_place.items():
        if len(own) < len(members):
            continue
        cell = Cell(dataset, label, label, ENSEMBLE, [], {}, share, anomaly_type, protocol=own[0].protocol)
        cell.members = members
        cell.start_tried = max(max(member.tried, member.start_tried) for member in own)
        if any(member.tuned_by == "published" for member in own):
            cell.tuned_by = "published"
        elif cell.start_tried > 1:
            cell.tuned_by = "tuning"
        yield replace(cell, setup=record.setup_of(cell)), own
