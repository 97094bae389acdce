"""What each column cost: fitting the chosen settings, tuning, and scoring."""

import math

import pandas as pd

from sweeps.reports.joined_study import keys_of
from sweeps.reports.stored import StoredFits
from sweeps.reports.view import StudyView
from sweeps.store.records import Cell

SHIPPED_TIMES = (
    "Shipped times were measured while other work shared the processor, so they are only a rough guide."
)


def timed_rows(view: StudyView) -> list[str]:
    """Those that the averages cover, so that every column is timed on the same data."""
    matrix = view.matrix()
    return matrix.shared_means().index.tolist() or matrix.rows


def _led_to(cell: Cell, key: str, stored: StoredFits) -> bool:
    """A tuning stage serves all its variants, but a lower rung of halving only its own cell."""
    if cell.tuned_by:
        return cell.tuned_by == "tuning"
    scenario = stored.get(key, "train_contamination") or 0, stored.get(key, "anomaly_type")
    same_axes = all(stored.params(key).get(name) == value for name, value in cell.axes.items())
    return cell.tried > 1 and same_axes and scenario == (cell.train_contamination or 0, cell.anomaly_type)


def _total(stored: StoredFits, keys: set[str], column: str) -> float:
    return math.fsum(stored.metric(key, column) for key in keys if stored.get(key, "fit_seconds") is not None)


def column_seconds(view: StudyView) -> pd.DataFrame:
    """Totals over `timed_rows` and all seeds. Scoring is NaN where a fit has no such time stored.

    An ensemble costs what its members do. `transfer` costs no tuning, which the other datasets have done.
    """
    stored, rows = view.stored, set(timed_rows(view))
    earlier_stages: dict[tuple[str, str], list[str]] = {}
    for key in view.record.tuning_keys:
        earlier_stages.setdefault((stored.get(key, "method"), stored.get(key, "dataset")), []).append(key)

    chosen: dict[str, set[str]] = {column: set() for column in view.columns}
    tried: dict[str, set[str]] = {column: set() for column in view.columns}
    for item in view.measured():
        if item.row not in rows:
            continue
        column = item.cell.column
        for cell in view.study.trained_cells(item.cell):
            chosen[column].update(item.keys if cell is item.cell else view.selection.keys(cell))
            if view.study.rule_of(cell) != "transfer":
                earlier = earlier_stages.get((cell.method, cell.dataset), ())
                tried[column].update(keys_of(cell), (key for key in earlier if _led_to(cell, key, stored)))

    totals = {
        "fitting": [_total(stored, keys, "fit_seconds") for keys in chosen.values()],
        "tuning": [_total(stored, tried[column] - keys, "fit_seconds") for column, keys in chosen.items()],
        "scoring": [_total(stored, keys, "score_seconds") for keys in chosen.values()],
    }
    return pd.DataFrame(totals, view.columns)


def seconds_per_fit(view: StudyView) -> pd.DataFrame:
    """`column_seconds` for one dataset and seed."""
    return column_seconds(view) / (len(timed_rows(view)) * len(view.record.seeds))
