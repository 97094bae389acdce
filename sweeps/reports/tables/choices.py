"""What selection picked, and what each rule would have picked."""

import math

import numpy as np
import pandas as pd

from sweeps.reports.matrix import Measured, with_places
from sweeps.reports.published import MAIN_TABLES, printed_for
from sweeps.reports.table import NO_VALUE, Row, Table, Value
from sweeps.reports.tables.styling import PLACES, coverage_notes, study_table
from sweeps.reports.view import UNTUNED, StudyView
from sweeps.studies.report_block import METRICS

_SYMBOLS = {"diversity_weight": "λ"}
_RULES = {UNTUNED: "Default", "label-free": "Label-free", "validation": "Validation", "test": "Test-picked"}


def _chosen_value(view: StudyView, item: Measured, parameter: str) -> str | Value:
    if np.isnan(item.by_seed["auc_pr"]).all():
        return NO_VALUE
    values = [view.stored.params(key).get(parameter, NO_VALUE) for key in item.keys]
    if values.count(values[0]) < len(values):
        return " / ".join(map(str, values))  # One per seed
    is_number = isinstance(values[0], int | float) and not isinstance(values[0], bool)
    return Value.formatted(values[0], "g") if is_number else str(values[0])


def _metric_values(view: StudyView, item: Measured) -> list[Value]:
    return [item.value(metric) for metric in view.metrics]


def _published_columns(view: StudyView) -> dict[str, dict[str, float]]:
    """By heading and row. A method alone in its study stands beside its cells in the paper's main tables."""
    cell = view.record.cells[0]
    block = MAIN_TABLES if not view.block.published and cell.column == cell.method else view.block
    columns = {
        f"Published {label}": {
            item.row: found.value
            for item in view.measured()
            if (found := printed_for(block, metric, item.cell))
        }
        for metric, label in view.metrics.items()
    }
    return {heading: values for heading, values in columns.items() if values}


def _one_column(view: StudyView) -> Table:
    searched = list(dict.fromkeys(name for cell in view.record.cells for name in cell.searched))
    paper = _published_columns(view)
    rows: list[Row] = [
        [
            item.row,
            *(_chosen_value(view, item, name) for name in searched),
            *_metric_values(view, item),
            *(Value(values.get(item.row, math.nan)) for values in paper.values()),
            Value(view.anomaly_rates[item.row]),
        ]
        for item in view.measured()
    ]
    matrix = view.matrix(view.main_metric)
    shared = matrix.shared_means()
    average: Row = [
        "Average",
        *[""] * len(searched),
        *(view.matrix(metric).average(0) for metric in view.metrics),
        *(Value(pd.Series(values).reindex(shared.index).mean(skipna=False)) for values in paper.values()),
        "",
    ]
    header = [
        "Dataset",
        *(_SYMBOLS.get(name, name) for name in searched),
        *view.metrics.values(),
        *paper,
        "Chance",
    ]
    notes = coverage_notes(view, matrix)
    if paper and view.record.protocol != "released" and not isinstance(view.block.published, dict):
        notes = [
            *notes,
            "The published cells come from the released protocol, with settings chosen on test labels.",
        ]
    caption = f"{view.text.caption} Chance is the test anomaly rate, the AUC-PR of guessing."
    footer = [average] * (len(rows) > 1)
    return study_table(
        view, "chosen", "chosen settings", header, rows, caption=caption, notes=notes, footer=footer
    )


def chosen_table(view: StudyView) -> Table:
    """What selection picked, and what it scored."""
    if len(view.columns) == 1:
        return _one_column(view)

    def setting(item: Measured) -> str:
        choices = {name: _chosen_value(view, item, name) for name in item.cell.searched}
        return ", ".join(f"{n}={c if isinstance(c, str) else c.main}" for n, c in choices.items()) or NO_VALUE

    rows: list[Row] = [
        [item.row, item.cell.column, setting(item), *_metric_values(view, item)] for item in view.measured()
    ]
    header = ["Dataset", "Column", "Setting", *view.metrics.values()]
    text = view.text
    return study_table(
        view, "chosen", "chosen settings", header, rows, caption=text.caption, notes=text.notes
    )


def selection_table(view: StudyView) -> Table:
    """Each column under each selection rule, on the same datasets and the same test rows."""
    # A variant that inherits a tuned setting was trained under one rule only, so it has no place here.
    placed = [
        (item.row, (rule, item.cell.column), item)
        for rule in _RULES
        for item in view.measured(rule)
        if item.cell.searched or not item.cell.tuned_by
    ]
    matrix = view.arrange(placed, view.main_metric)
    means = {name: matrix.average(at) for at, name in enumerate(matrix.columns)}
    tried = {item.cell.column: view.text.tried(item.cell) for _, _, item in placed}
    by_rule = [with_places([means[rule, column] for column in tried]) for rule in _RULES]
    rows: list[Row] = [
        [column, Value.count(tried[column]), *values, Value(values[3].number - values[1].number)]
        for column, *values in zip(tried, *by_rule, strict=True)
    ]
    caption = (
        f"Mean {METRICS[view.main_metric]} over datasets. Test-picked settings were chosen on test labels, "
        f"which no real user has; the leak is their lead over the label-free choice. {PLACES} "
    )
    if view.record.definition.get("sampler") in ("optuna", "halving"):
        caption += f"All rules pick among the settings that the {view.record.select} search arrived at. "
    caption += f"Elsewhere in this study: {view.text.caption}"
    header = ["Column", "Settings", *_RULES.values(), "Leak"]
    notes = coverage_notes(view, matrix)
    table = study_table(view, "selection", "what test labels add", header, rows, caption=caption, notes=notes)
    table.basis = f"{view.record.protocol} protocol"
    return table
