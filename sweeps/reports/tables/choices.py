"""What selection picked, what each rule would have picked, and which parameters mattered."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.importance import BEST_SHARE, MOST_SEARCHES, Importance
from sweeps.reports.matrix import Measured, with_places, with_share
from sweeps.reports.metrics import sign_of
from sweeps.reports.published import MAIN_TABLES, printed_for
from sweeps.reports.settings import chosen_text, decided_parameters, is_number
from sweeps.reports.table import NO_VALUE, Row, Table, Value, main_text, sentences
from sweeps.reports.tables.accuracy import directions
from sweeps.reports.tables.styling import PLACES, at_its_share, coverage_notes, study_table
from sweeps.reports.view import UNTUNED, StudyView
from sweeps.values import distinct

_SYMBOLS = {"diversity_weight": "λ"}
_RULES = {UNTUNED: "Default", "label-free": "Label-free", "validation": "Validation", "test": "Test-picked"}


def _chosen_value(view: StudyView, item: Measured, parameter: str) -> str | Value:
    text = chosen_text(view, item, parameter)
    if text is None or np.isnan(item.by_seed["auc_pr"]).all():
        return NO_VALUE
    values: list[Any] = [view.stored.params(key).get(parameter) for key in item.keys]
    if is_number(values[0]) and len(distinct(values)) == 1:
        short = f"{values[0]:g}"
        is_long = len(text) > len(short) + 2  # One drawn from a range has 17 digits.
        return Value(values[0], text=short if is_long else text, csv_text=text)
    return text


def setting_in_words(view: StudyView, item: Measured) -> str:
    chosen = {name: main_text(_chosen_value(view, item, name)) for name in decided_parameters(item)}
    return ", ".join(f"{name}={text}" for name, text in chosen.items() if text != NO_VALUE) or NO_VALUE


def _published_columns(view: StudyView) -> dict[str, dict[str, float]]:
    """By heading and row. A method alone in its study stands beside its cells in the paper's main tables."""
    cell = view.record.cells[0]
    block = MAIN_TABLES if not view.block.published and cell.column == cell.method else view.block
    columns: dict[str, dict[str, float]] = {}
    for metric in view.metrics:
        for item in view.measured():
            if found := printed_for(block, metric.name, item.cell):
                columns.setdefault(f"Published {metric.label}", {})[item.row] = found.value
    return columns


def _one_column(view: StudyView) -> Table:
    parameters = list(dict.fromkeys(name for item in view.measured() for name in decided_parameters(item)))
    paper = _published_columns(view)
    rows: list[Row] = [
        [
            item.row,
            *(_chosen_value(view, item, name) for name in parameters),
            *(item.value(metric) for metric in view.metrics),
            *(Value(values.get(item.row, math.nan)) for values in paper.values()),
            Value(view.anomaly_rates[item.row]),
        ]
        for item in view.measured()
    ]
    footer: list[Row] = []
    for share, part in view.by_share.items():
        shared = part.matrix().shared_means().index
        averages = [part.matrix(metric).average(0) for metric in view.metrics]
        printed = [Value(pd.Series(values).reindex(shared).mean(skipna=False)) for values in paper.values()]
        footer.append([with_share("Average", share), *("" for _ in parameters), *averages, *printed, ""])
    header = [
        "Dataset",
        *(_SYMBOLS.get(name, name) for name in parameters),
        *(metric.label for metric in view.metrics),
        *paper,
        "Chance",
    ]
    notes = coverage_notes(view, view.matrix())
    if paper and view.record.protocol != "released" and not isinstance(view.block.published, dict):
        notes.append(
            "The published cells come from the released protocol, with settings chosen on test labels."
        )
    return study_table(
        view,
        "chosen",
        "chosen settings",
        header,
        rows,
        legend=sentences(
            directions(view.metrics), "Chance is the test anomaly rate, the AUC-PR of guessing."
        ),
        notes=notes,
        footer=footer if len(rows) > len(footer) else [],
    )


def chosen_table(view: StudyView) -> Table:
    """What selection picked, and what it scored."""
    if len(view.columns) == 1:
        return _one_column(view)
    rows: list[Row] = [
        [item.row, item.cell.column, setting_in_words(view, item), *(item.value(m) for m in view.metrics)]
        for item in view.measured()
    ]
    header = ["Dataset", "Column", "Setting", *(metric.label for metric in view.metrics)]
    legend = f"{NO_VALUE} stands for a method with one setting for all datasets."
    shows_none = any(row[2] == NO_VALUE for row in rows)
    return study_table(view, "chosen", "chosen settings", header, rows, legend=legend if shows_none else "")


def selection_table(view: StudyView) -> Table:
    """Each column under each selection rule, on the same datasets and the same test rows."""
    # A variant that inherits a tuned setting was trained under one rule only, so it has no place here.
    placed = [
        (item.row, (rule, item.cell.column), item)
        for rule in _RULES
        for item in view.measured(rule)
        if item.cell.searched or not item.cell.tuned_by
    ]
    matrix = view.arrange(placed, view.metric)
    means = {name: matrix.average(at) for at, name in enumerate(matrix.columns)}
    tried = {item.cell.column: item.cell.tried for _, _, item in placed}
    by_rule = {rule: with_places([means[rule, column] for column in tried]) for rule in _RULES}
    rows: list[Row] = []
    for at, (column, count) in enumerate(tried.items()):
        leak = sign_of(view.metric) * (means["test", column].number - means["label-free", column].number)
        rows.append([column, Value.count(count), *(values[at] for values in by_rule.values()), Value(leak)])
    caption = [
        f"Mean {view.metric.label} over datasets. Test-picked settings were chosen on test labels, which no "
        "real user has; the leak is their lead over the label-free choice.",
        directions([view.metric]),
        PLACES,
    ]
    if any(cell.sampler in ("optuna", "halving") for cell in view.record.cells):
        caption.append("All rules pick among the settings that the search arrived at under its own rule.")
    table = study_table(
        view,
        "selection",
        at_its_share(view, "what test labels add"),
        ["Column", "Settings", *_RULES.values(), "Leak"],
        rows,
        caption=sentences(*caption),
        notes=coverage_notes(view, matrix),
    )
    if table.method:
        table.method = f"Elsewhere in this study: {table.method}"
    table.basis = f"{' or '.join(view.text.protocols)} protocol"
    return table


def importance_table(view: StudyView, by_column: dict[str, Importance]) -> Table:
    rows: list[Row] = [
        [column, parameter, Value.formatted(share, ".0%"), Value.count(found.searches)]
        for column, found in by_column.items()
        for parameter, share in found.shares.items()
    ]
    caption = (
        f"How far each parameter decides whether a setting is among the best {BEST_SHARE:.0%} by test "
        f"{view.metric.label}, by Optuna's PED-ANOVA. A column's shares add up to 100%, however little its "
        f"settings differ, and they are rough in a small search. They are means over up to {MOST_SEARCHES} "
        "datasets, without those on which the settings tie."
    )
    header = ["Column", "Parameter", "Importance", "Datasets"]
    return study_table(view, "importance", "which parameters matter", header, rows, caption=caption)
