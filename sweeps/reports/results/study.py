"""What a study planned, over all its comparable runs, and how it wants to be shown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sweeps.data.resolving import names_in
from sweeps.store.records import BUILT_IN_METRICS, Cell, Metric, RunRecord, StudyRecord
from sweeps.studies.report_block import Marked, Report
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
    return f"{cell.dataset}, {cell.anomaly_type}" if cell.anomaly_type else cell.dataset


def with_share(name: str, share: float | None) -> str:
    return name if share is None else f"{name}, {100 * share:g}% contaminated"


@dataclass(eq=False)
class Study:
    record: StudyRecord  # With the cells to show
    whole: StudyRecord  # With the hidden ones too, which `transfer` and ensembles draw on
    block: Report
    runs: list[RunRecord]  # Those that gave it cells, the latest first
    versions: dict[str, list[str]]  # The names of each method or dataset that stands in it more than once
    hidden: list[str] = field(default_factory=list)
    edition: str = ""  # Set where the store holds the study in both editions
    wanted_metrics: Sequence[str] = ()  # In place of its own

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def title(self) -> str:
        if not self.edition:
            return self.name
        return f"{self.name.removesuffix('-' + EDITIONS[self.edition])} ({self.edition})"

    def label(self, name: str) -> str:
        """The name to show for a column, a dataset, or a row made of several."""
        if name not in self.block.names and ", " in name:
            return ", ".join(map(self.label, name.split(", ")))
        shown = self.block.names.get(name, name)
        return shown.text if isinstance(shown, Marked) else shown

    def labels(self, names: Iterable[str]) -> list[str]:
        return [self.label(name) for name in dict.fromkeys(names)]

    @cached_property
    def known_metrics(self) -> dict[str, Metric]:
        """The built-in ones, which every fit has, and then its own."""
        return BUILT_IN_METRICS | {metric.name: metric for metric in self.record.metrics}

    def metrics_named(self, names: Iterable[str]) -> list[Metric]:
        """Those that it has. A user's metric may be named with its folder, or without its file."""
        by_function = {name.rpartition(":")[2]: metric for name, metric in self.known_metrics.items()}
        found = [self.known_metrics.get(name.rpartition("/")[2]) or by_function.get(name) for name in names]
        return [metric for metric in dict.fromkeys(found) if metric]

    @cached_property
    def asked_metrics(self) -> list[Metric]:
        return self.metrics_named(self.wanted_metrics) or self.record.metrics

    @property
    def metric(self) -> Metric:
        """The one that ranks."""
        return self.asked_metrics[0]

    @property
    def metrics(self) -> list[Metric]:
        """In the paper's order, for where several stand side by side."""
        return [metric for metric in self.known_metrics.values() if metric in self.asked_metrics]

    @cached_property
    def compares_methods(self) -> bool:
        return len({cell.method for cell in self.record.cells}) > 1

    @cached_property
    def development_sets(self) -> dict[str, list[str]]:
        """By column: the datasets that its method was developed on."""
        found, columns = {}, {cell.column for cell in self.record.cells}
        for column, names in self.block.developed_on.items():
            named = set(names).union(*map(names_in, names))
            datasets = [dataset for dataset in self.record.datasets if dataset in named]
            if datasets and column in columns:
                found[column] = datasets
        return found

    @property
    def developed_together(self) -> list[tuple[list[str], int]]:
        """Columns that were developed on the same datasets, and the number of those."""
        by_datasets: dict[tuple[str, ...], list[str]] = {}
        for column, datasets in self.development_sets.items():
            by_datasets.setdefault(tuple(datasets), []).append(column)
        return [(columns, len(datasets)) for datasets, columns in by_datasets.items()]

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

    @cached_property
    def _by_entry(self) -> dict[tuple[Any, ...], Cell]:
        return {(cell.entry, *scenario_of(cell)): cell for cell in self.whole.cells}

    def trained_cells(self, cell: Cell) -> list[Cell]:
        """The cell itself, or the members of an ensemble."""
        places = [(member, *scenario_of(cell)) for member in cell.members]
        return [self._by_entry[place] for place in places if place in self._by_entry] or [cell]

    def saw_labels(self, cell: Cell) -> bool:
        """Whether any label of the cell's own dataset had a part in its setting."""
        return (bool(cell.members) and "validation" in cell.blends) or any(
            own.tuned_by == "published"
            or (self.was_chosen(own) and self.rule_of(own) in ("test", "validation"))
            for own in self.trained_cells(cell)
        )
