"""The rules that pick a setting. They are pure functions of stored results."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import pandas as pd

from sweeps.store.records import Cell
from sweeps.store.schema import Result

DONE = ("ok", "diverged", "skipped")
CRITERIA = {"test": "auc_pr", "validation": "validation_auc_pr", "label-free": "probe_auc"}


class Scorecard(NamedTuple):
    """What selection and ranking need of a fit's result. A metric that it lacks is NaN."""

    status: str
    auc_roc: float = math.nan
    auc_pr: float = math.nan
    validation_auc_pr: float = math.nan
    probe_auc: float = math.nan
    f1: float = math.nan

    @classmethod
    def of(cls, result: Result) -> Self:
        metrics = [getattr(result, name) for name in cls._fields[1:]]
        return cls(result.status, *(math.nan if value is None else value for value in metrics))


Results = Mapping[str, Scorecard]  # By key


def results_by_key(fits: pd.DataFrame) -> dict[str, Scorecard]:
    columns = (fits[name].tolist() for name in Scorecard._fields)
    return dict(zip(fits["key"].tolist(), map(Scorecard, *columns), strict=True))


def merit(rule: str, key: str, results: Results) -> float:
    """What the rule sees of a fit; NaN unless the fit is stored and sound."""
    result = results.get(key)
    return getattr(result, CRITERIA[rule]) if result is not None and result.status == "ok" else math.nan


def _standings(rule: str, keys: Sequence[Sequence[str]], results: Results) -> list[tuple[int, float]]:
    """A setting that lacks a seed never beats one that has it, so losing a bad seed is no advantage."""
    merits = ([merit(rule, key, results) for key in over_seeds] for over_seeds in zip(*keys, strict=True))
    sound = ([value for value in values if not math.isnan(value)] for values in merits)
    return [(len(values), math.fsum(values)) for values in sound]


def ranked_settings(rule: str, keys: Sequence[Sequence[str]], results: Results) -> list[int]:
    """The settings by their mean over the given seeds, best first; ties go to the earlier one."""
    standings = _standings(rule, keys, results)
    return sorted(range(len(standings)), key=standings.__getitem__, reverse=True)


def best_setting(rule: str, keys: Sequence[Sequence[str]], results: Results) -> int | None:
    """The first of `ranked_settings`, unless no fit is sound."""
    standings = _standings(rule, keys, results)
    best = max(standings, default=(0, 0))
    return standings.index(best) if best[0] else None


def choose(rule: str, cell: Cell, results: Results) -> list[int]:
    """Each seed's setting. With nothing sound to pick, it is the default, whose status then shows.

    Only `test` pools the seeds. One seed's held-out and validation rows are another's test rows, so
    pooling them would leak test labels.
    """
    if rule == "default":
        return [cell.default] * len(cell.keys)
    if rule == "test" and cell.aligned:
        picks = [best_setting(rule, cell.keys, results)] * len(cell.keys)
    else:
        picks = [best_setting(rule, [by_seed], results) for by_seed in cell.keys]
    return [cell.default if pick is None else pick for pick in picks]


def chosen_keys(rule: str, cell: Cell, results: Results) -> list[str]:
    return [by_seed[pick] for by_seed, pick in zip(cell.keys, choose(rule, cell, results), strict=True)]
