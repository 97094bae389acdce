"""Two runs, stores or columns side by side: each difference beside the noise, and paired tests."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mcm.errors import InputError, unknown_name
from sweeps.reports.differences import FEWEST_DATASETS, Difference, difference
from sweeps.reports.joined_study import place
from sweeps.reports.joining import join_runs
from sweeps.reports.matrix import Measured, with_share
from sweeps.reports.metrics import metrics_named, sign_of
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.statistics import wilcoxon_p
from sweeps.reports.table import Row, Table, Value, counted, sentences, some
from sweeps.reports.tables.accuracy import directions
from sweeps.reports.tables.claims import difference_in_words
from sweeps.reports.view import StudyView
from sweeps.store.records import Metric, RunRecord

Pairs = list[tuple[Measured, Measured]]


def _same_cells(first: StudyView, second: StudyView) -> Pairs:
    before = {place(item.cell): item for item in first.measured()}
    return [(before[place(item.cell)], item) for item in second.measured() if place(item.cell) in before]


def previous_version(latest: StudyView, runs: list[RunRecord]) -> StudyView:
    """The study as it last stood with other results in some cell."""
    name = latest.record.name
    for count in range(len(runs) - 1, 0, -1):
        if all(record.name != name for record in runs[count - 1].studies):
            continue
        study = join_runs(runs[:count], latest.stored).studies.get(name)
        if study is None:
            continue
        earlier = StudyView(study, latest.stored)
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
    metric_name: str
    columns: tuple[str, str] | None = None  # Without them, each column is compared with itself.

    @cached_property
    def metric(self) -> Metric:
        shared = [
            own for own in self.second.known_metrics.values() if own in self.first.known_metrics.values()
        ]
        for metric in metrics_named([self.metric_name], self.second.record):
            if metric in shared:
                return metric
        raise unknown_name("metric", self.metric_name, [metric.name for metric in shared])

    def _pairs(self) -> Pairs:
        if self.columns is None:
            pairs = _same_cells(self.first, self.second)
            changed = {new.cell.column for old, new in pairs if old.keys != new.keys}
            if changed:
                pairs = [(old, new) for old, new in pairs if new.cell.column in changed]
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

    def _groups(self) -> dict[tuple[str, float | None], Pairs]:
        """By the name of the columns and the share of contamination. Each group has a test of its own."""
        groups: dict[tuple[str, float | None], Pairs] = {}
        for old, new in self._pairs():
            name = " to ".join(dict.fromkeys([old.cell.column, new.cell.column]))
            groups.setdefault((name, new.cell.train_contamination), []).append((old, new))
        return groups

    def _seed_p(self, old: Measured, new: Measured) -> float:
        """A paired t-test over the seeds that both have."""
        from scipy import stats

        before = pd.Series(old.by_seed[self.metric.name], self.first.record.seeds)
        after = pd.Series(new.by_seed[self.metric.name], self.second.record.seeds)
        gaps = (after - before).dropna()
        if len(gaps) < 2 or np.ptp(gaps) < 1e-9:
            return math.nan
        return float(stats.ttest_1samp(gaps, 0).pvalue)

    def _rows(self, name: str, pairs: Pairs) -> pd.DataFrame:
        rows = []
        for old, new in pairs:
            before, after = old.value(self.metric), new.value(self.metric)
            problem = "; ".join(filter(None, [before.problem, after.problem]))
            rows.append(
                {
                    "column": name,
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
        return pd.DataFrame(rows)

    def _test(self, rows: pd.DataFrame, share: float | None) -> Difference:
        """Of the second side's lead. Two columns of one study get the p-value that its report shows."""
        view = self.second
        if self.columns and self.first.record == view.record and self.metric == view.metric:
            return PairTests(view).between(self.columns[1], self.columns[0], share)
        return difference(sign_of(self.metric) * _by_dataset(rows), "second", "first")

    def frame(self) -> pd.DataFrame:
        """One row per pair of cells. docs/comparing.md lists the columns."""
        frames = []
        for (name, share), pairs in self._groups().items():
            rows = self._rows(name, pairs)
            test, wilcoxon = self._test(rows, share), wilcoxon_p(_by_dataset(rows), "second", "first")
            frames.append(
                rows.assign(p_datasets=wilcoxon, lead=test.mean, low=test.low, high=test.high, p=test.p)
            )
        return pd.concat(frames, ignore_index=True)

    def tables(self) -> list[Table]:
        return [self._table(name, share, pairs) for (name, share), pairs in self._groups().items()]

    def _table(self, name: str, share: float | None, pairs: Pairs) -> Table:
        frame = self._rows(name, pairs)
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
        first, second = _by_dataset(frame).mean()
        average: Row = ["Average", Value(first), Value(second), Value(second - first, is_gap=True), "", ""]
        notes = ["Spread is the pooled standard deviation over seeds; p is a paired t-test over them."]
        for side, view in (("First", self.first), ("Second", self.second)):
            notes.append(f"{side} ({_named(view.study.runs[0])}): {view.text.method(spreads=True)}")
        before, after = self.first.record.datasets, self.second.record.datasets
        if other_data := some(name for name in frame["dataset"] if before[name] != after[name]):
            notes.append(f"The data itself differs for {other_data}.")
        if self.first.record.protocol != self.second.record.protocol:
            notes.append("The protocols differ, and so do the test rows.")
        header = ["Dataset", "First", "Second", "Difference", "Spread", "p"]
        title = f"{with_share(name, share)}: {self.metric.label}"
        caption = sentences(directions([self.metric]), _outcome(self._test(frame, share)))
        return Table("comparison", title, caption, header, rows, notes, [average])


def _named(run: RunRecord) -> str:
    name = f" “{run.name}”" if run.name else ""
    commit = f", commit {run.revision}" if run.revision else ""
    return f"run {run.id}{name}{commit}"


def _outcome(pair: Difference) -> str:
    wins = counted(pair.wins, "dataset")
    text = f"The second is ahead on {wins}, level on {pair.ties} and behind on {pair.losses}."
    if not pair.is_tested:
        return f"{text} Too few datasets for a test over them, which needs {FEWEST_DATASETS}."
    significant = "significant" if pair.is_significant else "not significant"
    return f"{text} That is {significant}: its mean lead is {difference_in_words(pair)}."


def _by_dataset(frame: pd.DataFrame) -> pd.DataFrame:
    """A dataset's types of anomaly are averaged, since they are not independent."""
    return frame.dropna(subset="difference").groupby("dataset")[["first", "second"]].mean()
