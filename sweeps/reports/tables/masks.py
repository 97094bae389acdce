"""What learned masks do: how much they hide, and what is lost without them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from sweeps.reports.differences import NEGLIGIBLE, difference
from sweeps.reports.matrix import Measured, summarise
from sweeps.reports.table import Row, Table, Value, counted, some
from sweeps.reports.tables.claims import difference_in_words
from sweeps.reports.tables.styling import study_table
from sweeps.reports.view import StudyView
from sweeps.store.records import BUILT_IN_METRICS

_HIDDEN_BELOW = 0.01  # A mean mask under this lets next to nothing through.
_FLAT_MASK_AUC_PR = "flat_mask_auc_pr"


def _over_seeds(view: StudyView, item: Measured, column: str) -> np.ndarray:
    return np.array([view.stored.metric(key, column) for key in item.keys])


def has_check(view: StudyView, item: Measured) -> bool:
    return not np.isnan(_over_seeds(view, item, _FLAT_MASK_AUC_PR)).all()


def _unchecked_seeds(view: StudyView, items: list[Measured]) -> list[int]:
    """Those whose fit lacks the check in any of these cells."""
    lacking = [np.isnan(_over_seeds(view, item, _FLAT_MASK_AUC_PR)) for item in items]
    return [seed for at, seed in enumerate(view.record.seeds) if any(cell[at] for cell in lacking)]


def checked_columns(view: StudyView) -> list[str]:
    return list(dict.fromkeys(item.cell.column for item in view.measured() if has_check(view, item)))


def change_without_masks(view: StudyView, item: Measured) -> Value:
    """In AUC-PR, once every mask is 0.5; over the seeds whose fits hold the check."""
    change = summarise(_over_seeds(view, item, _FLAT_MASK_AUC_PR) - item.by_seed["auc_pr"])
    return replace(change, is_gap=True)


def _reading(mean_mask: float, change: float) -> str:
    if mean_mask < _HIDDEN_BELOW:
        return "they hide everything"
    if change < -NEGLIGIBLE:
        return "they help"
    if change > NEGLIGIBLE:
        return "they hurt"
    return "they change little"


def _overall(view: StudyView, column: str, items: list[Measured]) -> str:
    changes = pd.Series([change_without_masks(view, item).number for item in items])
    by_dataset = changes.groupby([item.cell.dataset for item in items]).mean()
    pair = difference(pd.DataFrame({"flat": by_dataset, "learned": 0.0}), "flat", "learned")
    return (
        f"Over {counted(pair.datasets, 'dataset')}, flat masks change the AUC-PR of {view.label(column)} by "
        f"{difference_in_words(pair)}."
    )


def masks_table(view: StudyView) -> Table:
    columns = checked_columns(view)
    items = [item for item in view.measured() if item.cell.column in columns and not item.problem]
    checked = [item for item in items if has_check(view, item)]
    rows: list[Row] = []
    for item in checked:
        flat = _over_seeds(view, item, _FLAT_MASK_AUC_PR)
        learned = summarise(np.where(np.isnan(flat), math.nan, item.by_seed["auc_pr"]), warning=item.warning)
        mean, spread = (summarise(_over_seeds(view, item, name)).number for name in ("mask_mean", "mask_sd"))
        change = change_without_masks(view, item)
        rows.append(
            [
                item.row,
                item.cell.column,
                Value.formatted(mean, ".3f"),
                Value.formatted(spread, ".3f"),
                replace(learned, cell=item.name),
                summarise(flat),
                change,
                _reading(mean, change.number),
            ]
        )
    notes = []
    for column in columns:
        own = [item for item in checked if item.cell.column == column]
        if own and len(view.by_share) == 1:
            notes.append(_overall(view, column, own))
    unchecked = [view.label(item.row) for item in items if not has_check(view, item)]
    if unchecked:
        notes.append(f"Fits on {some(unchecked)} were stored without this check.")
    if seeds := _unchecked_seeds(view, checked):
        notes.append(
            f"Fits that were stored without this check are left out (seed {some(map(str, seeds))}), so a "
            "mean here can differ from that in other tables."
        )
    label = BUILT_IN_METRICS["auc_pr"].label
    caption = (
        "A mask of 0 hides a feature and 1 shows it; their mean and standard deviation are over masks, test "
        f"rows and features. Flat is the same trained network with every mask set to 0.5. Masks that lose "
        f"more than {NEGLIGIBLE} that way are said to help, which is a description and no test."
    )
    header = ["Dataset", "Column", "Mask mean", "Mask sd", label, f"Flat {label}", "Change", "The masks"]
    shown = view.only(columns)  # Or its notes would name columns that it does not have.
    return study_table(shown, "masks", "what the masks do", header, rows, caption=caption, notes=notes)
