"""The tables that any study gets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from sweeps.reports import published
from sweeps.reports.table import DECIMALS, NO_VALUE, Row, Table, Value, duration
from sweeps.reports.tables.statistics import average_ranks
from sweeps.reports.view import METRICS, UNTUNED, Matrix, Measured, StudyView, matrix_of, summarise

PLACES = "Best in bold, second underlined."


def with_places(values: Sequence[Value], *, lowest_wins: bool = False) -> list[Value]:
    """Marks the best and the second best. An incomplete cell takes no place."""
    standing = [math.nan if value.problem else round(value.number, DECIMALS) for value in values]
    rivals = [number for number in standing if not math.isnan(number)]
    if len(rivals) < 2:
        return list(values)
    top = sorted(set(rivals), reverse=not lowest_wins)
    return [
        replace(value, place="best" if number == top[0] else "second" if [number] == top[1:2] else None)
        for value, number in zip(values, standing, strict=True)
    ]


def row_values(matrix: Matrix, row: int) -> list[Value]:
    return with_places(
        [
            summarise(seeds, problem)
            for seeds, problem in zip(matrix.values[row], matrix.problems[row], strict=True)
        ]
    )


def averages(matrix: Matrix) -> list[Value]:
    return with_places([matrix.average(column) for column in range(len(matrix.columns))])


def rank_values(matrix: Matrix) -> list[Value]:
    ranks = average_ranks(matrix.shared_means()).reindex(matrix.columns)
    return with_places(
        [Value(rank, text=None if math.isnan(rank) else f"{rank:.2f}") for rank in ranks], lowest_wins=True
    )


def coverage_notes(matrix: Matrix) -> list[str]:
    left_out = [row for row, shared in zip(matrix.rows, matrix.shared_rows, strict=True) if not shared]
    if not left_out:
        return []
    covered = f"{matrix.shared_rows.sum()} of {len(matrix.rows)} rows"
    return [
        f"Averages cover {covered}, the same for every column. Left out as incomplete: {', '.join(left_out)}."
    ]


def metric_table(view: StudyView, metric: str, name: str, title: str) -> Table:
    """Datasets down, columns across."""
    matrix = view.matrix(metric)
    rows: list[Row] = [[label, *row_values(matrix, at)] for at, label in enumerate(matrix.rows)]
    footer: list[Row] = [["Average", *averages(matrix)], ["Average rank", *rank_values(matrix)]]
    notes = view.notes + coverage_notes(matrix)
    return Table(
        name, title, f"{view.caption} {PLACES}", ["Dataset", *matrix.columns], rows, notes, footer, view.basis
    )


def _chosen_value(view: StudyView, item: Measured, parameter: str) -> str | Value:
    if all(math.isnan(value) for value in item.by_seed["auc_pr"]):
        return NO_VALUE
    values = [view.stored.params(key).get(parameter, NO_VALUE) for key in item.keys]
    if values.count(values[0]) < len(values):
        return " / ".join(map(str, values))  # One per seed
    is_number = isinstance(values[0], int | float) and not isinstance(values[0], bool)
    return Value(values[0], text=f"{values[0]:g}") if is_number else str(values[0])


def chosen_table(view: StudyView) -> Table:
    """What selection picked, what it scored, and for MCM the published cell."""
    measured = view.measured()
    matrices = {metric: view.matrix(metric) for metric in METRICS}
    alone = len(matrices["auc_pr"].columns) == 1
    searched = list(dict.fromkeys(name for item in measured for name in item.cell.searched))

    def paper_values(item: Measured) -> list[float]:
        plain = item.cell.method == "mcm" and item.cell.train_contamination is None
        found = [published.printed("benchmark", item.cell, metric) if plain else None for metric in METRICS]
        return [math.nan if cell is None else cell.value for cell in found]

    paper = [paper_values(item) for item in measured]
    beside = alone and any(not math.isnan(values[0]) for values in paper)
    rows: list[Row] = []
    for item, printed in zip(measured, paper, strict=True):
        choices: Row = [
            _chosen_value(view, item, name) for name in (searched if alone else item.cell.searched)
        ]
        if not alone:
            texts = (
                f"{n}={c if isinstance(c, str) else c.main}"
                for n, c in zip(item.cell.searched, choices, strict=True)
            )
            choices = [item.cell.column, ", ".join(texts) or NO_VALUE]
        rows.append([item.row, *choices, *map(item.value, METRICS), *map(Value, printed * beside)])

    footer: list[Row] = []
    if alone and len(rows) > 1:
        shared = [values for values, keep in zip(paper, matrices["auc_pr"].shared_rows, strict=True) if keep]
        paper_means = [
            Value(fmean(values[at] for values in shared) if shared else math.nan) for at in range(2)
        ]
        footer = [
            [
                "Average",
                *[""] * len(searched),
                *(m.average(0) for m in matrices.values()),
                *paper_means * beside,
            ]
        ]
    labels = (
        ["λ" if name == "diversity_weight" else name for name in searched] if alone else ["Column", "Setting"]
    )
    header = [
        "Dataset",
        *labels,
        *METRICS.values(),
        *[f"Published {label}" for label in METRICS.values()] * beside,
    ]
    notes = view.notes + coverage_notes(matrices["auc_pr"]) * alone
    if beside and view.record.protocol != "released":
        notes = [
            *notes,
            "The published cells come from the released protocol, with settings chosen on test labels.",
        ]
    return Table(
        view.name,
        f"{view.record.name}: chosen settings",
        view.caption,
        header,
        rows,
        notes,
        footer,
        view.basis,
    )


def selection_table(view: StudyView) -> Table:
    """Each column under each selection rule, on the same datasets and the same test rows."""
    rules = {
        UNTUNED: "Default",
        "label-free": "Label-free",
        "validation": "Validation",
        "test": "Test-picked",
    }
    # A variant that inherits a tuned setting was trained under one rule only, so it has no place here.
    stacked = [
        replace(item, cell=replace(item.cell, column=f"{rule}|{item.cell.column}"))
        for rule in rules
        for item in view.measured(rule)
        if item.cell.searched or not item.cell.tuned_by
    ]
    matrix = matrix_of(stacked, "auc_pr")
    means = {name: matrix.average(at) for at, name in enumerate(matrix.columns)}
    tried = {
        item.cell.column: item.cell.tried for item in view.measured() if f"test|{item.cell.column}" in means
    }
    by_rule = [with_places([means[f"{rule}|{column}"] for column in tried]) for rule in rules]
    rows: list[Row] = [
        [column, Value.count(tried[column]), *values, Value(values[3].number - values[1].number)]
        for column, *values in zip(tried, *by_rule, strict=True)
    ]
    caption = (
        "Mean AUC-PR over datasets. Test-picked settings were chosen on test labels, which no real user has; "
        f"the leak is their lead over the label-free choice. {PLACES} Elsewhere in this study: {view.caption}"
    )
    header = ["Column", "Settings", *rules.values(), "Leak"]
    title = f"{view.record.name}: what test labels add"
    return Table(
        f"{view.name}-selection",
        title,
        caption,
        header,
        rows,
        view.notes + coverage_notes(matrix),
        basis="fair protocol",
    )


def search_seconds(view: StudyView) -> dict[str, float]:
    """Training time by column, counting every setting that the column tried."""
    seconds: dict[str, float] = {}
    for cell in view.record.cells:
        spent = sum(
            view.stored.get(key, "fit_seconds") or 0.0 for key in {k for keys in cell.keys for k in keys}
        )
        seconds[cell.column] = seconds.get(cell.column, 0.0) + spent
    return seconds


def ranking_table(view: StudyView) -> Table:
    """Rank, accuracy and time side by side, best first."""
    by_pr, seconds = view.matrix("auc_pr"), search_seconds(view)
    total = sum(seconds.values()) or math.nan
    columns = zip(
        by_pr.columns, rank_values(by_pr), averages(view.matrix("auc_roc")), averages(by_pr), strict=True
    )
    rows: list[Row] = [
        [
            name,
            rank,
            roc,
            pr,
            Value(seconds[name], text=duration(seconds[name])),
            Value(share := seconds[name] / total, text=f"{share:.1%}"),
        ]
        for name, rank, roc, pr in sorted(
            columns, key=lambda column: (math.isnan(column[1].number), column[1].number)
        )
    ]
    header = ["Column", "Average rank", *METRICS.values(), "Training time", "Share of time"]
    caption = (
        f"{view.caption} Ranks are by AUC-PR. Time counts every setting tried, "
        "on whichever device trained it."
    )
    notes = view.notes + coverage_notes(by_pr)
    return Table(
        f"{view.name}-ranking", f"{view.record.name}: ranking", caption, header, rows, notes, basis=view.basis
    )
