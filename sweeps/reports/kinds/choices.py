"""What selection picked, what each rule would have picked, and which parameters mattered."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.importance import BEST_SHARE, MOST_SEARCHES, is_number
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import anomaly_rates, average_values, cell_values, coverage, table
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.output.table import main_text
from sweeps.reports.results import UNTUNED, Results
from sweeps.reports.results.published import MAIN_TABLES, printed_for
from sweeps.reports.results.study import is_a_users_method, with_share
from sweeps.reports.wording import say
from sweeps.values import distinct, value_text

RULE_HEADINGS = {
    UNTUNED: "Default",
    "label-free": "Label-free",
    "validation": "Validation",
    "test": "Test-picked",
}
_SYMBOLS = {"diversity_weight": "λ"}
_MOST_UNASKED_SEARCHES = 6


def _chosen_value(by_seed: list[dict[str, Any]], name: str, tried: list[Any]) -> str | Value:
    """One value, or one for each seed where they differ."""
    texts = [value_text(setting[name], tried) if name in setting else NO_VALUE for setting in by_seed]
    if len(set(texts)) > 1:
        return " / ".join(texts)
    if not is_number(value := by_seed[0].get(name)):
        return texts[0]
    is_long = len(texts[0]) > len(f"{value:g}") + 2  # One drawn from a range has 17 digits.
    return Value(value, text=f"{value:g}" if is_long else texts[0], csv_text=texts[0])  # type: ignore[arg-type]


def _settings(results: Results) -> Iterator[dict[str, str | Value]]:
    """For each cell: the values that a search or its start set for this dataset."""
    tried = {place: distinct(values) for place, values in results.values_tried.items()}
    has_none = np.isnan(results.by_seed("auc_pr")).all(axis=1)
    for cell, by_seed, is_unsound in zip(results.cells, results.by_seed("setting"), has_none, strict=True):
        names = cell.searched or cell.start_sets
        yield {
            name: NO_VALUE if is_unsound else _chosen_value(by_seed, name, tried.get((cell.column, name), []))
            for name in names
        }


def _one_column(results: Results, comparison: Comparison) -> Table:
    """A method alone in its study stands beside its cells in the paper's main tables."""
    study, first, settings = results.study, results.cells[0], list(_settings(results))
    names = dict.fromkeys(name for setting in settings for name in setting)
    columns: dict[str, list[Any]] = {"Dataset": results.of_cells("row")}
    columns |= {
        _SYMBOLS.get(name, name): [setting.get(name, NO_VALUE) for setting in settings] for name in names
    }
    values = [*columns.values(), *(cell_values(results, metric) for metric in study.metrics)]
    block = MAIN_TABLES if not study.block.published and first.column == first.method else study.block
    found = {
        metric: [printed_for(block, metric.name, cell) for cell in results.cells] for metric in study.metrics
    }
    paper = {
        metric: np.array([one.value if one else math.nan for one in own])
        for metric, own in found.items()
        if any(own)
    }
    values += [[*map(Value, own.tolist())] for own in paper.values()]
    values.append([*map(Value, map(anomaly_rates(results).__getitem__, results.of_cells("row")))])
    footer: list[Row] = []
    for share, standings in comparison.by_share().items():
        counted = [
            cell.dataset in standings.datasets and cell.train_contamination == share for cell in results.cells
        ]
        averages = [
            average_values(comparison.by_share(metric)[share], results.columns)[0] for metric in study.metrics
        ]
        printed = [Value(own[counted].mean() if any(counted) else math.nan) for own in paper.values()]
        footer.append([with_share("Average", share), *[""] * len(names), *averages, *printed, ""])
    header = [
        *columns,
        *(metric.label for metric in study.metrics),
        *(f"Published {metric.label}" for metric in paper),
        "Chance",
    ]
    notes = [coverage(results, standings, ranks=False) for standings in comparison.by_share().values()]
    if paper and study.record.protocol != "released" and not isinstance(block.published, dict):
        notes.append(say("tables.other_protocol"))
    rows: list[Row] = [[*row] for row in zip(*values, strict=True)]
    legend = say("tables.one_column_legend", study.metrics)
    return table(
        "chosen settings",
        header,
        rows,
        legend=legend,
        notes=notes,
        footer=footer if len(rows) > len(footer) else [],
    )


def _has_choices(comparison: Comparison) -> bool:
    results = comparison.results
    return len(results.columns) == 1 or any(cell.searched or cell.start_sets for cell in results.cells)


@kind("chosen", when=_has_choices, printed="first")
def chosen(results: Results, comparison: Comparison) -> Iterator[Table]:
    if len(results.columns) == 1:
        yield _one_column(results, comparison)
        return
    texts = [
        ", ".join(f"{name}={main_text(value)}" for name, value in setting.items() if value != NO_VALUE)
        or NO_VALUE
        for setting in _settings(results)
    ]
    metrics = results.study.metrics
    columns = [
        *map(results.of_cells, ("row", "column")),
        texts,
        *(cell_values(results, metric) for metric in metrics),
    ]
    header = ["Dataset", "Column", "Setting", *(metric.label for metric in metrics)]
    legend = say("tables.no_setting") if NO_VALUE in texts else ""
    yield table(
        "chosen settings",
        header,
        [[*row] for row in zip(*columns, strict=True)],
        legend=legend,
        is_folded=True,
    )


def _can_choose_fairly(comparison: Comparison) -> bool:
    cells = comparison.results.cells
    return any(comparison.study.protocol_of(cell) == "fair" for cell in cells) and any(
        cell.searched for cell in cells
    )


def _with_own_settings(results: Results) -> Results:
    """A variant that inherits a tuned setting was trained under one rule only."""
    return results.where(lambda cell: bool(cell.searched) or not cell.tuned_by)


@kind(
    "selection",
    when=_can_choose_fairly,
    scope=_with_own_settings,
    at_one_share=True,
    fits="by other rules",
    printed="always",
)
def selection(results: Results, comparison: Comparison) -> Iterator[Table]:
    """Each column under each selection rule, on the same datasets and the same test rows."""
    main, tried = comparison.main, {cell.column: cell.tried for cell in results.cells}
    by_rule = {rule: average_values(comparison.under(rule), results.columns) for rule in RULE_HEADINGS}
    rows: list[Row] = []
    for at, (column, count) in enumerate(tried.items()):
        leak = main.sign * (by_rule["test"][at].number - by_rule["label-free"][at].number)
        rows.append([column, Value.count(count), *(values[at] for values in by_rule.values()), Value(leak)])
    notes = [coverage(results, main, ranks=False)]
    for rule, heading in RULE_HEADINGS.items():
        other = comparison.under(rule)
        if lacking := [column for column in tried if column in main.columns and column not in other.columns]:
            there = other.among(lacking)
            usual = main.on(there.datasets).means if set(there.datasets) <= set(main.datasets) else {}
            means = [
                (results.study.label(name), mean, usual[name])
                for name, mean in there.means.items()
                if name in usual
            ]
            notes.append(say("tables.rule_apart", heading, len(there.datasets), means))
    is_adaptive = any(cell.sampler in ("optuna", "halving") for cell in results.cells)
    header = ["Column", "Settings", *RULE_HEADINGS.values(), "Leak"]
    basis = say("method.protocol_alone", Method(results).protocols)
    yield table(
        "what test labels add",
        header,
        rows,
        say("tables.selection", main, is_adaptive),
        notes=notes,
        basis=basis,
    )


def shown_searches(results: Results) -> list[str]:
    """Figures are slow, so unasked a study of many searches shows only those of users' own methods."""
    block, searches = results.study.block, {cell.column: cell for cell in results.cells if cell.searched}
    if "search" in block.figures or "importance" in block.tables or len(results.columns) == 1:
        return list(searches)
    # A search that gives a start is shown in the study that it belongs to.
    own = [column for column, cell in searches.items() if column not in block.controls and not cell.tuned_by]
    if block.leaderboard or len(own) > _MOST_UNASKED_SEARCHES:
        return [column for column in own if is_a_users_method(searches[column])]
    return own


@kind("importance")
def importance(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [
        [column, parameter, Value.formatted(share, ".0%"), Value.count(found.searches)]
        for column in shown_searches(results)
        if (found := comparison.importance(column))
        for parameter, share in found.shares.items()
    ]
    if rows:
        caption = say("tables.importance", results.study.metric, BEST_SHARE, MOST_SEARCHES)
        yield table(
            "which parameters matter",
            ["Column", "Parameter", "Importance", "Datasets"],
            rows,
            caption,
            is_folded=True,
        )
