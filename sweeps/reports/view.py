"""One study's results after selection. Every table and figure starts from here."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.captions import Captions
from sweeps.reports.joined_study import EDITIONS, JoinedStudy, keys_of
from sweeps.reports.matrix import Matrix, Measured, matrix_of
from sweeps.reports.metrics import metrics_named, metrics_of, sign_of
from sweeps.reports.stored import StoredFits
from sweeps.store.records import Cell, Metric
from sweeps.store.selection import CRITERIA, Selection, merit
from sweeps.studies.report_block import Marked

UNTUNED = "untuned"
Artifacts = dict[str, dict[str, np.ndarray]]


class StudyView:
    """`metrics` names those to show in place of the study's own."""

    def __init__(self, study: JoinedStudy, stored: StoredFits, metrics: Sequence[str] = ()) -> None:
        self.study = study
        self.record = study.record
        self.block = study.block
        self.stored = stored
        self.known_metrics = metrics_of(self.record)
        self.asked_metrics = metrics_named(metrics, self.record) or self.record.metrics
        self.metric = self.asked_metrics[0]  # Ranks and tests use it.
        # In the paper's order, where several stand side by side
        self.metrics = [metric for metric in self.known_metrics.values() if metric in self.asked_metrics]
        self.columns = list(dict.fromkeys(cell.column for cell in self.record.cells))
        self.selection = Selection(study.whole, stored.results)
        self._parent: StudyView | None = None  # The view that this one is a part of
        self._by_rule: dict[str | None, list[Measured]] = {}
        self._matrices: dict[Metric, Matrix] = {}
        self._narrowed: dict[frozenset[str], StudyView] = {frozenset(self.columns): self}

    def _with_cells(self, cells: list[Cell]) -> "StudyView":
        used = {cell.dataset for cell in cells}
        datasets = {name: facts for name, facts in self.record.datasets.items() if name in used}
        study = replace(self.study, record=replace(self.record, cells=cells, datasets=datasets))
        part = StudyView(study, self.stored, [metric.name for metric in self.asked_metrics])
        part._parent = self
        return part

    def on_datasets(self, datasets: Collection[str]) -> "StudyView":
        return self._with_cells([cell for cell in self.record.cells if cell.dataset in datasets])

    def only(self, columns: Collection[str]) -> "StudyView":
        """With just these columns, if any of them ran."""
        kept = frozenset(self.columns).intersection(columns) or frozenset(self.columns)
        if kept not in self._narrowed:
            self._narrowed[kept] = self._with_cells([c for c in self.record.cells if c.column in kept])
        return self._narrowed[kept]

    def without_controls(self) -> "StudyView":
        return self.only(set(self.columns) - set(self.block.controls))

    def narrowed(self, kind: str) -> "StudyView":
        """With the columns that this kind of table or figure shows. A numbered one has no controls."""
        style = self.block.tables.get(kind) or self.block.figures.get(kind)
        if style and style.columns:
            return self.only(style.columns)
        if style and style.number:
            return self.without_controls()
        return self

    @cached_property
    def by_share(self) -> dict[float | None, "StudyView"]:
        """A view for each share of contamination, lowest first. A study without any has the share None."""
        shares = {cell.train_contamination for cell in self.record.cells}
        if len(shares) == 1:
            return {shares.pop(): self}
        return {
            share: self._with_cells([c for c in self.record.cells if c.train_contamination == share])
            for share in sorted(shares, key=lambda share: share or 0)
        }

    @cached_property
    def at_highest_share(self) -> "StudyView":
        """For what gives each column one number: the highest share that has a complete cell."""
        parts = list(self.by_share.values())
        reached = [part for part in parts if any(not item.problem for item in part.measured())]
        return (reached or parts)[-1]

    @property
    def share(self) -> float | None:
        """Its share of contamination, if it has exactly one."""
        return next(iter(self.by_share)) if len(self.by_share) == 1 else None

    @property
    def title(self) -> str:
        """Its name, with the edition where the store holds two."""
        edition = self.study.edition
        if not edition:
            return self.record.name
        return f"{self.record.name.removesuffix('-' + EDITIONS[edition])} ({edition})"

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
        values = [item.means for item in self.measured()]  # A user's metric may be stored after its fit.
        state = record.cells, list(record.datasets), record.select, self.asked_metrics, fits, values
        return hashlib.sha256(repr(state).encode()).hexdigest()

    @cached_property
    def compares_methods(self) -> bool:
        return len({cell.method for cell in self.record.cells}) > 1

    @cached_property
    def has_shipped_fits(self) -> bool:
        return any(self.stored.get(key, "shipped") for item in self.measured() for key in item.keys)

    @property
    def has_spreads(self) -> bool:
        return len(self.record.seeds) > 1

    def measured(self, rule: str | None = None) -> list[Measured]:
        """Under each cell's own rule, another one, or `UNTUNED`: one setting for all datasets."""
        if rule not in self._by_rule:
            if self._parent is None:
                items = [self._measure(cell, rule) for cell in self.record.cells]
            else:
                own = {id(cell) for cell in self.record.cells}
                items = [item for item in self._parent.measured(rule) if id(item.cell) in own]
            self._by_rule[rule] = items
        return self._by_rule[rule]

    def matrix(self, metric: Metric | None = None) -> Matrix:
        metric = metric or self.metric
        if metric not in self._matrices:
            placed = [(item.row, item.cell.column, item) for item in self.measured()]
            self._matrices[metric] = self.arrange(placed, metric)
        return self._matrices[metric]

    def arrange(self, placed: Iterable[tuple[str, Any, Measured]], metric: Metric) -> Matrix:
        order = {name: at for at, name in enumerate(self.record.datasets)}
        return matrix_of(placed, metric, lambda item: order[item.cell.dataset])

    def merits(
        self, rule: str | None = None, number: Callable[[Measured], float] | None = None
    ) -> pd.DataFrame:
        """The main metric by dataset and column, turned so that higher is better; NaN where incomplete.

        A dataset's types of anomaly are averaged, since they are not independent. `number` gives another
        number in place of each complete cell's own.
        """
        found: dict[tuple[str, str], list[float]] = {}
        for item in self.measured(rule):
            if item.problem:
                value = math.nan
            elif number is None:
                value = item.means[self.metric.name]
            else:
                value = number(item)
            found.setdefault((item.cell.dataset, item.cell.column), []).append(value)
        datasets = list(self.record.datasets)
        grid = [[fmean(found.get((row, column), [math.nan])) for column in self.columns] for row in datasets]
        return sign_of(self.metric) * pd.DataFrame(grid, datasets, self.columns, dtype=float)

    @cached_property
    def shared_merits(self) -> pd.DataFrame:
        """`merits`, on the datasets that every column with any result has completed."""
        return self.merits().dropna(axis=1, how="all").dropna(how="all").dropna()

    @cached_property
    def anomaly_rates(self) -> dict[str, float]:
        """Among each row's test rows: the AUC-PR and F1 of guessing."""
        rates = dict.fromkeys(self.matrix().rows, math.nan)
        for item in self.measured():
            stored = [self.stored.get(key, "anomaly_rate") for key in item.keys]
            known = [rate for rate in stored if rate]
            if known:
                rates[item.row] = fmean(known)
        return rates

    def _is_blind(self, rule: str, keys: list[str]) -> bool:
        """A rule that finds nothing to judge by falls back on the default, which is no choice of its own."""
        return all(math.isnan(merit(rule, key, self.stored.results)) for key in keys)

    def _measure(self, cell: Cell, rule: str | None) -> Measured:
        stored, n_seeds = self.stored, len(self.record.seeds)

        def of_the_seeds(count: int, state: str) -> str:
            return state if count == n_seeds else f"{count} of {n_seeds} {state}"

        keys = cell.untuned_keys if rule == UNTUNED else self.selection.keys(cell, rule)
        statuses = [stored.status(key) for key in keys] or ["missing"] * n_seeds
        sound = {seed: key for seed, key in enumerate(keys) if statuses[seed] == "ok"}
        by_seed = {}
        for name, metric in self.known_metrics.items():
            values = [math.nan] * n_seeds
            for seed, key in sound.items():
                values[seed] = stored.metric(key, metric.column)
            by_seed[name] = np.array(values)
        problems = [of_the_seeds(n, status) for status, n in Counter(statuses).items() if status != "ok"]
        # A choice among too few candidates is provisional, even if the chosen fits are sound.
        unfinished = cell.waiting or any(stored.status(key) in ("missing", "failed") for key in keys_of(cell))
        if unfinished and not problems and rule != UNTUNED:
            problems = ["search unfinished"]
        if rule in CRITERIA and cell.tried > 1 and not problems and self._is_blind(rule, keys):
            problems = [f"no {rule} choice under this protocol"]
        stalled = sum(stored.learned(key) is False for key in sound.values())
        warning = of_the_seeds(stalled, "did not learn") if stalled else ""
        return Measured(self.record.name, cell, keys, by_seed, ", ".join(problems), warning)
