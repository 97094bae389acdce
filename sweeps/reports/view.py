"""One study's results after selection. Every table and figure starts from here."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweeps.reports.table import Value
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import chosen_keys, results_by_key

METRICS = {"auc_roc": "AUC-ROC", "auc_pr": "AUC-PR"}
UNTUNED = "untuned"
_CHOSEN = {
    "test": "on test labels",
    "validation": "on a few labelled anomalies outside the test set",
    "label-free": "without labels",
}


def slug(name: str) -> str:
    """A file name that is safe anywhere and differs for different names."""
    if re.fullmatch(r"[a-z0-9][a-z0-9-]{0,60}", name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{readable or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def summarise(values: np.ndarray, problem: str = "") -> Value:
    """Mean and sample standard deviation over the seeds that have a value."""
    sound = [value for value in values.tolist() if not math.isnan(value)]
    if not sound:
        return Value(math.nan, problem=problem)
    return Value(
        float(np.mean(sound)), float(np.std(sound, ddof=1)) if len(sound) > 1 else math.nan, problem=problem
    )


class StoredFits:
    def __init__(self, fits: pd.DataFrame) -> None:
        self.results = results_by_key(fits)
        self._positions = {key: position for position, key in enumerate(self.results)}
        self._columns = {
            name: fits[name].tolist() for name in ("params", "note", "error", "fit_seconds", "device_name")
        }

    def get(self, key: str, column: str) -> Any:
        """None if the fit or the value is missing."""
        value = self._columns[column][self._positions[key]] if key in self._positions else None
        return None if pd.isna(value) else value

    def params(self, key: str) -> dict[str, Any]:
        return json.loads(self.get(key, "params") or "{}")

    def status(self, key: str) -> str:
        return self.results[key].status if key in self.results else "missing"


@dataclass(frozen=True)
class Measured:
    cell: Cell
    keys: list[str]  # The chosen fit of each seed
    by_seed: dict[str, np.ndarray]  # Per metric; NaN where a seed has no sound fit
    problem: str

    @property
    def row(self) -> str:
        cell = self.cell
        ratio = (
            None if cell.train_contamination is None else f"{100 * cell.train_contamination:g}% contaminated"
        )
        return ", ".join(filter(None, [cell.dataset, cell.anomaly_type, ratio]))

    def value(self, metric: str) -> Value:
        return summarise(self.by_seed[metric], self.problem)


@dataclass(frozen=True)
class Matrix:
    """One metric by row and column."""

    rows: list[str]
    columns: list[str]
    values: np.ndarray  # (rows, columns, seeds)
    problems: np.ndarray  # (rows, columns) of text

    @cached_property
    def live_columns(self) -> np.ndarray:
        """Columns with at least one complete cell."""
        return (self.problems == "").any(axis=0)

    @cached_property
    def shared_rows(self) -> np.ndarray:
        """Rows that every live column has completed. Averages and tests use only these."""
        return (self.problems[:, self.live_columns] == "").all(axis=1) & self.live_columns.any()

    def shared_means(self) -> pd.DataFrame:
        means = pd.DataFrame(self.values.mean(axis=2), self.rows, self.columns)
        return means.loc[self.shared_rows, self.live_columns]

    def average(self, column: int) -> Value:
        if not (self.live_columns[column] and self.shared_rows.any()):
            return Value(math.nan)
        return summarise(self.values[self.shared_rows, column].mean(axis=0))


def matrix_of(measured: Sequence[Measured], metric: str) -> Matrix:
    rows = {name: at for at, name in enumerate(dict.fromkeys(item.row for item in measured))}
    columns = {name: at for at, name in enumerate(dict.fromkeys(item.cell.column for item in measured))}
    values = np.full((len(rows), len(columns), len(measured[0].by_seed[metric]) if measured else 0), np.nan)
    problems = np.full(values.shape[:2], "not planned", dtype=object)
    for item in measured:
        position = rows[item.row], columns[item.cell.column]
        values[position], problems[position] = item.by_seed[metric], item.problem
    return Matrix(list(rows), list(columns), values, problems)


class StudyView:
    def __init__(self, record: StudyRecord, stored: StoredFits) -> None:
        self.record, self.stored = record, stored
        self.name = slug(record.name)
        self._by_rule: dict[str, list[Measured]] = {}

    def measured(self, rule: str | None = None) -> list[Measured]:
        """Under the run's own rule, another one, or `UNTUNED`: one setting for all datasets."""
        rule = rule or self.record.select
        if rule not in self._by_rule:
            self._by_rule[rule] = [self._measure(cell, rule) for cell in self.record.cells]
        return self._by_rule[rule]

    def matrix(self, metric: str, rule: str | None = None) -> Matrix:
        return matrix_of(self.measured(rule), metric)

    def _measure(self, cell: Cell, rule: str) -> Measured:
        results, n_seeds = self.stored.results, len(self.record.seeds)
        keys = cell.untuned_keys if rule == UNTUNED else chosen_keys(rule, cell, results)
        statuses = [self.stored.status(key) for key in keys] or ["missing"] * n_seeds
        by_seed = {metric: np.full(n_seeds, np.nan) for metric in METRICS}
        for seed, (key, status) in enumerate(zip(keys, statuses, strict=False)):
            for metric, values in by_seed.items() if status == "ok" else ():
                values[seed] = getattr(results[key], metric)
        unsound = Counter(status for status in statuses if status != "ok")
        problems = [status if n == n_seeds else f"{n} of {n_seeds} {status}" for status, n in unsound.items()]
        # A choice among too few candidates is provisional, even if the chosen fits are sound.
        unfinished = any(
            self.stored.status(key) in ("missing", "failed") for keys_ in cell.keys for key in keys_
        )
        if not problems and rule != UNTUNED and (unfinished or cell.waiting):
            problems = ["search unfinished"]
        return Measured(cell, keys, by_seed, ", ".join(problems))

    @cached_property
    def basis(self) -> str:
        cells, parts = self.record.cells, [f"{self.record.protocol} protocol"]
        if any(cell.tuned_by == "published" for cell in cells):
            parts.append("published settings, chosen on test labels")
        if any(cell.tried > 1 for cell in cells):
            parts.append(f"settings chosen {_CHOSEN[self.record.select]}")
        return "; ".join([*parts, *["nothing selected"] * (len(parts) == 1), *self._overrides])

    @property
    def _overrides(self) -> list[str]:
        return [f"{key}={','.join(map(str, values))}" for key, values in self.record.overrides.items()]

    @cached_property
    def caption(self) -> str:
        record = self.record
        by_count: dict[int, dict[str, None]] = {}
        for cell in record.cells:
            by_count.setdefault(cell.tried, {})[cell.entry] = None
        tried = "; ".join(
            f"{n} for {', '.join(entries)}" for n, entries in sorted(by_count.items(), reverse=True)
        )
        sentences = [f"Protocol: {record.protocol}."]
        if max(by_count, default=1) > 1:
            flattering = ", which flatters the result" * (record.select == "test")
            sentences.append(
                f"Selection: {record.select} (settings were chosen {_CHOSEN[record.select]}{flattering})."
            )
        else:
            sentences.append(f"Selection: {record.select}, with one setting and so nothing to choose.")
        if any(cell.tuned_by == "published" for cell in record.cells):
            sentences.append(
                "MCM starts from the published per-dataset settings, which were chosen on test labels."
            )
        elif any(cell.tuned_by and cell.tried > 1 and not cell.searched for cell in record.cells):
            sentences.append("Variants of MCM take lr and λ from the full model's tuning.")
        sentences.append(
            f"Settings tried per column: {next(iter(by_count)) if len(by_count) == 1 else tried}."
        )
        seeds = ", ".join(map(str, record.seeds))
        sentences.append(
            f"Mean ± standard deviation over seeds {seeds}." if len(record.seeds) > 1 else f"Seed {seeds}."
        )
        if record.overrides:
            sentences.append(f"Overrides: {'; '.join(self._overrides)}.")
        caps: dict[tuple[str, str], dict[str, None]] = {}
        for item in self.measured():
            for note in filter(None, (self.stored.get(key, "note") for key in item.keys)):
                caps.setdefault((item.cell.entry, note), {})[item.cell.dataset] = None
        sentences += [f"Cap: {entry} {note} on {', '.join(names)}." for (entry, note), names in caps.items()]
        return " ".join(sentences)

    @cached_property
    def notes(self) -> list[str]:
        notes = []
        if self.record.missing_datasets:
            notes.append(
                f"Missing datasets, which could not be had: {', '.join(self.record.missing_datasets)}."
            )
        if marked := sum(bool(item.problem) for item in self.measured()):
            notes.append(
                f"† marks the incomplete cells ({marked} of {len(self.record.cells)}). "
                "A number there covers only the sound fits."
            )
        counts = Counter(map(self.stored.status, self.record.keys())) + Counter(missing=self.record.waiting)
        if unsound := [f"{n:,} {status}" for status, n in sorted(counts.items()) if status != "ok"]:
            notes.append(
                f"Of the {counts.total():,} fits behind this study: {', '.join(unsound)}. "
                "Those are never selected."
            )
        return notes
