"""What learned masks do: how much they hide, and what is lost without them."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.rules import NEGLIGIBLE, difference
from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import Columns, formatted, over_seeds, table
from sweeps.reports.output import Table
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
    complete = [own for own in results.by_cell if not own.problem]
    checked = [own for own in complete if np.isfinite(flat[own.Index]).any()]
    at = [own.Index for own in checked]
    means, spreads = (mean_and_spread(results.by_seed(name)[at])[0] for name in ("mask_mean", "mask_sd"))
    changes = [over_seeds(by_seed, is_gap=True) for by_seed in flat[at] - learned[at]]
    readings = zip(means < _HIDDEN_BELOW, (change.number for change in changes), strict=True)
    columns: Columns = {
        "Dataset": [own.row for own in checked],
        "Column": [own.column for own in checked],
        "Mask mean": formatted(means, ".3f"),
        "Mask sd": formatted(spreads, ".3f"),
        "AUC-PR": [over_seeds(learned[own.Index], warning=own.warning) for own in checked],
        "Flat AUC-PR": map(over_seeds, flat[at]),
        "Change": changes,
        "The masks": [say("tables.masks_reading", *reading, NEGLIGIBLE) for reading in readings],
    }
    notes, numbers = [], pd.DataFrame(checked).assign(flat=[change.number for change in changes])
    for column, own in (
        numbers.groupby("column", sort=False) if checked and len(results.by_share) == 1 else ()
    ):
        by_dataset = own.groupby("dataset")[["flat"]].mean().assign(learned=0.0)
        notes.append(say("tables.flat_masks", study.label(column), difference(by_dataset, "flat", "learned")))
    unchecked = study.labels(own.row for own in complete if own.Index not in at)
    unchecked_seeds = compress(results.seeds, results.lacks("flat_mask_auc_pr").iloc[at].any(axis=0))
    notes.append(say("tables.unchecked_masks", unchecked, [*unchecked_seeds]))
    place = {"group": "tables"} if "masks" in study.block.tables else {"is_folded": True}
    yield table("what the masks do", columns, say("tables.masks", NEGLIGIBLE), notes=notes, **place)
