"""Win rates and Elo ratings. `merits` is datasets by columns: higher is better, and no value is missing."""

import numpy as np
import pandas as pd

from sweeps.reports.comparison.rules import DECIMALS, FEWEST_DATASETS

RESAMPLES = 500
_MEAN_ELO = 1_000
_ELO_PER_LOG_ODDS = 400 / np.log(10)
_NEWTON_STEPS = 50


def _points(merits: pd.DataFrame) -> np.ndarray:
    """(datasets, columns, rivals): 1 for a win and a half for a tie."""
    rounded = merits.round(DECIMALS).to_numpy()
    return (np.sign(rounded[:, :, None] - rounded[:, None, :]) + 1) / 2


def win_rates(merits: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(_points(merits).mean(axis=0), merits.columns, merits.columns)


def _strengths(shares: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Log odds by Newton's method: (samples, columns, rivals) shares of games won -> (samples, columns)."""
    strengths, won, diagonal = start.repeat(len(shares), axis=0), shares.sum(axis=2), range(shares.shape[1])
    for _ in range(_NEWTON_STEPS):
        odds = np.exp(strengths)
        expected = odds[:, :, None] / (odds[:, :, None] + odds[:, None, :])
        variance = expected * (1 - expected)
        curvature = 1 - variance  # Adding 1 everywhere fixes the mean, which the games leave free.
        curvature[:, diagonal, diagonal] += variance.sum(axis=2)
        step = np.linalg.solve(curvature, (won - expected.sum(axis=2))[..., None])[..., 0]
        strengths += step
        if np.abs(step).max() < 1e-5:  # What is left is about its square.
            break
    return strengths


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
    strengths = _strengths(shares, start=_strengths(shares[:1], start=np.zeros((1, n_columns))))
    ratings = _MEAN_ELO + _ELO_PER_LOG_ODDS * strengths
    low = high = np.full(n_columns, np.nan)
    if resamples:
        low, high = np.percentile(ratings[1:], [2.5, 97.5], axis=0)
    return pd.DataFrame({"elo": ratings[0], "low": low, "high": high}, merits.columns)
