"""The rules behind every p-value and verdict. Nothing else in the reports knows which test they use.

Two columns are compared by Wilcoxon's signed-rank test over datasets (Demšar, 2006). The interval is that
test's own, of Hodges and Lehmann, and is widened by the same factor as its p-value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from sweeps.reports.comparison import signed_ranks

DECIMALS = 4  # Values that agree to this many are ties.
FEWEST_DATASETS = 6  # With five, a coin gives one side every win more often than 1 time in 20.
SIGNIFICANCE = 0.05
NEGLIGIBLE = 0.01
CLOSE_MEAN = 0.05  # A column whose mean is this near the printed one has come out again.
MOST_PROJECTED_DATASETS = 10_000
_PROJECTED_DATASETS = (*range(FEWEST_DATASETS, 20), 20, 25, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500)
_PROJECTED_DATASETS += (1_000, 2_000, 5_000, MOST_PROJECTED_DATASETS)
_ROUNDING_NOISE = 12  # Decimals


class Verdict(StrEnum):
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    NO_REAL_DIFFERENCE = "no real difference"
    NOT_SETTLED = "not settled"


@dataclass(frozen=True)
class Difference:
    """How far `column` is ahead of `rival`, on the datasets that both have completed."""

    column: str
    rival: str
    gaps: tuple[float, ...]  # By dataset. Those between values that tie are 0.
    mean: float
    share: float | None = None  # Of anomalies among the training rows
    correction: float = 1.0  # The factor by which the other comparisons raise its p-value
    correction_against: float = 1.0  # A further one, which only a contradiction must overcome

    @property
    def datasets(self) -> int:
        return len(self.gaps)

    @property
    def wins(self) -> int:
        return sum(gap > 0 for gap in self.gaps)

    @property
    def losses(self) -> int:
        return sum(gap < 0 for gap in self.gaps)

    @property
    def ties(self) -> int:
        return self.datasets - self.wins - self.losses

    @property
    def is_tested(self) -> bool:
        return self.datasets >= FEWEST_DATASETS

    @property
    def uncorrected_p(self) -> float:
        return signed_ranks.p_value(self.gaps) if self.is_tested else math.nan

    @property
    def p(self) -> float:
        return float(np.minimum(self.uncorrected_p * self.correction, 1))

    @property
    def p_against(self) -> float:
        return float(np.minimum(self.p * self.correction_against, 1))

    @cached_property
    def _estimate(self) -> tuple[float, float, float]:
        if not self.is_tested:
            return math.nan, math.nan, math.nan
        return signed_ranks.estimate(self.gaps, SIGNIFICANCE / self.correction)

    @property
    def typical(self) -> float:
        """What the interval is about. One very large gap moves it no more than any other."""
        return self._estimate[0]

    @property
    def low(self) -> float:
        """NaN where there are too few datasets for an interval, after the correction."""
        return self._estimate[1]

    @property
    def high(self) -> float:
        return self._estimate[2]

    @property
    def is_significant(self) -> bool:
        """The two conditions differ only where gaps tie."""
        return self.p < SIGNIFICANCE and (self.low > 0 or self.high < 0)

    @property
    def verdict(self) -> Verdict:
        """On `column` being better than `rival`. A lead that is sure but negligible is no lead."""
        if self.low >= -NEGLIGIBLE and self.high <= NEGLIGIBLE:
            return Verdict.NO_REAL_DIFFERENCE
        if self.is_significant and self.low > 0:
            return Verdict.SUPPORTED
        if self.is_significant and self.p_against < SIGNIFICANCE:
            return Verdict.CONTRADICTED
        return Verdict.NOT_SETTLED


def difference(
    merits: pd.DataFrame | dict[str, np.ndarray], column: str, rival: str, share: float | None = None
) -> Difference:
    """`merits` is datasets by columns: higher is better, and NaN is incomplete. A column may be absent."""
    if column not in merits or rival not in merits:
        return Difference(column, rival, (), math.nan, share)
    own, other = np.asarray(merits[column], float), np.asarray(merits[rival], float)
    is_shared = ~np.isnan(own - other)
    own, other = own[is_shared], other[is_shared]
    gaps = (own - other).round(_ROUNDING_NOISE)
    mean = float(gaps.mean()) if len(gaps) else math.nan
    gaps[own.round(DECIMALS) == other.round(DECIMALS)] = 0
    return Difference(column, rival, tuple(gaps.tolist()), mean, share)


def holm_factors(p_values: Sequence[float]) -> list[float]:
    """By how much Holm's correction raises each p-value. NaN stands for no test. SciPy has no Holm."""
    factors, highest_p = [1.0] * len(p_values), 0.0
    tested = sorted((at for at, p in enumerate(p_values) if not math.isnan(p)), key=p_values.__getitem__)
    for place, at in enumerate(tested):
        factors[at] = len(tested) - place
        if p_values[at] > 0:  # Weaker evidence never ends up with a lower p-value.
            factors[at] = max(factors[at], highest_p / p_values[at])
        highest_p = min(p_values[at] * factors[at], 1.0)
    return factors


def corrected(family: Sequence[Difference]) -> list[Difference]:
    factors = holm_factors([member.uncorrected_p for member in family])
    return [replace(member, correction=factor) for member, factor in zip(family, factors, strict=True)]


def as_one_claim(family: Sequence[Difference]) -> list[Difference]:
    """Support needs all to pass, and so no correction. Any one can contradict the claim, which needs one."""
    factors = holm_factors([member.uncorrected_p for member in family])
    return [
        replace(member, correction=1.0, correction_against=factor)
        for member, factor in zip(family, factors, strict=True)
    ]


def joint_verdict(family: Sequence[Difference]) -> Verdict:
    """Every comparison must pass, so the worst one decides."""
    verdicts = {member.verdict for member in family}
    for verdict in (Verdict.CONTRADICTED, Verdict.NO_REAL_DIFFERENCE):
        if verdict in verdicts:
            return verdict
    return Verdict.SUPPORTED if verdicts == {Verdict.SUPPORTED} else Verdict.NOT_SETTLED


def datasets_to_settle(family: Sequence[Difference]) -> float:
    """About how many datasets in all would give a verdict, if the gaps stayed like these.

    NaN where a comparison has no interval yet, and infinite beyond `MOST_PROJECTED_DATASETS`.
    """
    if not family or any(math.isnan(member.low) for member in family):
        return math.nan
    fewest = min(member.datasets for member in family)
    for count in _PROJECTED_DATASETS:
        intervals = [_projected_interval(member, count) for member in family]
        is_refuted = any(high < 0 or (low >= -NEGLIGIBLE and high <= NEGLIGIBLE) for low, high in intervals)
        if count > fewest and (is_refuted or all(low > 0 for low, _ in intervals)):
            return count
    return math.inf


def _projected_interval(pair: Difference, count: int) -> tuple[float, float]:
    shrunk = math.sqrt(min(1, pair.datasets / count))
    return pair.typical + shrunk * (pair.low - pair.typical), pair.typical + shrunk * (
        pair.high - pair.typical
    )


def friedman_p(merits: pd.DataFrame) -> float:
    from scipy import stats

    rounded = merits.round(DECIMALS).to_numpy()
    return float(stats.friedmanchisquare(*rounded.T).pvalue) if np.ptp(rounded, axis=1).any() else 1.0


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
