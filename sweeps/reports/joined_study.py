"""A study as the report sees it: the cells of its comparable runs, and what its record says of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sweeps.store.records import Cell, RunRecord, StudyRecord
from sweeps.studies.report_block import Report
from sweeps.values import to_json

# The two ways in which a study's columns may have got their start, with the suffix for a study's name
EDITIONS = {"published settings": "published-settings", "tuned": "tuned"}


def keys_of(cell: Cell) -> Iterator[str]:
    return (key for by_seed in cell.keys for key in by_seed)


def is_a_users_method(cell: Cell) -> bool:
    return "." in cell.method  # It is named by its file or its import path.


def scenario_of(cell: Cell) -> tuple[Any, ...]:
    return cell.dataset, cell.train_contamination, cell.anomaly_type


def place(cell: Cell) -> tuple[Any, ...]:
    """What a cell stands for. Its column's name would not do: that depends on the other entries."""
    return cell.entry, to_json(cell.axes), *scenario_of(cell)


def scene_of(cell: Cell) -> str:
    """The dataset, with the type of its anomalies if they are made up."""
    if cell.anomaly_type:
        return f"{cell.dataset}, {cell.anomaly_type}"
    return cell.dataset


@dataclass
class JoinedStudy:
    record: StudyRecord  # With the cells to show
    whole: StudyRecord  # With the hidden ones too, which `transfer` and ensembles draw on
    block: Report
    runs: list[RunRecord]  # Those that gave it cells, the latest first
    hidden: list[str] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)  # Methods and datasets that stand in it more than once
    edition: str = ""  # Set where the store holds the study in both editions
    _by_entry: dict[tuple[Any, ...], Cell] = field(default_factory=dict, repr=False)

    def rule_of(self, cell: Cell) -> str:
        return cell.rule or self.record.select

    def protocol_of(self, cell: Cell) -> str:
        return cell.protocol or self.record.protocol

    def settings_tried(self, cell: Cell) -> int:
        """A timing has no score to choose by, so it shows the default alone."""
        return 1 if self.record.measure == "latency" else cell.tried

    def was_chosen(self, cell: Cell) -> bool:
        """Whether a rule picked its setting, or its start, among several."""
        return self.settings_tried(cell) > 1 or cell.start_tried > 1

    def trained_cells(self, cell: Cell) -> list[Cell]:
        """The cell itself, or the members of an ensemble."""
        if not cell.members:
            return [cell]
        if not self._by_entry:
            self._by_entry.update({(own.entry, *scenario_of(own)): own for own in self.whole.cells})
        places = [(member, *scenario_of(cell)) for member in cell.members]
        return [self._by_entry[place] for place in places if place in self._by_entry] or [cell]

    def saw_labels(self, cell: Cell) -> bool:
        """Whether any label of the cell's own dataset had a part in its setting."""
        return any(
            own.tuned_by == "published"
            or (self.was_chosen(own) and self.rule_of(own) in ("test", "validation"))
            for own in self.trained_cells(cell)
        )
