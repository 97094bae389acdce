"""Cells that average the scores of other entries' chosen fits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sweeps.fits import Fit, Setting
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import Results, Selection
from sweeps.values import untyped_json

METHOD, VERSION = "ensemble", "1"
DESCRIPTION = "The mean of other entries' scores, each standardised over the test rows"


def ensemble_cells(
    label: str, members: list[str], record: StudyRecord, fits: Mapping[str, Fit], results: Results
) -> tuple[list[Cell], list[Fit]]:
    """A cell wherever every member has one. Its fits are named once the members' searches are over."""
    by_place: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in record.cells:
        if cell.entry in members:
            by_place.setdefault((cell.dataset, cell.train_contamination, cell.anomaly_type), []).append(cell)

    selection = Selection(record, results)
    cells, planned = [], []
    for (dataset, share, anomaly_type), own in by_place.items():
        if len(own) < len(members):
            continue
        cell = Cell(dataset, label, label, METHOD, [], {}, share, anomaly_type, protocol=own[0].protocol)
        cell.members = members
        cell.start_tried = max(max(member.tried, member.start_tried) for member in own)
        if any(member.tuned_by == "published" for member in own):
            cell.tuned_by = "published"
        elif cell.start_tried > 1:
            cell.tuned_by = "tuning"

        if all(selection.is_decided(member) for member in own):
            by_seed = zip(*map(selection.keys, own), strict=True)
            chosen = [_ensemble_fit([fits[key] for key in keys]) for keys in by_seed]
            keys = [fit.key for fit in chosen]
            cell = replace(cell, keys=[[key] for key in keys], untuned_keys=[] if cell.tuned_by else keys)
            planned += chosen
        else:
            cell.waiting = len(record.seeds)
        cells.append(cell)
    return cells, planned


def _ensemble_fit(members: list[Fit]) -> Fit:
    params = {"members": sorted(member.key for member in members)}
    return Fit(members[0].split, Setting(METHOD, params, untyped_json([METHOD, VERSION, params]), VERSION))
