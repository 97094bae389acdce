"""Wilcoxon's signed-rank test, and the estimate and interval of Hodges and Lehmann, which SciPy lacks."""

import math
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

_MOST_PERMUTED, _MOST_EXACT = 13, 50  # As in SciPy


@lru_cache(maxsize=8_192)
def p_value(gaps: tuple[float, ...]) -> float:
    """Two-sided. Gaps of 0 are left out."""
    from scipy import stats  # Slow to import, and most commands test nothing.

    counted = np.array([gap for gap in gaps if gap])
    if len(counted) > _MOST_PERMUTED:
        return float(stats.wilcoxon(counted).pvalue)
    # Where sizes tie, SciPy tries every sign for so few gaps, which is slow. This gives the same value.
    ranks = (2 * stats.rankdata(abs(counted))).astype(int)
    lesser_sum = min(ranks[counted > 0].sum(), ranks[counted < 0].sum())
    return min(1.0, 2 * float(_chances_up_to(tuple(sorted(ranks)))[lesser_sum]))


def estimate(gaps: tuple[float, ...], alpha: float) -> tuple[float, float, float]:
    """The median of all means of two gaps, and the shifts that the test does not reject at that level."""
    first, second = np.triu_indices(len(gaps))
    means = np.sort((np.take(gaps, first) + np.take(gaps, second)) / 2)
    n_outside = _rejected_sums(len(gaps), alpha)
    ends = means[[n_outside - 1, -n_outside]] if n_outside > 0 else [math.nan, math.nan]
    return float(np.median(means)), float(ends[0]), float(ends[1])


def _rejected_sums(n_gaps: int, alpha: float) -> int:
    """How many of the lowest rank sums have a two-sided p-value below `alpha`."""
    if n_gaps <= _MOST_EXACT:
        return int(np.searchsorted(_chances_up_to(tuple(range(1, n_gaps + 1))), alpha / 2))
    middle = n_gaps * (n_gaps + 1) / 4
    spread = math.sqrt(middle * (2 * n_gaps + 1) / 6)
    return math.ceil(middle + NormalDist().inv_cdf(alpha / 2) * spread)


@cache
def _chances_up_to(ranks: tuple[int, ...]) -> np.ndarray:
    """For each sum of the positive gaps' ranks: the chance of no more than that, if coins gave the signs."""
    chances = np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return np.cumsum(chances)
