"""What learned masks do: how much they hide, and what is lost without them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.rules import NEGLIGIBLE, difference
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import over_seeds, table
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.wording import say

_HIDDEN_BELOW = 0.01  # A mean mask under this lets next to nothing through.


def _checked_columns(results: Results) -> set[str]:
    return set(results.chosen.dropna(subset="flat_mask_auc_pr")["column"])


def _with_masks(results: Results) -> Results:
    columns = _checked_columns(results)
    return results.where(lambda cell: cell.column in columns)


# Unasked, only where one column has masks: a study of many variants would repeat it.
@kind("masks", when=lambda comparison: len(_checked_columns(comparison.results)) == 1, scope=_with_masks)
def masks(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, flat = results.study, results.by_seed("flat_mask_auc_pr")
    learned = np.where(np.isnan(flat), np.nan, results.by_seed("auc_pr"))
    names, warnings = results.of_cells("row"), results.of_cells("warning")
    is_complete, is_checked = np.array(results.of_cells("problem")) == "", np.isfinite(flat).any(axis=1)
    rows: list[Row] = []
    changes = []
    for at in np.flatnonzero(is_complete & is_checked):
        cell, change = results.cells[at], over_seeds(flat[at] - learned[at], is_gap=True)
        mean, spread = (over_seeds(results.by_seed(name)[at]).number for name in ("mask_mean", "mask_sd"))
        ours = over_seeds(learned[at], warning=warnings[at], cell=(study.name, names[at], cell.column))
        reading = say("tables.masks_reading", mean < _HIDDEN_BELOW, change.number, NEGLIGIBLE)
        rows.append(
            [
                names[at],
                cell.column,
                Value.formatted(mean, ".3f"),
                Value.formatted(spread, ".3f"),
                ours,
                over_seeds(flat[at]),
                change,
                reading,
            ]
        )
        changes.append((cell.column, cell.dataset, change.number))
    notes = []
    by_column = pd.DataFrame(changes, columns=["column", "dataset", "flat"]).groupby("column", sort=False)
    for column, own in by_column if len(results.by_share) == 1 else ():
        by_dataset = own.groupby("dataset")[["flat"]].mean().assign(learned=0.0)
        notes.append(say("tables.flat_masks", study.label(column), difference(by_dataset, "flat", "learned")))
    unchecked = [study.label(names[at]) for at in np.flatnonzero(is_complete & ~is_checked)]
    seeds = np.compress(np.isnan(flat[is_complete & is_checked]).any(axis=0), results.seeds).tolist()
    notes.append(say("tables.unchecked_masks", unchecked, seeds))
    header = ["Dataset", "Column", "Mask mean", "Mask sd", "AUC-PR", "Flat AUC-PR", "Change", "The masks"]
    is_listed = "masks" in study.block.tables
    yield table(
        "what the masks do",
        header,
        rows,
        say("tables.masks", NEGLIGIBLE),
        notes=notes,
        group="tables" * is_listed,
        is_folded=not is_listed,
    )
