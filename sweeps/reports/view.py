"""One study's results after selection. Every table and figure starts from here."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.captions import Captions
from sweeps.reports.joining import JoinedStudy
from sweeps.reports.matrix import Matrix, Measured, matrix_of
from sweeps.reports.stored import StoredFits
from sweeps.store.records import Cell
from sweeps.store.selection import chosen_keys
from sweeps.studies.report_block import METRICS, Marked

UNTUNED = "untuned"
Artifacts = dict[str, dict[str, np.ndarray]]


class StudyView:
    def __init__(self, study: JoinedStudy, stored: StoredFits, metrics: Sequence[str] = ()) -> None:
        self.study, self.record, self.block, self.stored = study, study.record, study.block, stored
        self.asked_metrics = list(metrics or self.record.definition.get("metrics", ["auc_pr", "auc_roc"]))
        self.main_metric = self.asked_metrics[0]  # Ranks and tests use it.
        self.metrics = {metric: label for metric, label in METRICS.items() if metric in self.asked_metrics}
        self.columns = list(dict.fromkeys(cell.column for cell in self.record.cells))
        self._by_rule: dict[str, list[Measured]] = {}
        self._narrowed: dict[frozenset[str], StudyView] = {frozenset(self.columns): self}

    def only(self, columns: Collection[str]) -> "StudyView":
        """With just these columns, if any of them ran."""
        kept = frozenset(self.columns).intersection(columns) or frozenset(self.columns)
        if kept not in self._narrowed:
            cells = [cell for cell in self.record.cells if cell.column in kept]
            datasets = {cell.dataset for cell in cells}
            facts = {name: facts for name, facts in self.record.datasets.items() if name in datasets}
            study = replace(self.study, record=replace(self.record, cells=cells, datasets=facts))
            self._narrowed[kept] = StudyView(study, self.stored, self.asked_metrics)
        return self._narrowed[kept]

    def without_controls(self) -> "StudyView":
        return self.only(set(self.columns) - set(self.block.controls))

    def narrowed(self, kind: str) -> "StudyView":
        """With the columns that this kind of table or figure shows. A numbered one has no controls."""
        style = self.block.tables.get(kind) or self.block.figures.get(kind)
        if style and style.columns:
            return self.only(style.columns)
        return self.without_controls() if style and style.number else self

    def label(self, name: str) -> str:
        """The name to show for a column, a dataset, or a row made of several."""
        if name not in self.block.names and ", " in name:
            return ", ".join(map(self.label, name.split(", ")))
        shown = self.block.names.get(name, name)
        return shown.text if isinstance(shown, Marked) else shown

    @cached_property
    def text(self) -> Captions:
        return Captions(self.study, self.stored, self.measured(), self.label)

    @cached_property
    def results_digest(self) -> str:
        """Changes whenever a figure of the whole study might."""
        record = self.record
        fits = [
            (key, self.stored.get(key, "finished_at"), self.stored.status(key))
            for key in sorted(record.keys())
        ]
        state = record.cells, list(record.datasets), record.select, self.asked_metrics, fits
        return hashlib.sha256(repr(state).encode()).hexdigest()

    @property
    def compares_methods(self) -> bool:
        return len({cell.method for cell in self.record.cells}) > 1

    def measured(self, rule: str | None = None) -> list[Measured]:
        """Under the run's own rule, another one, or `UNTUNED`: one setting for all datasets."""
        rule = rule or self.record.select
        if rule not in self._by_rule:
            self._by_rule[rule] = [self._measure(cell, rule) for cell in self.record.cells]
        return self._by_rule[rule]

    def matrix(self, metric: str, rule: str | None = None) -> Matrix:
        return self.arrange(((item.row, item.cell.column, item) for item in self.measured(rule)), metric)

    def arrange(self, placed: Iterable[tuple[str, Any, Measured]], metric: str) -> Matrix:
        order = {name: at for at, name in enumerate(self.record.datasets)}
        return matrix_of(placed, metric, lambda item: order[item.cell.dataset])

    @cached_property
    def dataset_means(self) -> pd.DataFrame:
        """The main metric by dataset. Its scenarios are averaged, since they are not independent."""
        means = self.matrix(self.main_metric).shared_means()
        return means.groupby({item.row: item.cell.dataset for item in self.measured()}, sort=False).mean()

    @cached_property
    def anomaly_rates(self) -> dict[str, float]:
        """Among each row's test rows: the AUC-PR and F1 of guessing."""
        rates: dict[str, float] = dict.fromkeys(self.matrix(self.main_metric).rows, np.nan)
        for item in self.measured():
            if known := list(filter(None, (self.stored.get(key, "anomaly_rate") for key in item.keys))):
                rates[item.row] = float(np.mean(known))
        return rates

    def _measure(self, cell: Cell, rule: str) -> Measured:
        results, n_seeds = self.stored.results, len(self.record.seeds)

        def share(count: int, state: str) -> str:
            return state if count == n_seeds else f"{count} of {n_seeds} {state}"

        keys = cell.untuned_keys if rule == UNTUNED else chosen_keys(rule, cell, results)
        statuses = [self.stored.status(key) for key in keys] or ["missing"] * n_seeds
        by_seed = {metric: np.full(n_seeds, np.nan) for metric in METRICS}
        for seed, (key, status) in enumerate(zip(keys, statuses, strict=False)):
            for metric, values in by_seed.items() if status == "ok" else ():
                values[seed] = getattr(results[key], metric)
        problems = [share(n, status) for status, n in Counter(statuses).items() if status != "ok"]
        # A choice among too few candidates is provisional, even if the chosen fits are sound.
        unfinished = any(
            self.stored.status(key) in ("missing", "failed") for keys_ in cell.keys for key in keys_
        )
        if not problems and rule != UNTUNED and (unfinished or cell.waiting):
            problems = ["search unfinished"]
        stalled = sum(self.stored.status(key) == "ok" and self.stored.learned(key) is False for key in keys)
        return Measured(
            cell, keys, by_seed, ", ".join(problems), share(stalled, "did not learn") if stalled else ""
        )
