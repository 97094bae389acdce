"""Whether the setting that does best on other datasets beats the default and the label-free choice."""

from dataclasses import dataclass

import pandas as pd

from sweeps.reports.differences import Difference, corrected, difference
from sweeps.reports.view import UNTUNED, StudyView
from sweeps.store.records import Cell
from sweeps.values import Params

DEFAULT, LABEL_FREE, TRANSFER = "Default", "Label-free", "Transfer"
_RULES = {DEFAULT: UNTUNED, LABEL_FREE: "label-free", TRANSFER: "transfer"}


@dataclass(frozen=True)
class Transfer:
    """One search, under the three rules that need no label of the dataset."""

    cell: Cell  # Any of its column's
    merits: pd.DataFrame  # Datasets by rules, where all rules that apply are complete
    setting: Params  # The best over all datasets, which is the one to take to a new dataset


def _searches(view: StudyView) -> list[Cell]:
    """A cell of each column that tried the same settings everywhere. Columns with one search count once."""
    by_column: dict[str, Cell] = {}
    for cell in view.record.cells:
        if cell.tried > 1 and cell.keys and cell.sampler in ("grid", "random") and not cell.tuned_by:
            by_column.setdefault(cell.column, cell)
    by_search: dict[tuple[str, ...], Cell] = {}
    for cell in by_column.values():
        by_search.setdefault(tuple(cell.keys[0]), cell)
    return list(by_search.values())


def _winning_setting(view: StudyView, cell: Cell) -> Params:
    pick = view.selection.best_elsewhere(cell, without=None)
    keys = [own.keys[0][pick] for own in view.record.cells if own.column == cell.column and own.keys]
    params = next(view.stored.params(key) for key in keys if key in view.stored.results)
    return {name: params[name] for name in cell.searched if name in params}


def transfers(view: StudyView) -> list[Transfer]:
    searches = _searches(view)
    if not searches:
        return []
    searched = view.only([cell.column for cell in searches])
    by_rule = {name: searched.merits(rule) for name, rule in _RULES.items()}
    found = []
    for cell in searches:
        merits = pd.DataFrame({name: table[cell.column] for name, table in by_rule.items()})
        merits = merits.dropna(axis=1, how="all").dropna()
        if TRANSFER in merits and len(merits) > 1:
            found.append(Transfer(cell, merits, _winning_setting(view, cell)))
    return found


def overall(found: list[Transfer]) -> list[Difference]:
    """Transfer against each other rule. Methods are averaged first, since they share their datasets."""
    merits = pd.concat([transfer.merits for transfer in found]).dropna(axis=1).groupby(level=0).mean()
    return corrected(
        [difference(merits, TRANSFER, rival) for rival in (DEFAULT, LABEL_FREE) if rival in merits]
    )
