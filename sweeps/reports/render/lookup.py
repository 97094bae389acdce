"""What the page's script shows when a cell, a dataset or a method is clicked."""

import math
from collections.abc import Sequence
from typing import Any

from sweeps.reports.captions import rule_name
from sweeps.reports.glossary import Glossary
from sweeps.reports.matrix import Measured
from sweeps.reports.rerun import rerun_command
from sweeps.reports.table import DECIMALS, CellName
from sweeps.reports.view import StudyView
from sweeps.values import value_text

_MOST_SEEDS = 20


def _rounded(number: float) -> float | None:
    return round(number, DECIMALS) if math.isfinite(number) else None


class Lookup:
    """Texts that many cells share are stored once, and a cell holds their numbers."""

    def __init__(self, views: Sequence[StudyView], glossary: Glossary) -> None:
        self.cell_numbers: dict[CellName, int] = {}
        self.dataset_by_label: dict[str, str] = {}
        self.method_by_label: dict[str, str] = {}
        self._texts: dict[str, int] = {}
        self._settings: dict[int, int] = {}  # By the identity of the parsed parameters
        cells: list[list[Any]] = []
        for at, view in enumerate(views):
            for item in view.measured():
                self.cell_numbers[item.name] = len(cells)
                cells.append(self._cell(at, view, item))
                self.dataset_by_label[view.label(item.row)] = item.cell.dataset
                if view.compares_methods:
                    self.method_by_label[view.label(item.cell.column)] = item.cell.method
        self.content = {
            "studies": [self._study(view) for view in views],
            "cells": cells,
            "texts": list(self._texts),
            "datasets": list(glossary.datasets.items()),
            "methods": list(glossary.methods.items()),
        }

    def _number_of(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _study(self, view: StudyView) -> dict[str, Any]:
        return {
            "title": view.title,
            "metrics": [metric.label for metric in view.asked_metrics],
            "seeds": view.record.seeds[:_MOST_SEEDS],
            "seedCount": len(view.record.seeds),
        }

    def _setting(self, view: StudyView, key: str) -> int:
        params = view.stored.params(key)
        if id(params) not in self._settings:
            text = ", ".join(f"{name}={value_text(value)}" for name, value in params.items())
            self._settings[id(params)] = self._number_of(text)
        return self._settings[id(params)]

    def _cell(self, study: int, view: StudyView, item: Measured) -> list[Any]:
        """page.js names the fields."""
        cell, metrics = item.cell, view.asked_metrics
        fits = [
            [
                key,
                self._number_of(view.stored.status(key)),
                self._setting(view, key),
                [_rounded(item.by_seed[metric.name][seed]) for metric in metrics],
            ]
            for seed, key in enumerate(item.keys[:_MOST_SEEDS])
        ]
        names = [view.label(item.row), view.label(cell.column), cell.dataset, cell.method]
        remarks = "; ".join(filter(None, [item.problem, item.warning]))
        return [
            study,
            *map(self._number_of, [*names, _origin(view, item), remarks]),
            [self._number_of(word) for word in rerun_command(view, cell).split(" ")],
            [_rounded(item.means[metric.name]) for metric in metrics],
            fits,
        ]


def _origin(view: StudyView, item: Measured) -> str:
    """Where the cell's setting came from."""
    cell, study = item.cell, view.study
    rule = rule_name(study.rule_of(cell))
    if cell.members:
        setting = f"It averages the scores of {', '.join(map(view.label, cell.members))}."
    elif cell.tuned_by == "published":
        setting = "It starts from the published setting for this dataset."
    elif cell.start_tried > 1:
        setting = f"It starts from the best of {cell.start_tried} settings by the rule {rule}."
    elif cell.tried > 1:
        setting = f"The best of {cell.tried} settings by the rule {rule}."
    else:
        setting = "One setting was tried."
    text = f"Protocol {study.protocol_of(cell)}. {setting}"
    if n_shipped := sum(bool(view.stored.get(key, "shipped")) for key in item.keys):
        text += f" Shipped with mcm-sweeps: {n_shipped} of {len(item.keys)} fits."
    return text
