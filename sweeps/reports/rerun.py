"""The command that trains a cell again."""

import shlex
from typing import Any

from sweeps.reports.view import StudyView
from sweeps.store.records import Cell
from sweeps.store.schema import is_own_measure
from sweeps.values import to_json

_READING_FLAGS = (
    "label",
    "sep",
    "decimal",
    "encoding",
    "skip_rows",
    "date_format",
    "categorical",
    "ignore",
    "sheet",
)


def _reading_flags(reading: dict[str, Any]) -> list[str]:
    """How a user's table was read."""
    words = []
    for name in _READING_FLAGS:
        given = reading.get(name) or []
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return words


def _overrides(view: StudyView, cell: Cell) -> list[str]:
    """A variant outranks an override, but that override still shapes the search that it starts from."""
    reached = {key for own in view.study.trained_cells(cell) for key in own.overrides}
    return [
        key
        for key in view.record.overrides
        if key in reached or (cell.tuned_by == "tuning" and "." not in key)
    ]


def _method(view: StudyView, cell: Cell) -> str:
    """One that `-m` added bears its own name, and must be added again. The study has the others' labels."""
    if cell.entry == cell.method:
        return view.record.origins.get("methods", {}).get(cell.method, cell.entry)
    return cell.entry


def rerun_command(view: StudyView, cell: Cell) -> str:
    """It writes to a folder of its own, since stored fits are never trained again."""
    record, study = view.record, view.study
    needs_all_datasets = any(study.rule_of(own) == "transfer" for own in study.trained_cells(cell))
    if needs_all_datasets or is_own_measure(record.select):
        return study.runs[0].command
    path = record.origins.get("datasets", {}).get(cell.dataset)
    words = ["mcm", "run", record.source, "-d", path or cell.dataset, "-m", _method(view, cell)]
    words += ["--seeds", ",".join(map(str, record.seeds))]
    words += ["--protocol", study.protocol_of(cell), "--select", record.select]
    if cell.tuned_by == "published":
        words.append("--published-settings")
    for key in _overrides(view, cell):
        words += ["--set", f"{key}={','.join(map(to_json, record.overrides[key]))}"]
    if path:
        words += _reading_flags(record.origins.get("reading", {}))
    return shlex.join([*words, "--out", "rerun"])
