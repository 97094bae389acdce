"""Tables of accuracy in several layouts, and of the datasets behind them."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.standings import grid_of
from sweeps.reports.kinds import values
from sweeps.reports.kinds.registry import EACH_METRIC, if_listed, kind
from sweeps.reports.kinds.values import average_values, rank_values, table
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.results.study import with_share
from sweeps.reports.wording import say
from sweeps.store.records import Metric
from sweeps.studies.report_block import TableStyle

_ByRow = dict[str, list[Value]]


def _body(results: Results, metric: Metric) -> _ByRow:
    rows = {row: [Value(math.nan, problem="not planned")] * len(results.columns) for row in results.rows}
    published, positions = (
        results.of_cells(f"published {metric.name}"),
        {name: at for at, name in enumerate(results.columns)},
    )
    for own, value in zip(results.by_cell, values.cell_values(results, metric), strict=True):
        value.published = published[own.Index]
        rows[own.row][positions[own.column]] = value
    return {name: values.with_places(row) for name, row in rows.items()}


def _footer(results: Results, comparison: Comparison, metric: Metric) -> _ByRow:
    """Each share of contamination has its own averages and ranks."""
    averages, ranks = {}, {}
    for share, standings in comparison.by_share(metric).items():
        means = averages[with_share("Average", share)] = average_values(standings, results.columns)
        ranks[with_share("Average rank", share)] = rank_values(standings, results.columns)
        if results.study.block.published:
            grid = grid_of(comparison.results.by_share[share], f"published {metric.name}")
            printed = standings.with_numbers(grid).means
            for value, column in zip(means, results.columns, strict=True):
                value.published = printed.get(column, math.nan)
    return averages | ranks


def _explained(made: Table, results: Results, comparison: Comparison, metric: Metric | None = None) -> Table:
    """With its legend and notes. `metric` is the only one that it shows; without it, it shows all."""
    study, by_share = results.study, comparison.by_share(metric)
    rates = values.anomaly_rates(results) if metric and metric.name in ("auc_pr", "f1") else {}
    made.legend = say(
        "tables.accuracy_legend",
        rates={study.label(row): rate for row, rate in rates.items() if rate > 0},
        metrics=[metric] if metric else study.metrics,
        controls={
            study.label(own): study.block.about.get(own)
            for own in study.block.controls
            if own in results.methods
        },
        has_published=any(value.printed for value in made.values()),
        is_contaminated=None not in results.by_share,
    )
    made.notes = [values.coverage(results, by_share[share]) for share in results.by_share]
    made.notes.append(say("tables.other_seeds", results.other_seeds))
    return made


def _is_unshown(comparison: Comparison) -> bool:
    shows_all_metrics = not comparison.study.block.tables.keys().isdisjoint(
        ["metrics-down", "metrics-across"]
    )
    return len(comparison.results.columns) > 1 and not shows_all_metrics


@kind(EACH_METRIC, when=_is_unshown, printed="first")
def one_metric(results: Results, comparison: Comparison, metric: Metric) -> Iterator[Table]:
    rows: list[Row] = [[name, *row] for name, row in _body(results, metric).items()]
    made = Table("", metric.label, "", ["Dataset", *results.columns], rows)
    made.footer = [[name, *row] for name, row in _footer(results, comparison, metric).items()]
    made.is_folded = results.study.block.leaderboard  # Its answers come before the results on each dataset.
    yield _explained(made, results, comparison, metric)


def _all_metrics(
    results: Results, comparison: Comparison, header: list[str], rows_of: Callable[[list[_ByRow]], list[Row]]
) -> Table:
    """`rows_of` lays out the values of each metric."""
    rows = rows_of([_body(results, metric) for metric in results.study.metrics])
    footer = rows_of([_footer(results, comparison, metric) for metric in results.study.metrics])
    return _explained(
        Table("", "all metrics", "", ["Dataset", *header], rows, footer=footer), results, comparison
    )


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


def _averages(results: Results, comparison: Comparison) -> dict[str, list[Value]]:
    means = {own.label: average_values(comparison.of(own), results.columns) for own in results.study.metrics}
    return means | {"Average rank": rank_values(comparison.main, results.columns)}


@kind("averages", when=if_listed, at_one_share=True)
def averages(results: Results, comparison: Comparison) -> Iterator[Table]:
    facts = results.study.block.tables.get("averages", TableStyle()).facts
    texts = {name: [fact.get(column, NO_VALUE) for column in results.columns] for name, fact in facts.items()}
    columns = [("Column", results.columns), *texts.items(), *_averages(results, comparison).items()]
    yield _explained(table("averages over datasets", columns), results, comparison)


@kind("averages-across", when=if_listed, at_one_share=True)
def averages_across(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [[name, *row] for name, row in _averages(results, comparison).items()]
    made = Table("", "averages over datasets", "", ["Metric", *results.columns], rows[:-1], footer=rows[-1:])
    yield _explained(made, results, comparison)


@kind("datasets", when=lambda comparison: bool(comparison.study.block.developed_on), fits="none")
def datasets(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, names = results.study, results.datasets
    columns: values.Columns = {"Dataset": names}
    for heading, fact in (("Samples", "rows"), ("Dims", "features"), ("Anomalies", "anomalies")):
        columns[heading] = [Value.count(study.record.datasets[name][fact]) for name in names]
    for column, own in study.development_sets.items():
        columns[f"Used to develop {study.label(column)}"] = ["yes" if name in own else "no" for name in names]
    notes = [say("method.missing_datasets", study.record.missing_datasets)]
    yield table("datasets", columns, say("tables.datasets"), notes=notes, is_folded=study.block.leaderboard)


@kind("chance", fits="none", is_folded=True)
def chance(results: Results, comparison: Comparison) -> Iterator[Table]:
    rates = values.anomaly_rates(results)
    columns: values.Columns = {"Dataset": rates, "Test anomaly rate": map(Value, rates.values())}
    yield table("chance level", columns, say("tables.chance"))
