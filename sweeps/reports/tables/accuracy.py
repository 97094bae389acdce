"""Tables of accuracy in several layouts, and of the datasets behind them."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from sweeps.reports.matrix import Matrix, with_places
from sweeps.reports.statistics import average_ranks
from sweeps.reports.table import NO_VALUE, Row, Table, Value
from sweeps.reports.tables.styling import PLACES, coverage_notes, study_table, style_of
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import METRICS

_MOST_NAMED_RATES = 8
CONTAMINATED_TEST_SET = (
    "All ratios share one test set, which lacks the anomalies kept for contaminating. "
    "So 0% differs from the same method's result in a study without contamination."
)


def rank_values(matrix: Matrix) -> list[Value]:
    ranks = average_ranks(matrix.shared_means()).reindex(matrix.columns)
    return with_places([Value.formatted(rank, ".2f") for rank in ranks], lowest_wins=True)


def _table(
    view: StudyView,
    kind: str,
    subject: str,
    header: list[str],
    rows: list[Row],
    footer: Sequence[Row] = (),
    more: str = "",
) -> Table:
    caption = f"{view.text.caption}{more} {PLACES}"
    if view.record.cells[0].train_contamination is not None:
        caption += f" {CONTAMINATED_TEST_SET}"
    notes = coverage_notes(view, view.matrix(view.main_metric))
    return study_table(view, kind, subject, header, rows, caption=caption, notes=notes, footer=footer)


def _chance_level(view: StudyView) -> str:
    rates = {row: rate for row, rate in view.anomaly_rates.items() if not math.isnan(rate)}
    if not rates:
        return ""
    if len(rates) > _MOST_NAMED_RATES:
        low, high = min(rates.values()), max(rates.values())
        return f" Chance, the test anomaly rate, runs from {low:.3f} to {high:.3f}."
    listed = "; ".join(f"{view.label(row)} {rate:.3f}" for row, rate in rates.items())
    return f" Chance, the test anomaly rate: {listed}."


def _one_metric(view: StudyView, metric: str) -> Table:
    matrix = view.matrix(metric)
    rows: list[Row] = [[row, *matrix.row_values(at)] for at, row in enumerate(matrix.rows)]
    footer: list[Row] = [["Average", *matrix.averages()], ["Average rank", *rank_values(matrix)]]
    chance = "" if metric == "auc_roc" else _chance_level(view)
    return _table(view, metric, METRICS[metric], ["Dataset", *matrix.columns], rows, footer, chance)


def _averages(view: StudyView) -> Table:
    facts = style_of(view, "averages").facts
    by_metric = (view.matrix(metric).averages() for metric in view.metrics)
    rows: list[Row] = [
        [column, *(fact.get(column, NO_VALUE) for fact in facts.values()), *values]
        for column, *values in zip(
            view.columns, *by_metric, rank_values(view.matrix(view.main_metric)), strict=True
        )
    ]
    header = ["Column", *facts, *view.metrics.values(), "Average rank"]
    return _table(view, "averages", "averages over datasets", header, rows)


def _averages_across(view: StudyView) -> Table:
    rows: list[Row] = [[label, *view.matrix(metric).averages()] for metric, label in view.metrics.items()]
    ranks: Row = ["Average rank", *rank_values(view.matrix(view.main_metric))]
    return _table(view, "averages-across", "averages over datasets", ["Metric", *view.columns], rows, [ranks])


def _metrics_down(view: StudyView) -> Table:
    matrices = {label: view.matrix(metric) for metric, label in view.metrics.items()}
    rows: list[Row] = [
        [row, label, *matrix.row_values(at)]
        for at, row in enumerate(view.matrix(view.main_metric).rows)
        for label, matrix in matrices.items()
    ]
    footer: list[Row] = [
        [name, label, *values(matrix)]
        for name, values in (("Average", Matrix.averages), ("Average rank", rank_values))
        for label, matrix in matrices.items()
    ]
    return _table(view, "metrics-down", "all metrics", ["Dataset", "Metric", *view.columns], rows, footer)


def _metrics_across(view: StudyView) -> Table:
    matrices = [view.matrix(metric) for metric in view.metrics]

    def interleaved(name: str, values: Callable[[Matrix], list[Value]]) -> Row:
        return [name, *(value for group in zip(*map(values, matrices), strict=True) for value in group)]

    header = [f"{view.label(column)} {label}" for column in view.columns for label in view.metrics.values()]
    rows = [interleaved(row, partial(Matrix.row_values, row=at)) for at, row in enumerate(matrices[0].rows)]
    footer = [interleaved("Average", Matrix.averages), interleaved("Average rank", rank_values)]
    return _table(view, "metrics-across", "all metrics", ["Dataset", *header], rows, footer)


def _sizes(view: StudyView, dataset: str) -> list[Value]:
    return [Value.count(view.record.datasets[dataset][fact]) for fact in ("rows", "features", "anomalies")]


def _datasets(view: StudyView) -> Table:
    rows: list[Row] = [[name, *_sizes(view, name)] for name in view.record.datasets]
    header = ["Dataset", "Samples", "Dims", "Anomalies"]
    notes = view.text.missing_datasets
    return study_table(
        view, "datasets", "datasets", header, rows, caption="As in the data files.", notes=notes
    )


def chance_table(view: StudyView) -> Table:
    rows: list[Row] = [[row, Value(rate)] for row, rate in view.anomaly_rates.items()]
    caption = "The share of anomalies among the test rows, which is the AUC-PR and the F1 of guessing."
    header = ["Dataset", "Test anomaly rate"]
    return study_table(view, "chance", "chance level", header, rows, caption=caption, notes=[])


_ALL_METRICS = {"metrics-down": _metrics_down, "metrics-across": _metrics_across}
_LAYOUTS: dict[str, Callable[[StudyView], Table]] = {
    **{metric: partial(_one_metric, metric=metric) for metric in METRICS},
    **_ALL_METRICS,
    "averages": _averages,
    "averages-across": _averages_across,
    "datasets": _datasets,
}


def accuracy_tables(view: StudyView) -> list[Table]:
    """Those that the block lists, and one for each metric that they leave unshown."""
    kinds = [kind for kind in view.block.tables if kind in _LAYOUTS]
    if len(view.columns) > 1 and _ALL_METRICS.keys().isdisjoint(kinds):
        kinds = [*view.asked_metrics, *kinds]
    return [_LAYOUTS[kind](view.narrowed(kind)) for kind in dict.fromkeys(kinds)]
