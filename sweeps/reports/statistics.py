"""Ranks, ratings and rank tests over datasets (Demšar, 2006).

`merits` is datasets by columns. Higher is better, and no value is missing.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from sweeps.reports.differences import FEWEST_DATASETS, SIGNIFICANCE, Difference
from sweeps.reports.table import DECIMALS

MOST_COLUMNS = 60
RESAMPLES = 500
_MEAN_ELO = 1_000
_ELO_PER_LOG_ODDS = 400 / np.log(10)
_NEWTON_STEPS = 50
_MOST_ENUMERATED = 13  # Datasets


def average_ranks(merits: pd.DataFrame) -> pd.Series:
    """1 is best. Values that print alike share a rank."""
    return merits.round(DECIMALS).rank(axis=1, ascending=False).mean()


def best_first(merits: pd.DataFrame) -> list[str]:
    return average_ranks(merits).sort_values(kind="stable").index.tolist()


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def friedman_p(merits: pd.DataFrame) -> float:
    from scipy import stats  # Takes most of a second to import.

    rounded = merits.round(DECIMALS)
    if (rounded.nunique(axis=1) == 1).all():
        return 1.0
    return float(stats.friedmanchisquare(*rounded.to_numpy().T).pvalue)


def wilcoxon_p(merits: pd.DataFrame, first: str, second: str) -> float:
    """Of the signed-rank test; NaN with too few datasets. CSV files hold it, and no verdict rests on it."""
    if len(merits) < FEWEST_DATASETS:
        return math.nan
    rounded = merits[[first, second]].to_numpy().round(DECIMALS)
    gaps = (rounded[:, 0] - rounded[:, 1]).round(DECIMALS)
    gaps = gaps[gaps != 0]
    if not len(gaps):
        return 1.0
    if (
        len(gaps) <= _MOST_ENUMERATED
    ):  # SciPy does the same, a hundred times more slowly where there are ties.
        ranks = pd.Series(np.abs(gaps)).rank().to_numpy()
        sums = np.zeros(1)  # Of the positive ranks, under every choice of signs
        for rank in ranks:
            sums = np.concatenate([sums, sums + rank])
        observed = ranks[gaps > 0].sum()
        return min(1.0, 2 * float(min(np.mean(sums <= observed), np.mean(sums >= observed))))
    from scipy import stats

    return float(stats.wilcoxon(gaps).pvalue)


def ranks_can_separate(merits: pd.DataFrame) -> bool:
    """Whether even a win on every dataset would stand out among so many pairs of columns."""
    n_datasets, n_columns = merits.shape
    return 2.0 ** (1 - n_datasets) * math.comb(n_columns, 2) < SIGNIFICANCE


def alike_groups(ranked: list[str], pairs: Sequence[Difference]) -> list[tuple[int, int]]:
    """First and last place of each longest run of columns in which no two differ significantly."""
    differ = {(pair.column, pair.rival) for pair in pairs if pair.is_significant}
    groups: list[tuple[int, int]] = []
    for first in range(len(ranked)):
        last = first
        while last + 1 < len(ranked) and differ.isdisjoint(combinations(ranked[first : last + 2], 2)):
            last += 1
        inside_the_previous = bool(groups) and last <= groups[-1][1]
        if last > first and not inside_the_previous:
            groups.append((first, last))
    return groups


def _points(merits: pd.DataFrame) -> np.ndarray:
    """(datasets, columns, rivals): 1 for a win and a half for a tie."""
    rounded = merits.round(DECIMALS).to_numpy()
    return (np.sign(rounded[:, :, None] - rounded[:, None, :]) + 1) / 2


def win_rates(merits: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(_points(merits).mean(axis=0), merits.columns, merits.columns)


def elo_ratings(merits: pd.DataFrame) -> pd.DataFrame:
    """Each column's `elo`, and the `low` and `high` of a 95% bootstrap interval over datasets.

    It is the Bradley-Terry fit to all pairwise results, which no order of games affects. One drawn
    game is added to each pair, so that a column that never loses has a finite rating.
    """
    n_datasets, n_columns = merits.shape
    resamples = RESAMPLES if n_datasets >= FEWEST_DATASETS else 0
    counts = np.random.default_rng(0).multinomial(n_datasets, np.full(n_datasets, 1 / n_datasets), resamples)
    weights = np.vstack([np.ones(n_datasets), counts])  # (1 + resamples, datasets)
    shares = (np.tensordot(weights, _points(merits), axes=1) + 0.5) / (n_datasets + 1)
    strengths = np.zeros((len(weights), n_columns))
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(strengths[:, None, :] - strengths[:, :, None]))
        variance = expected * (1 - expected)
        # Adding 1 everywhere fixes the mean, which the games leave free.
        curvature = variance.sum(axis=2)[..., None] * np.eye(n_columns) - variance + 1
        step = np.linalg.solve(curvature, (shares - expected).sum(axis=2)[..., None])[..., 0]
        strengths += step
        if np.abs(step).max() < 1e-10:
            break
    ratings = _MEAN_ELO + _ELO_PER_LOG_ODDS * strengths
    low = high = np.full(n_columns, np.nan)
    if resamples:
        low, high = np.percentile(ratings[1:], [2.5, 97.5], axis=0)
    return pd.DataFrame({"elo": ratings[0], "low": low, "high": high}, merits.columns)
