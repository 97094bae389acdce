"""What each column cost: fitting the chosen settings, tuning, and scoring."""

import math

import pandas as pd

from sweeps.reports.joining import keys_of
from sweeps.reports.view import StudyView
from sweeps.store.records import Cell


def timed_rows(view: StudyView) -> list[str]:
    """Those that the averages cover, so that every column is timed on the same data."""
    matrix = view.matrix(view.main_metric)
    return matrix.shared_means().index.tolist() or matrix.rows


def column_seconds(view: StudyView) -> pd.DataFrame:
    """Totals over `timed_rows` and all seeds. Scoring is NaN where a fit has no such time stored."""
    stored, rows = view.stored, set(timed_rows(view))
    earlier = view.text.earlier_stages

    def led_to(key: str, cell: Cell) -> bool:
        """A tuning stage serves all its variants, but a lower rung of halving only its own cell."""
        scenario = stored.get(key, "train_contamination") or 0, stored.get(key, "anomaly_type")
        same_axes = all(stored.params(key).get(name) == value for name, value in cell.axes.items())
        return bool(cell.tuned_by) or (
            cell.tried > 1 and same_axes and scenario == (cell.train_contamination or 0, cell.anomaly_type)
        )

    chosen: dict[str, set[str]] = {column: set() for column in view.columns}
    tried: dict[str, set[str]] = {column: set() for column in view.columns}
    for item in view.measured():
        if item.row in rows:
            cell = item.cell
            chosen[cell.column].update(item.keys)
            tried[cell.column].update(keys_of(cell))
            tried[cell.column].update(
                k for k in earlier.get((cell.method, cell.dataset), ()) if led_to(k, cell)
            )

    def total(keys: set[str], column: str) -> float:
        seconds = [stored.get(key, column) for key in keys if stored.get(key, "fit_seconds") is not None]
        return math.nan if None in seconds else math.fsum(seconds)

    return pd.DataFrame(
        [
            [
                total(keys, "fit_seconds"),
                total(tried[name] - keys, "fit_seconds"),
                total(keys, "score_seconds"),
            ]
            for name, keys in chosen.items()
        ],
        view.columns,
        ["fitting", "tuning", "scoring"],
    )
