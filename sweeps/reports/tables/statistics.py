"""Ranks and significance tests over datasets (Demšar, 2006)."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from sweeps.reports.table import DECIMALS, Row, Table, Value
from sweeps.reports.view import StudyView

FEWEST_DATASETS = 6  # With five, Wilcoxon's two-sided p-value cannot fall below 0.0625.
MOST_COLUMNS = 30


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    wins: int
    ties: int
    losses: int
    p: float
    holm_p: float


def average_ranks(means: pd.DataFrame) -> pd.Series:
    """1 is best. Values that print alike share a rank."""
    return means.round(DECIMALS).rank(axis=1, ascending=False).mean()


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def friedman_p(means: pd.DataFrame) -> float:
    from scipy import stats  # Takes most of a second to import.

    rounded = means.round(DECIMALS)
    if (rounded.nunique(axis=1) == 1).all():
        return 1.0
    return float(stats.friedmanchisquare(*rounded.to_numpy().T).pvalue)


def compare_pairs(means: pd.DataFrame) -> list[Pair]:
    """Every pair of columns, the better ranked first. With too few rows the p-values are NaN."""
    from scipy import stats

    rounded = means.round(DECIMALS)
    names = list(combinations(average_ranks(means).sort_values(kind="stable").index, 2))
    gaps = [(rounded[first] - rounded[second]).round(DECIMALS).to_numpy() for first, second in names]
    p_values = adjusted = np.full(len(names), np.nan)
    if len(means) >= FEWEST_DATASETS:
        p_values = np.array([stats.wilcoxon(gap[gap != 0]).pvalue if gap.any() else 1.0 for gap in gaps])
        adjusted = holm(p_values)
    return [
        Pair(first, second, int((gap > 0).sum()), int((gap == 0).sum()), int((gap < 0).sum()), p, holm_p)
        for (first, second), gap, p, holm_p in zip(names, gaps, p_values, adjusted, strict=True)
    ]


def independent_means(view: StudyView) -> pd.DataFrame:
    """Mean AUC-PR by dataset. Scenarios on one dataset are averaged, since they are not independent."""
    means = view.matrix("auc_pr").shared_means()
    dataset_of = {item.row: item.cell.dataset for item in view.measured()}
    return means.groupby(dataset_of, sort=False).mean()


def statistics_table(view: StudyView, means: pd.DataFrame, pairs: list[Pair]) -> Table:
    enough = len(means) >= FEWEST_DATASETS
    notes = [f"Complete for every column: {len(means)} of {len(view.record.datasets)} datasets."]
    if not enough:
        notes.append(
            f"Too few datasets for a significance test, which needs {FEWEST_DATASETS}: no p-value is given."
        )
    elif means.shape[1] > 2:
        notes.append(
            f"Friedman test that all {means.shape[1]} columns rank alike: p = {friedman_p(means):.3g}."
        )
    rows: list[Row] = [
        [
            pair.first,
            pair.second,
            *map(Value.count, (pair.wins, pair.ties, pair.losses)),
            *(Value(p, text=f"{p:.3g}") for p in (pair.p, pair.holm_p) if not math.isnan(p)),
        ]
        for pair in pairs
    ]
    header = ["Column", "Against", "Wins", "Ties", "Losses", *["Wilcoxon p", "Holm p"] * enough]
    title = f"{view.record.name}: wins, ties and losses in AUC-PR"
    return Table(
        f"{view.name}-statistics", title, view.caption, header, rows, notes + view.notes, basis=view.basis
    )
