"""What selection picked, what each rule would have picked, and which parameters mattered."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from sweeps.fits import PAPER_PROTOCOLS
from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.importance import BEST_SHARE, MOST_SEARCHES, is_number
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import Columns, anomaly_rates, average_values, cell_values, coverage, table
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.output.table import main_text
from sweeps.reports.results import UNTUNED, Results
from sweeps.reports.results.published import MAIN_TABLES, printed_values
from sweeps.reports.results.study import is_a_users_method, with_share
from sweeps.reports.wording import say, sentences
from sweeps.values import distinct, value_text

_RULES = {
    UNTUNED: "Default",
    "auto": "Auto",
    "label-free": "Label-free",
    "validation": "Validation",
    "test": "Test-picked",
}
_SYMBOLS = {"diversity_weight": "λ"}
_WEIGHTS = "Weights in the blend"
_MOST_UNASKED_SEARCHES = 6


def _chosen_value(by_seed: list[dict[str, Any]], name: str, tried: list[Any]) -> str | Value:
    """One value, or one for each seed where they differ."""
    texts = [value_text(setting[name], tried) if name in setting else NO_VALUE for setting in by_seed]
    value: Any = by_seed[0].get(name)
    if len(set(texts)) > 1 or not is_number(value):
        return " / ".join(texts) if len(set(texts)) > 1 else texts[0]
    is_long = len(texts[0]) > len(f"{value:g}") + 2  # One drawn from a range has 17 digits.
    return Value(value, text=f"{value:g}" if is_long else texts[0], csv_text=texts[0])


def _settings(results: Results) -> Iterator[dict[str, str | Value]]:
    """For each cell: the values that a search or its start set for this dataset, or a blend's weights."""

    @cache
    def tried(column: str, name: str) -> list[Any]:
        return distinct(setting[name] for setting in results.settings_tried[column] if name in setting)

    is_sound = results.by_seed("status") == "ok"
    by_cell = zip(results.cells, results.by_seed("key"), results.by_seed("setting"), is_sound, strict=True)
    for cell, keys, by_seed, sound in by_cell:
        n_seeds = len(results.seeds_of(cell))
        if blend := results.blend_text(cell, keys[:n_seeds]):
            yield {_WEIGHTS: blend}
            continue
        names, settings = cell.searched or cell.start_sets, by_seed[:n_seeds] if sound.any() else [{}]
        yield {name: _chosen_value(settings, name, tried(cell.column, name)) for name in names}


def _blend_legend(settings: list[dict[str, str | Value]], results: Results) -> str:
    return say("tables.blend_legend", results.seeds) if any(_WEIGHTS in own for own in settings) else ""


def _one_column(results: Results, comparison: Comparison) -> Table:
    """A method alone in its study stands beside its cells in the paper's main tables."""
    study, cells, settings = results.study, results.cells, list(_settings(results))
    block = MAIN_TABLES if not study.block.published and cells[0].column == cells[0].method else study.block
    paper = {metric.label: np.array(printed_values(block, metric.name, cells)) for metric in study.metrics}
    paper = {label: numbers for label, numbers in paper.items() if np.isfinite(numbers).any()}
    names, rates = dict.fromkeys(name for setting in settings for name in setting), anomaly_rates(results)
    columns: list[tuple[str, Any]] = [("Dataset", results.of_cells("row"))]
    columns += [(_SYMBOLS.get(name, name), [own.get(name, NO_VALUE) for own in settings]) for name in names]
    columns += [(metric.label, cell_values(results, metric)) for metric in study.metrics]
    columns += [(f"Published {label}", map(Value, numbers)) for label, numbers in paper.items()]
    columns.append(("Chance", [Value(rates[own.row]) for own in results.by_cell]))
    legend = sentences(say("tables.one_column_legend", study.metrics), _blend_legend(settings, results))
    made = table("chosen settings", columns, legend=legend)
    for share, standings in comparison.by_share().items():
        counted = [cell.dataset in standings.datasets and cell.train_contamination == share for cell in cells]
        means = [average_values(comparison.by_share(own)[share], results.columns)[0] for own in study.metrics]
        means += [Value(numbers[counted].mean() if any(counted) else math.nan) for numbers in paper.values()]
        made.footer.append([with_share("Average", share), *[""] * len(names), *means, ""])
        made.notes.append(coverage(results, standings, ranks=False))
    if paper and study.record.protocol not in PAPER_PROTOCOLS and not isinstance(block.published, dict):
        made.notes.append(say("tables.other_protocol"))
    return made if len(made.rows) > len(made.footer) else replace(made, footer=[])


def _has_choices(comparison: Comparison) -> bool:
    cells = comparison.results.cells
    return len(comparison.results.columns) == 1 or any(c.searched or c.start_sets or c.blends for c in cells)


@kind("chosen", when=_has_choices, printed="first")
def chosen(results: Results, comparison: Comparison) -> Iterator[Table]:
    if len(results.columns) == 1:
        yield _one_column(results, comparison)
        return
    texts, settings = [], list(_settings(results))
    for setting in settings:
        pairs = [f"{name}={main_text(value)}" for name, value in setting.items() if value != NO_VALUE]
        texts.append(setting.get(_WEIGHTS) or ", ".join(pairs) or NO_VALUE)
    columns: Columns = {
        "Dataset": results.of_cells("row"),
        "Column": results.of_cells("column"),
        "Setting": texts,
    }
    columns |= {metric.label: cell_values(results, metric) for metric in results.study.metrics}
    legend = sentences(
        say("tables.no_setting") if NO_VALUE in texts else "", _blend_legend(settings, results)
    )
    yield table("chosen settings", columns, legend=legend, is_folded=True)


def _is_fair_search(comparison: Comparison) -> bool:
    cells = comparison.results.cells
    return "fair" in map(comparison.study.protocol_of, cells) and any(cell.searched for cell in cells)


@kind("selection", when=_is_fair_search, at_one_share=True, fits="by other rules", printed="always")
def selection(results: Results, comparison: Comparison) -> Iterator[Table]:
    """Each column under each selection rule, on the same datasets and the same test rows."""
    # A variant that inherits a tuned setting was trained under one rule only.
    tried = {cell.column: cell.tried for cell in results.cells if cell.searched or not cell.tuned_by}
    has_blends = any(cell.blends for cell in results.cells)
    main, by_rule = (
        comparison.main,
        {rule: comparison.under(rule) for rule in _RULES if has_blends or rule != "auto"},
    )
    honest = "auto" if has_blends else "label-free"
    columns: Columns = {"Column": tried, "Settings": map(Value.count, tried.values())}
    columns |= {_RULES[rule]: average_values(own, [*tried]) for rule, own in by_rule.items()}
    leaks = main.sign * (pd.Series(by_rule["test"].means) - pd.Series(by_rule[honest].means))
    columns["Leak"] = [Value(leaks.get(name, math.nan)) for name in tried]
    notes = [coverage(results, main, ranks=False)]
    for rule, own in by_rule.items():
        if lacking := [name for name in tried if name in main.columns and name not in own.columns]:
            there = own.among(lacking).on(main.datasets)
            notes.append(
                say("tables.rule_apart", _RULES[rule], results.study, there, main.on(there.datasets))
            )
    caption = say(
        "tables.selection", main, honest, any(cell.sampler in ("optuna", "halving") for cell in results.cells)
    )
    basis = say("method.protocol_alone", Method(results).protocols)
    yield table("what test labels add", columns, caption, notes=notes, basis=basis)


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


@kind("importance", is_folded=True)
def importance(results: Results, comparison: Comparison) -> Iterator[Table]:
    rows: list[Row] = [
        [column, parameter, Value.formatted(share, ".0%"), Value.count(found.searches)]
        for column in shown_searches(results)
        if (found := comparison.importance(column))
        for parameter, share in found.shares.items()
    ]
    if rows:
        caption = say("tables.importance", results.study.metric, BEST_SHARE, MOST_SEARCHES)
        yield Table(
            "", "which parameters matter", caption, ["Column", "Parameter", "Importance", "Datasets"], rows
        )
