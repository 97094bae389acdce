"""What the page shows when a cell, a dataset or a method is clicked."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from sweeps.reports.output.page import Links
from sweeps.reports.results import Results, Study
from sweeps.reports.wording import say
from sweeps.store.records import Cell
from sweeps.store.schema import is_own_measure
from sweeps.values import from_json, to_json, value_text

_MOST_SEEDS = 20
_OF_A_FIT = ("status", "params", "device_name", "versions", "shipped")
_READING_FLAGS = ["label", "sep", "decimal", "encoding", "skip_rows", "date_format"]
_READING_FLAGS += ["categorical", "ignore", "sheet"]


def _overrides(study: Study, cell: Cell, precision: str) -> Iterator[str]:
    """A variant outranks an override, but that override still shapes the search that it starts from."""
    reached = {key for own in study.trained_cells(cell) for key in own.overrides}
    for key, values in study.record.overrides.items():
        if key in reached or (cell.tuned_by == "tuning" and "." not in key):
            yield f"{key}={','.join(map(to_json, values))}"
    decided = {*cell.axes, *cell.searched, *(key.rpartition(".")[2] for key in reached)}
    # Otherwise the reader's processor would decide it.
    if precision and "precision" not in decided and not cell.members:
        yield f"{cell.method}.precision={precision}"


def rerun_command(study: Study, cell: Cell, seeds: list[int], precision: str) -> str:
    """It writes to a folder of its own, since stored fits are never trained again."""
    record, origins = study.record, study.record.origins
    if "transfer" in map(study.rule_of, study.trained_cells(cell)) or is_own_measure(record.select):
        return study.runs[0].command  # It needs the whole run.
    entry = next((name for name, labels in study.versions.items() if cell.entry in labels), cell.entry)
    # One that `-m` added bears its own name, and must be added again. The study has the others' labels.
    method = origins.get("methods", {}).get(entry, entry) if entry == cell.method else entry
    path = origins.get("datasets", {}).get(cell.dataset)
    flags = [("-d", path or cell.dataset), ("-m", method), ("--seeds", ",".join(map(str, seeds)))]
    flags += [("--protocol", study.protocol_of(cell)), ("--select", record.select)]
    flags += [("--set", text) for text in _overrides(study, cell, precision)]
    for name in _READING_FLAGS if path else ():
        given = origins.get("reading", {}).get(name) or []
        flags += [
            (f"--{name.replace('_', '-')}", str(own))
            for own in (given if isinstance(given, list) else [given])
        ]
    start = ["--published-settings"] if cell.tuned_by == "published" else []
    return shlex.join(["mcm", "run", record.source, *chain(*flags), *start, "--out", "rerun"])


def _rounded(numbers: Any) -> list[float | None]:
    return [round(number, 4) if math.isfinite(number) else None for number in numbers]


class PopUps:
    """page.js names the fields. A text that many cells share is stored once, and they hold its number."""

    def __init__(self, studies: Sequence[Results]) -> None:
        self.links = Links()
        self._texts: dict[str, int] = {}
        self._cells: list[list[Any]] = []
        self._facts_of, self._say = cache(self._facts), cache(say)
        described = [self._add(number, results) for number, results in enumerate(studies)]
        self.content = {"studies": described, "cells": self._cells, "texts": list(self._texts)}

    def _numbers(self, *texts: str) -> list[int]:
        return [self._texts.setdefault(text, len(self._texts)) for text in texts]

    def _facts(
        self, blend: str, status: str, params: str, device: str, versions: str, is_shipped: bool
    ) -> list[int]:
        values = from_json(params).items()
        setting = blend or ", ".join(f"{name}={value_text(value)}" for name, value in values)
        machine = say("background.machine", device, json.loads(versions or "{}"), is_shipped)
        return self._numbers(status, setting, device, machine)

    def _add(self, number: int, results: Results) -> dict[str, Any]:
        study, metrics = results.study, results.study.asked_metrics
        # (cells, seeds, metrics)
        values = np.stack([results.by_seed(metric.name) for metric in metrics], axis=2)
        cell_means = values.mean(axis=1, where=results.by_seed("is_planned")[..., None])
        keys, *facts = (results.by_seed(name) for name in ("key", *_OF_A_FIT))
        for own, by_seed, means in zip(results.by_cell, values.tolist(), cell_means.tolist(), strict=True):
            cell, row, column = own.cell, study.label(own.row), study.label(own.column)
            self.links.cells[study.name, own.row, own.column] = len(self._cells)
            self.links.names[row] = "dataset", cell.dataset
            if study.compares_methods:
                self.links.names.setdefault(column, ("method", cell.method))
            protocol, search = study.protocol_of(cell), (cell.tuned_by, cell.start_tried, cell.tried)
            rule = study.rule_of(cell)
            origin = self._say(
                "background.origin", protocol, rule, rule in cell.blends, (*cell.members,), *search
            )
            remarks = "; ".join(filter(None, [own.problem, own.warning]))
            texts = self._numbers(row, column, cell.dataset, cell.method, protocol, origin, remarks)
            seeds = results.seeds_of(cell)
            command = self._numbers(*rerun_command(study, cell, seeds, own.precision).split(" "))
            fits = []
            for at, key in enumerate(keys[own.Index, : min(len(seeds), _MOST_SEEDS)]):
                shown = self._facts_of(
                    results.blend_text(cell, [key]), *(one[own.Index, at] for one in facts)
                )
                fits.append((key, shown, _rounded(by_seed[at])))
            self._cells.append([number, texts, command, _rounded(means), fits])
        labels, seeds = [metric.label for metric in metrics], results.seeds[:_MOST_SEEDS]
        return {"title": study.title, "metrics": labels, "seeds": seeds, "seedCount": len(results.seeds)}
