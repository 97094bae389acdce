"""Two runs, stores or columns side by side: each difference beside the noise, and paired tests."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.joining import join_runs, place
from sweeps.reports.matrix import Measured
from sweeps.reports.statistics import FEWEST_DATASETS, SIGNIFICANCE, compare_pair
from sweeps.reports.table import Row, Table, Value, counted, some
from sweeps.reports.view import StudyView
from sweeps.store.records import RunRecord
from sweeps.studies.report_block import METRICS

Pairs = list[tuple[Measured, Measured]]


def _same_cells(first: StudyView, second: StudyView) -> Pairs:
    before = {place(item.cell): item for item in first.measured()}
    return [(before[place(item.cell)], item) for item in second.measured() if place(item.cell) in before]


def previous_version(latest: StudyView, runs: list[RunRecord]) -> StudyView:
    """The study as it last stood with other results in some cell."""
    name = latest.record.name
    for count in range(len(runs) - 1, 0, -1):
        if name in (record.name for record in runs[count - 1].studies):
            study = join_runs(runs[:count], latest.stored).studies.get(name)
            earlier = StudyView(study, latest.stored) if study else latest
            if any(old.keys != new.keys and not old.problem for old, new in _same_cells(earlier, latest)):
                return earlier
    raise InputError(
        f"No earlier run of {name} has other results for the same cells. "
        "Give a second store, or two of its columns with --column."
    )


@dataclass
class Comparison:
    first: StudyView
    second: StudyView
    metric: str
    columns: tuple[str, str] | None = None  # Without them, each column is compared with itself.

    def _pairs(self) -> Pairs:
        if self.metric not in METRICS:
            raise unknown_name("metric", self.metric, METRICS)
        if self.columns is None:
            pairs = _same_cells(self.first, self.second)
            changed = {new.cell.column for old, new in pairs if old.keys != new.keys}
            pairs = [pair for pair in pairs if pair[1].cell.column in changed] or pairs
        else:
            for view, column in zip((self.first, self.second), self.columns, strict=True):
                if column not in view.columns:
                    raise unknown_name("column", column, view.columns)
            before = {item.row: item for item in self.first.only(self.columns[:1]).measured()}
            after = self.second.only(self.columns[1:]).measured()
            pairs = [(before[item.row], item) for item in after if item.row in before]
        if not pairs:
            raise InputError(
                "The two have no column and dataset in common. Name a column of each with --column."
            )
        return pairs

    def _seed_p(self, old: Measured, new: Measured) -> float:
        """A paired t-test over the seeds that both have."""
        from scipy import stats

        before = pd.Series(old.by_seed[self.metric], self.first.record.seeds)
        gaps = (pd.Series(new.by_seed[self.metric], self.second.record.seeds) - before).dropna()
        return float(stats.ttest_1samp(gaps, 0).pvalue) if len(gaps) > 1 and np.ptp(gaps) > 1e-9 else math.nan

    def frame(self) -> pd.DataFrame:
        """One row per pair of cells. `p_datasets` is its column's Wilcoxon test over datasets."""
        rows = []
        for old, new in self._pairs():
            before, after = old.value(self.metric), new.value(self.metric)
            problem = "; ".join(filter(None, [before.problem, after.problem]))
            rows.append(
                {
                    "column": " to ".join(dict.fromkeys([old.cell.column, new.cell.column])),
                    "dataset": new.cell.dataset,
                    "row": new.row,
                    "first": before.number,
                    "first_sd": before.spread,
                    "second": after.number,
                    "second_sd": after.spread,
                    "difference": math.nan if problem else after.number - before.number,
                    "spread": math.sqrt((before.spread**2 + after.spread**2) / 2),
                    "p_seeds": math.nan if problem else self._seed_p(old, new),
                    "problem": problem,
                }
            )
        frame = pd.DataFrame(rows)
        tests = {
            name: compare_pair(_by_dataset(group), "second", "first").p
            for name, group in frame.groupby("column")
        }
        return frame.assign(p_datasets=frame["column"].map(tests))

    def tables(self) -> list[Table]:
        return [self._table(name, group) for name, group in self.frame().groupby("column", sort=False)]

    def _table(self, name: str, frame: pd.DataFrame) -> Table:
        rows: list[Row] = [
            [
                row["row"],
                Value(row["first"], row["first_sd"]),
                Value(row["second"], row["second_sd"]),
                Value(row["difference"], problem=row["problem"], is_gap=True),
                Value(row["spread"]),
                Value.formatted(row["p_seeds"], ".2g"),
            ]
            for row in frame.to_dict("records")
        ]
        means = _by_dataset(frame)
        first, second = means.mean()
        footer: list[Row] = [
            ["Average", Value(first), Value(second), Value(second - first, is_gap=True), "", ""]
        ]
        pair = compare_pair(means, "second", "first")
        verdict = f"The second is ahead on {counted(pair.wins, 'dataset')}, "
        verdict += f"level on {pair.ties} and behind on {pair.losses}. "
        if math.isnan(pair.p):
            verdict += f"Too few datasets for a test over them, which needs {FEWEST_DATASETS}."
        else:
            significant = "significant" if pair.p < SIGNIFICANCE else "not significant"
            verdict += f"That is {significant} (Wilcoxon's signed-rank test, p = {pair.p:.3g})."
        notes = [
            "Spread is the pooled standard deviation over seeds; p is a paired t-test over them.",
            *(
                f"{side} (run {view.study.runs[0].id}): {view.text.caption}"
                for side, view in (("First", self.first), ("Second", self.second))
            ),
        ]
        datasets = self.first.record.datasets, self.second.record.datasets
        if other_data := some(name for name in frame["dataset"] if datasets[0][name] != datasets[1][name]):
            notes.append(f"The data itself differs for {other_data}.")
        if self.first.record.protocol != self.second.record.protocol:
            notes.append("The protocols differ, and so do the test rows.")
        header = ["Dataset", "First", "Second", "Difference", "Spread", "p"]
        return Table("comparison", f"{name}: {METRICS[self.metric]}", verdict, header, rows, notes, footer)


def _by_dataset(frame: pd.DataFrame) -> pd.DataFrame:
    """Scenarios on one dataset are averaged, since they are not independent."""
    return frame.dropna(subset="difference").groupby("dataset")[["first", "second"]].mean()
