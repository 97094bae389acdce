"""Tables of accuracy in several layouts, and of the datasets behind them."""

import math
from collections.abc import Callable, Sequence

from sweeps.reports.matrix import Matrix, with_places, with_share
from sweeps.reports.standings import development_sets
from sweeps.reports.statistics import average_ranks
from sweeps.reports.table import NO_VALUE, Row, Table, Value, sentences
from sweeps.reports.tables.styling import PLACES, at_its_share, coverage_notes, study_table, style_of
from sweeps.reports.view import StudyView
from sweeps.store.records import Metric

_MOST_NAMED_RATES = 8
_WITH_THE_ANOMALY_RATE_AS_CHANCE = ("auc_pr", "f1")
CONTAMINATED_TEST_SET = (
    "All ratios share one test set, which lacks the anomalies kept for contaminating. "
    "So 0% differs from the same method's result in a study without contamination."
)


def rank_values(matrix: Matrix) -> list[Value]:
    ranks = average_ranks(matrix.shared_merits()).reindex(matrix.columns)
    return with_places([Value.formatted(rank, ".2f", lower_is_better=True) for rank in ranks])


def directions(metrics: Sequence[Metric]) -> str:
    """Says which of them are better when lower."""
    return sentences(*(f"Lower {metric.label} is better." for metric in metrics if metric.lower_is_better))


def _summaries(matrix: Matrix) -> dict[str, list[Value]]:
    """The rows under a table, by their names. Each share of contamination has its own."""
    parts = matrix.by_share()
    averages = {with_share("Average", share): part.averages() for share, part in parts.items()}
    ranks = {with_share("Average rank", share): rank_values(part) for share, part in parts.items()}
    return averages | ranks


def _table(
    view: StudyView,
    kind: str,
    subject: str,
    header: list[str],
    rows: list[Row],
    footer: Sequence[Row] = (),
    metric: Metric | None = None,
) -> Table:
    """`metric` is the only one that the table shows; without it, it shows all."""
    legend = [directions([metric] if metric else view.metrics), PLACES]
    if metric and metric.name in _WITH_THE_ANOMALY_RATE_AS_CHANCE:
        legend.insert(0, _chance_level(view))
    if view.record.cells[0].train_contamination is not None:
        legend.append(CONTAMINATED_TEST_SET)
    notes = coverage_notes(view, view.matrix(metric))
    return study_table(
        view, kind, subject, header, rows, legend=sentences(*legend), notes=notes, footer=footer
    )


def _chance_level(view: StudyView) -> str:
    rates = {row: rate for row, rate in view.anomaly_rates.items() if not math.isnan(rate)}
    if not rates:
        return ""
    if len(rates) > _MOST_NAMED_RATES:
        low, high = min(rates.values()), max(rates.values())
        return f"Chance, the test anomaly rate, runs from {low:.3f} to {high:.3f}."
    listed = "; ".join(f"{view.label(row)} {rate:.3f}" for row, rate in rates.items())
    return f"Chance, the test anomaly rate: {listed}."


def _one_metric(view: StudyView, metric: Metric) -> Table:
    matrix = view.matrix(metric)
    rows: list[Row] = [[row, *matrix.row_values(at)] for at, row in enumerate(matrix.rows)]
    footer: list[Row] = [[name, *values] for name, values in _summaries(matrix).items()]
    return _table(view, metric.name, metric.label, ["Dataset", *matrix.columns], rows, footer, metric)


def _averages(whole: StudyView) -> Table:
    view = whole.at_highest_share
    facts = style_of(view, "averages").facts
    numbers = [view.matrix(metric).averages() for metric in view.metrics] + [rank_values(view.matrix())]
    rows: list[Row] = []
    for at, column in enumerate(view.columns):
        texts = [fact.get(column, NO_VALUE) for fact in facts.values()]
        rows.append([column, *texts, *(values[at] for values in numbers)])
    header = ["Column", *facts, *(metric.label for metric in view.metrics), "Average rank"]
    return _table(view, "averages", at_its_share(view, "averages over datasets"), header, rows)


def _averages_across(whole: StudyView) -> Table:
    view = whole.at_highest_share
    rows: list[Row] = [[metric.label, *view.matrix(metric).averages()] for metric in view.metrics]
    ranks: Row = ["Average rank", *rank_values(view.matrix())]
    subject = at_its_share(view, "averages over datasets")
    return _table(view, "averages-across", subject, ["Metric", *view.columns], rows, [ranks])


def _metrics_down(view: StudyView) -> Table:
    matrices = [view.matrix(metric) for metric in view.metrics]
    rows: list[Row] = [
        [row, matrix.metric.label, *matrix.row_values(at)]
        for at, row in enumerate(matrices[0].rows)
        for matrix in matrices
    ]
    summaries = [_summaries(matrix) for matrix in matrices]
    footer: list[Row] = [
        [name, metric.label, *summary[name]]
        for name in summaries[0]
        for metric, summary in zip(view.metrics, summaries, strict=True)
    ]
    return _table(view, "metrics-down", "all metrics", ["Dataset", "Metric", *view.columns], rows, footer)


def _interleaved(name: str, by_metric: list[list[Value]]) -> Row:
    return [name, *(value for of_one_column in zip(*by_metric, strict=True) for value in of_one_column)]


def _metrics_across(view: StudyView) -> Table:
    matrices = [view.matrix(metric) for metric in view.metrics]
    header = [f"{view.label(column)} {metric.label}" for column in view.columns for metric in view.metrics]
    rows = [
        _interleaved(row, [matrix.row_values(at) for matrix in matrices])
        for at, row in enumerate(matrices[0].rows)
    ]
    summaries = [_summaries(matrix) for matrix in matrices]
    footer = [_interleaved(name, [summary[name] for summary in summaries]) for name in summaries[0]]
    return _table(view, "metrics-across", "all metrics", ["Dataset", *header], rows, footer)


def _datasets(view: StudyView) -> Table:
    header = ["Dataset", "Samples", "Dims", "Anomalies"]
    rows: list[Row] = [
        [name, *(Value.count(facts[fact]) for fact in ("rows", "features", "anomalies"))]
        for name, facts in view.record.datasets.items()
    ]
    for column, datasets in development_sets(view).items():
        header.append(f"Used to develop {view.label(column)}")
        for row, name in zip(rows, view.record.datasets, strict=True):
            row.append("yes" if name in datasets else "no")
    return study_table(
        view,
        "datasets",
        "datasets",
        header,
        rows,
        caption="As in the data files.",
        notes=view.text.missing_datasets,
        holds_results=False,
    )


def chance_table(view: StudyView) -> Table:
    rows: list[Row] = [[row, Value(rate)] for row, rate in view.anomaly_rates.items()]
    caption = "The share of anomalies among the test rows, which is the AUC-PR and the F1 of guessing."
    header = ["Dataset", "Test anomaly rate"]
    return study_table(view, "chance", "chance level", header, rows, caption=caption, holds_results=False)


_LAYOUTS: dict[str, Callable[[StudyView], Table]] = {
    "metrics-down": _metrics_down,
    "metrics-across": _metrics_across,
    "averages": _averages,
    "averages-across": _averages_across,
    "datasets": _datasets,
}


def accuracy_tables(view: StudyView) -> list[Table]:
    """Those that the block lists, and one for each metric that they leave unshown."""
    kinds = list(view.block.tables)
    shows_all_metrics = "metrics-down" in kinds or "metrics-across" in kinds
    if len(view.columns) > 1 and not shows_all_metrics:
        kinds = [metric.name for metric in view.asked_metrics] + kinds
    if view.block.developed_on:
        kinds.append("datasets")
    tables = []
    for kind in dict.fromkeys(kinds):
        if kind in _LAYOUTS:
            tables.append(_LAYOUTS[kind](view.narrowed(kind)))
        elif kind in view.known_metrics:
            tables.append(_one_metric(view.narrowed(kind), view.known_metrics[kind]))
    return tables
