"""What the page shows when a cell, a dataset or a method is clicked."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sweeps.reports.output.page import Links
from sweeps.reports.results import Results, Study
from sweeps.reports.wording import say
from sweeps.store.records import Cell
from sweeps.store.schema import is_own_measure
from sweeps.values import from_json, to_json, value_text

_MOST_SEEDS = 20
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


def _reading_flags(reading: dict[str, Any]) -> Iterator[str]:
    """How a user's table was read."""
    for name in _READING_FLAGS:
        given = reading.get(name) or []
        for value in given if isinstance(given, list | tuple) else [given]:
            yield from (f"--{name.replace('_', '-')}", str(value))


def rerun_command(study: Study, cell: Cell, precision: str) -> str:
    """It writes to a folder of its own, since stored fits are never trained again."""
    record, trained = study.record, study.trained_cells(cell)
    if "transfer" in map(study.rule_of, trained) or is_own_measure(record.select):  # It needs the whole run.
        return study.runs[0].command
    entry = next((name for name, labels in study.versions.items() if cell.entry in labels), cell.entry)
    # One that `-m` added bears its own name, and must be added again. The study has the others' labels.
    method = record.origins.get("methods", {}).get(entry, entry) if entry == cell.method else entry
    path = record.origins.get("datasets", {}).get(cell.dataset)
    words = ["mcm", "run", record.source, "-d", path or cell.dataset, "-m", method]
    words += [
        "--seeds",
        ",".join(map(str, record.seeds)),
        "--protocol",
        study.protocol_of(cell),
        "--select",
        record.select,
    ]
    words += ["--published-settings"] * (cell.tuned_by == "published")
    # A variant outranks an override, but that override still shapes the search that it starts from.
    reached = {key for own in trained for key in own.overrides}
    overrides = {
        key: values
        for key, values in record.overrides.items()
        if key in reached or (cell.tuned_by == "tuning" and "." not in key)
    }
    if precision and "precision" not in {
        *cell.axes,
        *cell.searched,
        *(key.rpartition(".")[2] for key in overrides),
    }:
        overrides[f"{entry}.precision"] = [precision]  # Otherwise the reader's processor would decide it.
    for key, values in overrides.items():
        words += [
            "--set",
            f"{key}={','.join(value if value == precision else to_json(value) for value in values)}",
        ]
    words += _reading_flags(record.origins.get("reading", {}) if path else {})
    return shlex.join([*words, "--out", "rerun"])


def _rounded(numbers: Any) -> list[float | None]:
    return [round(number, 4) if math.isfinite(number) else None for number in numbers]


def pop_ups(studies: Sequence[Results]) -> tuple[dict[str, Any], Links]:
    """page.js names the fields of the first."""
    texts: dict[str, int] = {}
    cells: list[list[Any]] = []
    links = Links()

    def numbers_of(*own: str) -> list[int]:
        return [texts.setdefault(text, len(texts)) for text in own]

    @cache
    def facts_of(status: str, params: str, device: str, versions: str, is_shipped: bool) -> list[int]:
        setting = ", ".join(f"{name}={value_text(value)}" for name, value in from_json(params).items())
        return numbers_of(
            status,
            setting,
            device,
            say("background.machine", device, json.loads(versions or "{}"), is_shipped),
        )

    origin_of = cache(say)
    for number, results in enumerate(studies):
        study, chosen, n_seeds = results.study, results.chosen, len(results.seeds)
        values = chosen[
            [metric.name for metric in study.asked_metrics]
        ].to_numpy()  # (cells × seeds, metrics)
        means = values.reshape(len(results.cells), n_seeds, -1).mean(axis=1).tolist()
        facts = map(
            facts_of,
            *(chosen[name].tolist() for name in ("status", "params", "device_name", "versions", "shipped")),
        )
        fits = list(zip(chosen["key"], facts, map(_rounded, values.tolist()), strict=True))
        rows = zip(
            results.cells, *map(results.of_cells, ("row", "problem", "warning", "precision")), strict=True
        )
        for at, (cell, row, problem, warning, precision) in enumerate(rows):
            links.cells[study.name, row, cell.column] = len(cells)
            links.names[study.label(row)] = "dataset", cell.dataset
            if study.compares_methods:
                links.names.setdefault(study.label(cell.column), ("method", cell.method))
            members = tuple(map(study.label, cell.members))
            origin = origin_of(
                "background.origin",
                study.protocol_of(cell),
                study.rule_of(cell),
                members,
                cell.tuned_by,
                cell.start_tried,
                cell.tried,
            )
            remarks = "; ".join(filter(None, [problem, warning]))
            own = numbers_of(
                study.label(row),
                study.label(cell.column),
                cell.dataset,
                cell.method,
                study.protocol_of(cell),
                origin,
                remarks,
            )
            command = numbers_of(*rerun_command(study, cell, precision).split(" "))
            cells.append(
                [
                    number,
                    own,
                    command,
                    _rounded(means[at]),
                    fits[at * n_seeds : at * n_seeds + min(n_seeds, _MOST_SEEDS)],
                ]
            )
    described = [
        {
            "title": own.study.title,
            "metrics": [metric.label for metric in own.study.asked_metrics],
            "seeds": own.seeds[:_MOST_SEEDS],
            "seedCount": len(own.seeds),
        }
        for own in studies
    ]
    return {"studies": described, "cells": cells, "texts": list(texts)}, links
