"""The rules that pick a setting, or a blend of settings. They are pure functions of stored results."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweeps.store.records import Cell, StudyRecord
from sweeps.store.schema import Delivery, is_own_measure

DONE = ("ok", "diverged", "skipped")
BLENDING_RULES = ("auto", "validation")
# A rule that blends goes by these where single settings are needed: to steer a sampler, or to start from.
CRITERIA = {
    "test": "auc_pr",
    "validation": "validation_auc_pr",
    "label-free": "probe_auc",
    "auto": "probe_auc",
}
_STORED_METRICS = ("auc_roc", "auc_pr", "validation_auc_pr", "probe_auc", "f1")


class Scorecard(NamedTuple):
    """What selection and ranking need of a fit's result. A metric that it lacks is NaN."""

    status: str
    auc_roc: float = math.nan
    auc_pr: float = math.nan
    validation_auc_pr: float = math.nan
    probe_auc: float = math.nan
    f1: float = math.nan
    has_old_probes: bool = False  # Then its `probe_auc` cannot be compared with a new fit's.
    is_shipped: bool = False
    own: Mapping[str, float] = {}  # Users' metrics and rules, by column

    def value(self, column: str) -> float:
        return getattr(self, column) if column in _STORED_METRICS else self.own.get(column, math.nan)


Results = Mapping[str, Scorecard]  # By key


def results_by_key(fits: pd.DataFrame) -> dict[str, Scorecard]:
    columns = [fits[name].tolist() for name in ("status", *_STORED_METRICS)]
    columns.append((fits["probe_auc"].notna() & fits["probe_version"].isna()).tolist())
    columns.append(fits["shipped"].tolist())
    if own_columns := [name for name in fits.columns if is_own_measure(name)]:
        columns.append(fits[own_columns].to_dict("records"))
    return dict(zip(fits["key"].tolist(), map(Scorecard, *columns), strict=True))


def scorecards_of(delivery: Delivery) -> dict[str, Scorecard]:
    scorecards = {}
    for result in delivery.results:
        found = {name: getattr(result, name) for name in _STORED_METRICS}
        metrics = {name: value for name, value in found.items() if value is not None}
        scorecards[result.key] = Scorecard(result.status, **metrics, own=delivery.own.get(result.key, {}))
    return scorecards


def needs_held_out_rows(rule: str) -> bool:
    return rule not in ("test", "transfer")


def merit(rule: str, key: str, results: Results) -> float:
    """What the rule sees of a fit; NaN unless the fit is stored and sound."""
    result = results.get(key)
    if result is None or result.status != "ok":
        return math.nan
    return result.value(rule if is_own_measure(rule) else CRITERIA[rule])


def _standings(rule: str, keys: Sequence[Sequence[str]], results: Results) -> list[tuple[int, float]]:
    """Each setting's sound seeds and their total. The count comes first: losing a bad seed is no gain."""
    standings = []
    for over_seeds in zip(*keys, strict=True):
        merits = [merit(rule, key, results) for key in over_seeds]
        sound = [value for value in merits if not math.isnan(value)]
        standings.append((len(sound), math.fsum(sound)))
    return standings


def ranked_settings(rule: str, keys: Sequence[Sequence[str]], results: Results) -> list[int]:
    """The settings by their mean over the given seeds, best first; ties go to the earlier one."""
    standings = _standings(rule, keys, results)
    return sorted(range(len(standings)), key=standings.__getitem__, reverse=True)


def _best(standings: list[tuple[int, float]], default: int) -> int:
    """With nothing sound to pick, it is the default, whose status then shows."""
    n_sound, _ = best = max(standings, default=(0, 0.0))
    return standings.index(best) if n_sound else default


def choose(rule: str, cell: Cell, results: Results) -> list[int]:
    """Each seed's setting, by a rule that looks at this cell alone.

    Only `test` pools the seeds. One seed's held-out and validation rows are another's test rows, so
    pooling them would leak test labels.
    """
    if rule == "default":
        return [cell.default] * len(cell.keys)
    if rule == "test" and cell.aligned:
        return [_best(_standings(rule, cell.keys, results), cell.default)] * len(cell.keys)
    return [_best(_standings(rule, [by_seed], results), cell.default) for by_seed in cell.keys]


def chosen_keys(rule: str, cell: Cell, results: Results) -> list[str]:
    return [by_seed[pick] for by_seed, pick in zip(cell.keys, choose(rule, cell, results), strict=True)]


class Selection:
    """The chosen fits of a study's cells, by any rule. `transfer` needs the whole study."""

    def __init__(self, record: StudyRecord, results: Results) -> None:
        self._record, self._results = record, results
        self._standings_by_dataset: dict[tuple[Any, ...], dict[str, np.ndarray]] = {}

    def keys(self, cell: Cell, rule: str | None = None) -> list[str]:
        """One for each seed. Without a rule, the cell's own decides."""
        rule = rule or cell.rule or self._record.select
        if cell.blends.get(rule):
            return cell.blends[rule]
        if all(len(by_seed) == 1 for by_seed in cell.keys):  # Most cells of a leaderboard
            return [key for (key,) in cell.keys]
        if rule != "transfer":
            return chosen_keys(rule, cell, self._results)
        pick = self.best_elsewhere(cell, without=cell.dataset)
        return [by_seed[pick] for by_seed in cell.keys]

    def is_decided(self, cell: Cell) -> bool:
        """Whether every fit that its rule looks at is done."""
        deciding = [cell]
        if (cell.rule or self._record.select) == "transfer":
            deciding = [other for other in self._record.cells if other.column == cell.column]
        keys = (key for one in deciding for by_seed in one.keys for key in by_seed)
        results = self._results
        return not cell.waiting and all(key in results and results[key].status in DONE for key in keys)

    def best_elsewhere(self, cell: Cell, without: str | None) -> int:
        """The setting of the cell's column with the best mean test AUC-PR on all datasets but that one."""
        others = [found for dataset, found in self._column_standings(cell).items() if dataset != without]
        if not others:
            return cell.default
        totals = np.sum(others, axis=0)  # (settings, 2)
        return _best([(int(n_sound), float(total)) for n_sound, total in totals], cell.default)

    def _column_standings(self, cell: Cell) -> dict[str, np.ndarray]:
        def place(one: Cell) -> tuple[Any, ...]:
            return one.column, one.train_contamination, one.anomaly_type, len(one.keys[0]) if one.keys else 0

        if place(cell) not in self._standings_by_dataset:
            self._standings_by_dataset[place(cell)] = {
                other.dataset: np.array(_standings("test", other.keys, self._results))
                for other in self._record.cells
                if other.keys and place(other) == place(cell)
            }
        return self._standings_by_dataset[place(cell)]
