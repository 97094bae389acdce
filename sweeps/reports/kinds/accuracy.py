"""Tables of accuracy in several layouts, and of the datasets behind them."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.standings import grid_of
from sweeps.reports.kinds.registry import EACH_METRIC, if_listed, kind
from sweeps.reports.kinds.values import (
    anomaly_rates,
    average_values,
    cell_values,
    coverage,
    rank_values,
    table,
    with_places,
)
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.results.study import with_share
from sweeps.reports.wording import say
from sweeps.store.records import Metric
from sweeps.studies.report_block import TableStyle

_ByRow = dict[str, list[Value]]


def _body(results: Results, metric: Metric) -> _ByRow:
    found = {}
    for value, published in zip(
        cell_values(results, metric), results.of_cells(f"published {metric.name}"), strict=True
    ):
        value.published, found[value.cell] = published, value
    return {
        row: with_places(
            [
                found.get((results.study.name, row, column)) or Value(math.nan, problem="not planned")
                for column in results.columns
            ]
        )
        for row in results.rows
    }


def _footer(results: Results, comparison: Comparison, metric: Metric) -> _ByRow:
    """Each share of contamination has its own averages and ranks."""
    averages, ranks = {}, {}
    for share, standings in comparison.by_share(metric).items():
        values = averages[with_share("Average", share)] = average_values(standings, results.columns)
        ranks[with_share("Average rank", share)] = rank_values(standings, results.columns)
        if results.study.block.published:
            grid = grid_of(comparison.results.by_share[share], f"published {metric.name}")
            means = standings.with_numbers(grid).means
            for value, column in zip(values, results.columns, strict=True):
                value.published = means.get(column, math.nan)
    return averages | ranks


def _table(
    results: Results,
    comparison: Comparison,
    subject: str,
    header: list[str],
    rows: list[Row],
    footer: Sequence[Row] = (),
    metric: Metric | None = None,
) -> Table:
    """`metric` is the only one that the table shows; without it, it shows all."""
    study, made = results.study, table(subject, header, rows, footer=list(footer))
    rates = anomaly_rates(results) if metric and metric.name in ("auc_pr", "f1") else {}
    made.legend = say(
        "tables.accuracy_legend",
        rates={study.label(row): rate for row, rate in rates.items() if rate > 0},
        metrics=[metric] if metric else study.metrics,
        controls={
            study.label(name): study.block.about.get(name)
            for name in study.block.controls
            if name in results.columns
        },
        has_published=any(value.printed for value in made.values()),
        is_contaminated=None not in results.by_share,
    )
    by_share = comparison.by_share(metric)
    made.notes = [coverage(results, by_share[share]) for share in results.by_share]
    made.notes.append(say("tables.other_seeds", results.other_seeds))
    return made


def _is_unshown(comparison: Comparison) -> bool:
    shows_all_metrics = not comparison.study.block.tables.keys().isdisjoint(
        ["metrics-down", "metrics-across"]
    )
    return len(comparison.results.columns) > 1 and not shows_all_metrics


@kind(EACH_METRIC, when=_is_unshown, printed="first")
def one_metric(results: Results, comparison: Comparison, metric: Metric) -> Iterator[Table]:
    rows: list[Row] = [[name, *values] for name, values in _body(results, metric).items()]
    footer: list[Row] = [[name, *values] for name, values in _footer(results, comparison, metric).items()]
    made = _table(results, comparison, metric.label, ["Dataset", *results.columns], rows, footer, metric)
    made.is_folded = results.study.block.leaderboard  # Its answers come before the results on each dataset.
    yield made


def _all_metrics(
    results: Results, comparison: Comparison, header: list[str], rows_of: Callable[[list[_ByRow]], list[Row]]
) -> Table:
    """`rows_of` lays out the values of each metric."""
    rows = rows_of([_body(results, metric) for metric in results.study.metrics])
    footer = rows_of([_footer(results, comparison, metric) for metric in results.study.metrics])
    return _table(results, comparison, "all metrics", ["Dataset", *header], rows, footer)


@kind("metrics-down", when=if_listed, printed="first")
def metrics_down(results: Results, comparison: Comparison) -> Iterator[Table]:
    def rows_of(parts: list[_ByRow]) -> list[Row]:
        named = list(zip(results.study.metrics, parts, strict=True))
        return [[row, metric.label, *part[row]] for row in parts[0] for metric, part in named]

    yield _all_metrics(results, comparison, ["Metric", *results.columns], rows_of)


@kind("metrics-across", when=if_listed, printed="first")
def metrics_across(results: Results, comparison: Comparison) -> Iterator[Table]:
    def rows_of(parts: list[_ByRow]) -> list[Row]:
        return [[row, *chain(*zip(*(part[row] for part in parts), strict=True))] for row in parts[0]]

    study = results.study
    header = [f"{study.label(name)} {metric.label}" for name in results.columns for metric in study.metrics]
    yield _all_metrics(results, comparison, header, rows_of)


@kind("averages", when=if_listed, at_one_share=True)
def averages(results: Results, comparison: Comparison) -> Iterator[Table]:
    facts = results.study.block.tables.get("averages", TableStyle()).facts
    columns: dict[str, Sequence[str | Value]] = {"Column": results.columns}
    columns |= {
        name: [fact.get(column, NO_VALUE) for column in results.columns] for name, fact in facts.items()
    }
    columns |= {
        metric.label: average_values(comparison.of(metric), results.columns)
        for metric in results.study.metrics
    }
    columns["Average rank"] = rank_values(comparison.main, results.columns)
    yield _table(
        results,
        comparison,
        "averages over datasets",
        [*columns],
        [[*row] for row in zip(*columns.values(), strict=True)],
    )


@kind("averages-across", when=if_listed, at_one_share=True)
def averages_across(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [
        [metric.label, *average_values(comparison.of(metric), results.columns)]
        for metric in results.study.metrics
    ]
    ranks: Row = ["Average rank", *rank_values(comparison.main, results.columns)]
    yield _table(results, comparison, "averages over datasets", ["Metric", *results.columns], rows, [ranks])


@kind("datasets", when=lambda comparison: bool(comparison.study.block.developed_on), fits="none")
def datasets(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, developed = results.study, results.study.development_sets
    header = [
        "Dataset",
        "Samples",
        "Dims",
        "Anomalies",
        *(f"Used to develop {study.label(name)}" for name in developed),
    ]
    rows: list[Row] = [
        [
            name,
            *(Value.count(study.record.datasets[name][fact]) for fact in ("rows", "features", "anomalies")),
            *("yes" if name in names else "no" for names in developed.values()),
        ]
        for name in results.datasets
    ]
    notes = [say("method.missing_datasets", study.record.missing_datasets)]
    yield table(
        "datasets", header, rows, say("tables.datasets"), notes=notes, is_folded=study.block.leaderboard
    )


@kind("chance", fits="none")
def chance(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [[row, Value(rate)] for row, rate in anomaly_rates(results).items()]
    yield table("chance level", ["Dataset", "Test anomaly rate"], rows, say("tables.chance"), is_folded=True)
