"""Finds the controls' results that belong beside a cell."""

import math
from collections.abc import Iterable

from sweeps.reports.matrix import Measured
from sweeps.reports.table import Value
from sweeps.reports.view import StudyView
from sweeps.store.records import Metric


def _test_rows(view: StudyView, item: Measured) -> tuple[object, ...]:
    record = view.record
    split = view.stored.get(item.keys[0], "split_key") if item.keys else None
    return record.protocol, record.select, *record.seeds, item.row, split


class Controls:
    """Each study's first control, also for the studies that share its test rows but have none."""

    def __init__(self, views: Iterable[StudyView]) -> None:
        self._found: dict[tuple[object, ...], Measured] = {}
        for view in views:
            for item in view.measured():
                if item.cell.column in view.block.controls[:1] and not item.problem:
                    self._found.setdefault(_test_rows(view, item), item)
                    self._found.setdefault((view.record.name, item.row), item)

    def find(self, view: StudyView, item: Measured) -> Measured | None:
        return self._found.get((view.record.name, item.row)) or self._found.get(_test_rows(view, item))

    def beside(self, view: StudyView, item: Measured, metric: Metric) -> Value:
        control = self.find(view, item)
        if control is None or metric.name not in control.by_seed:
            return Value(math.nan)
        return control.value(metric)
