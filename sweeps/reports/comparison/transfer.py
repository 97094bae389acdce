"""Whether the setting that does best on other datasets beats the default and the label-free choice."""

import pandas as pd

from sweeps.reports.comparison.compared import Comparison
from sweeps.reports.comparison.rules import Difference, corrected, difference
from sweeps.reports.results import UNTUNED
from sweeps.store.records import Cell

RULES = (UNTUNED, "label-free", "transfer")  # These need no label of the dataset.


def searches(comparison: Comparison) -> list[str]:
    """The columns that tried the same settings everywhere. Those that share one search count once."""
    by_column: dict[str, Cell] = {}
    for cell in comparison.results.by_share[comparison.main.share].cells:
        if cell.tried > 1 and cell.keys and cell.sampler in ("grid", "random") and not cell.tuned_by:
            by_column.setdefault(cell.column, cell)
    first_columns = {tuple(cell.keys[0]): column for column, cell in reversed(by_column.items())}
    columns = [column for column in by_column if column in first_columns.values()]
    if not columns or len(comparison.main.datasets) < 2:
        return []
    return [column for column in columns if column in comparison.under("transfer").columns]


def leads(comparison: Comparison, columns: list[str]) -> list[Difference]:
    """Transfer against each other rule. The columns are averaged first, since they share their datasets."""
    complete = [rule for rule in RULES if set(columns) <= set(comparison.under(rule).columns)]
    merits = pd.DataFrame({rule: comparison.under(rule).merits[columns].mean(axis=1) for rule in complete})
    return corrected([difference(merits, "transfer", rule) for rule in complete if rule != "transfer"])


def against_the_default(comparison: Comparison, column: str) -> tuple[int, int]:
    """Transfer's wins and losses."""
    return next(
        ((own.wins, own.losses) for own in leads(comparison, [column]) if own.rival == UNTUNED), (0, 0)
    )
