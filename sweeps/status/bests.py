"""Each column's best so far, which is what the study's own rule picks among the stored fits."""

import math
from dataclasses import replace
from statistics import fmean

from sweeps.reports.output import Row, Table, Value
from sweeps.reports.wording import percent
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import DONE, Results, Selection

_MOST_DATASETS = 6  # That get a column of their own


def bests_table(study: StudyRecord, results: Results) -> Table | None:
    """None while no cell has a value."""
    metric = study.metrics[0]
    selection = Selection(study, results)

    def best(cell: Cell) -> float:
        if cell.blends and not all(key in results for key in selection.keys(cell)):
            cell = replace(cell, blends={})  # Until a blend is made, its best single setting stands in.
        chosen = [results[key] for key in selection.keys(cell) if key in results] if cell.keys else []
        values = [result.value(metric.column) for result in chosen if result.status == "ok"]
        return fmean(values) if values else math.nan

    by_row: dict[str, list[Cell]] = {}
    for cell in study.cells:
        by_row.setdefault(_row_name(cell), []).append(cell)
    bests = {name: {cell.dataset: best(cell) for cell in cells} for name, cells in by_row.items()}
    known = {
        name: {dataset: value for dataset, value in values.items() if not math.isnan(value)}
        for name, values in bests.items()
    }
    if not any(known.values()):
        return None

    caption = f"Test {metric.label} of the setting that the rule `{study.select.partition('@')[0]}` picks"
    caption += " among the stored fits, as the mean of its stored seeds."
    rows: list[Row] = [[name, _fits_done(cells, results)] for name, cells in by_row.items()]
    if len(study.datasets) <= _MOST_DATASETS:
        header = list(study.datasets)
        for row, values in zip(rows, known.values(), strict=True):
            row += [Value(values.get(dataset, math.nan)) for dataset in header]
    else:
        header = ["datasets", "mean"]
        caption += " Means over different datasets cannot be compared."
        for row, values in zip(rows, known.values(), strict=True):
            row += [Value.count(len(values)), Value(fmean(values.values()) if values else math.nan)]
    return Table("bests", f"Best so far in {study.name}", caption, ["Column", "fits", *header], rows)


def _row_name(cell: Cell) -> str:
    parts = [cell.column]
    if cell.train_contamination is not None:
        parts.append(f"{percent(cell.train_contamination)} contaminated")
    if cell.anomaly_type is not None:
        parts.append(cell.anomaly_type)
    return ", ".join(parts)


def _fits_done(cells: list[Cell], results: Results) -> Value:
    keys = {key for cell in cells for by_seed in cell.keys for key in by_seed}
    n_done = sum(key in results and results[key].status in DONE for key in keys)
    n_planned = len(keys) + sum(cell.waiting for cell in cells)
    return Value(n_done, text=f"{n_done:,}/{n_planned:,}")
