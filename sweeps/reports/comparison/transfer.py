"""Whether the setting that does best on other datasets beats the default and the choices without labels."""

import pandas as pd

from sweeps.reports.comparison.compared import Comparison
from sweeps.reports.comparison.rules import Difference, corrected, difference
from sweeps.reports.results import UNTUNED
from sweeps.store.records import Cell
from sweeps.values import to_json

RULES = {UNTUNED: "Default", "label-free": "Label-free", "auto": "Auto", "transfer": "Transfer"}


def rules(comparison: Comparison) -> list[str]:
    """Those that need no label of the dataset."""
    return [rule for rule in RULES if rule != "auto" or any(cell.blends for cell in comparison.results.cells)]


def searches(comparison: Comparison) -> list[str]:
    """The columns that tried the same settings everywhere. Those that share one search count once."""
    by_column: dict[str, Cell] = {}
    for cell in comparison.results.by_share[comparison.main.share].cells:
        if cell.tried > 1 and cell.keys and cell.sampler in ("grid", "random") and not cell.tuned_by:
            by_column.setdefault(cell.column, cell)
    # Under a fixed protocol, a rule that holds rows out has other fits of the same settings.
    tried, columns = comparison.results.settings_tried, []
    seen: set[object] = set()
    for column, cell in by_column.items():
        names: set[object] = {tuple(cell.keys[0]), (cell.method, frozenset(map(to_json, tried[column])))}
        if names.isdisjoint(seen):
            columns.append(column)
        seen |= names
    if not columns or len(comparison.main.datasets) < 2:
        return []
    return [column for column in columns if column in comparison.under("transfer").columns]


def leads(comparison: Comparison, columns: list[str]) -> list[Difference]:
    """Transfer against each other rule. The columns are averaged first, since they share their datasets."""
    complete = [rule for rule in rules(comparison) if set(columns) <= set(comparison.under(rule).columns)]
    merits = pd.DataFrame({rule: comparison.under(rule).merits[columns].mean(axis=1) for rule in complete})
    return corrected([difference(merits, "transfer", rule) for rule in complete if rule != "transfer"])


def against_the_default(comparison: Comparison, column: str) -> tuple[int, int]:
    """Transfer's wins and losses."""
    return next(
        ((own.wins, own.losses) for own in leads(comparison, [column]) if own.rival == UNTUNED), (0, 0)
    )
