"""Ranks, ratings and significance tests over datasets (Demšar, 2006). `means` is datasets by columns."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from sweeps.reports.table import DECIMALS

FEWEST_DATASETS = 6  # With five, Wilcoxon's two-sided p-value cannot fall below 0.0625.
MOST_COLUMNS = 30
SIGNIFICANCE = 0.05
RESAMPLES = 500
_MEAN_ELO, _ELO_PER_LOG_ODDS = 1_000, 400 / np.log(10)
_NEWTON_STEPS = 50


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


def best_first(means: pd.DataFrame) -> list[str]:
    return average_ranks(means).sort_values(kind="stable").index.tolist()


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


def compare_pair(means: pd.DataFrame, first: str, second: str) -> Pair:
    """With too few rows the p-value is NaN."""
    gaps = (means[first].round(DECIMALS) - means[second].round(DECIMALS)).round(DECIMALS).to_numpy()
    p = np.nan
    if len(gaps) >= FEWEST_DATASETS:
        from scipy import stats

        p = float(stats.wilcoxon(gaps[gaps != 0]).pvalue) if gaps.any() else 1.0
    return Pair(first, second, int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum()), p, p)


def compare_pairs(means: pd.DataFrame) -> list[Pair]:
    """Every pair of columns, the better ranked first."""
    pairs = [compare_pair(means, *names) for names in combinations(best_first(means), 2)]
    adjusted = holm(np.array([pair.p for pair in pairs]))
    return [Pair(**vars(pair) | {"holm_p": p}) for pair, p in zip(pairs, adjusted, strict=True)]


def alike_groups(ranked: list[str], pairs: list[Pair]) -> list[tuple[int, int]]:
    """First and last place of each longest run of columns in which no two differ significantly."""
    differ = {(pair.first, pair.second) for pair in pairs if pair.holm_p < SIGNIFICANCE}
    groups: list[tuple[int, int]] = []
    for first in range(len(ranked)):
        last = first
        while last + 1 < len(ranked) and differ.isdisjoint(combinations(ranked[first : last + 2], 2)):
            last += 1
        if last > max(first, groups[-1][1] if groups else 0):
            groups.append((first, last))
    return groups


def _points(means: pd.DataFrame) -> np.ndarray:
    """(datasets, columns, rivals): 1 for a win and a half for a tie."""
    rounded = means.round(DECIMALS).to_numpy()
    return (np.sign(rounded[:, :, None] - rounded[:, None, :]) + 1) / 2


def win_rates(means: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(_points(means).mean(axis=0), means.columns, means.columns)


def elo_ratings(means: pd.DataFrame) -> pd.DataFrame:
    """Each column's `elo`, and the `low` and `high` of a 95% bootstrap interval over datasets.

    It is the Bradley-Terry fit to all pairwise results, which no order of games affects. One drawn
    game is added to each pair, so that a column that never loses has a finite rating.
    """
    n_datasets, n_columns = means.shape
    resamples = RESAMPLES if n_datasets >= FEWEST_DATASETS else 0
    counts = np.random.default_rng(0).multinomial(n_datasets, np.full(n_datasets, 1 / n_datasets), resamples)
    weights = np.vstack([np.ones(n_datasets), counts])  # (1 + resamples, datasets)
    shares = (np.tensordot(weights, _points(means), axes=1) + 0.5) / (n_datasets + 1)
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
    low, high = np.percentile(ratings[1:], [2.5, 97.5], axis=0) if resamples else (np.nan, np.nan)
    return pd.DataFrame({"elo": ratings[0], "low": low, "high": high}, means.columns)
