"""The one test behind every p-value and verdict on two columns: a paired t-test over datasets.

The interval is that test's own, widened by the same factor as its p-value. So it excludes zero exactly
when p is below 0.05, and the verdict follows from the interval alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import pandas as pd

from sweeps.reports.table import DECIMALS

FEWEST_DATASETS = 6  # With five, a coin gives one side every win more often than 1 time in 20.
SIGNIFICANCE = 0.05
NEGLIGIBLE = 0.01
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
    datasets: int
    mean: float
    spread: float  # The standard deviation over datasets
    wins: int
    losses: int
    share: float | None = None  # Of anomalies among the training rows
    correction: float = 1.0  # The factor by which the other comparisons raise its p-value

    @property
    def ties(self) -> int:
        return self.datasets - self.wins - self.losses

    @property
    def is_tested(self) -> bool:
        return self.datasets >= FEWEST_DATASETS

    @cached_property
    def uncorrected_p(self) -> float:
        if not self.is_tested:
            return math.nan
        if self.mean == 0:
            return 1.0
        if self.spread == 0:
            return 0.0
        from scipy.special import stdtr  # Slow to import, and most commands test nothing.

        t = abs(self.mean) / self.spread * math.sqrt(self.datasets)
        return float(2 * stdtr(self.datasets - 1, -t))

    @property
    def p(self) -> float:
        return min(self.uncorrected_p * self.correction, 1.0) if self.is_tested else math.nan

    @cached_property
    def _margin(self) -> float:
        if not self.is_tested:
            return math.nan
        from scipy.special import stdtrit

        t = stdtrit(self.datasets - 1, 1 - SIGNIFICANCE / self.correction / 2)
        return float(t * self.spread / math.sqrt(self.datasets))

    @property
    def low(self) -> float:
        return self.mean - self._margin

    @property
    def high(self) -> float:
        return self.mean + self._margin

    @property
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def verdict(self) -> Verdict:
        """On `column` being better than `rival`. A lead that is sure but negligible is no lead."""
        if self.low >= -NEGLIGIBLE and self.high <= NEGLIGIBLE:
            return Verdict.NO_REAL_DIFFERENCE
        if self.low > 0:
            return Verdict.SUPPORTED
        if self.high < 0:
            return Verdict.CONTRADICTED
        return Verdict.NOT_SETTLED


def difference(merits: pd.DataFrame, column: str, rival: str, share: float | None = None) -> Difference:
    """`merits` is datasets by columns: higher is better, and NaN is incomplete. A column may be absent."""
    if column not in merits or rival not in merits:
        return Difference(column, rival, 0, math.nan, math.nan, 0, 0, share)
    own, other = merits[column].to_numpy(float), merits[rival].to_numpy(float)
    gaps = (own - other).round(_ROUNDING_NOISE)
    gaps = gaps[~pd.isna(gaps)]
    return Difference(
        column,
        rival,
        datasets=len(gaps),
        mean=float(gaps.mean()) if len(gaps) else math.nan,
        spread=float(gaps.std(ddof=1)) if len(gaps) > 1 else math.nan,
        wins=int((own.round(DECIMALS) > other.round(DECIMALS)).sum()),
        losses=int((own.round(DECIMALS) < other.round(DECIMALS)).sum()),
        share=share,
    )


def corrected(family: Sequence[Difference]) -> list[Difference]:
    """With Holm's correction over those that could be tested."""
    result = list(family)
    tested = [at for at, member in enumerate(family) if member.is_tested]
    tested.sort(key=lambda at: family[at].uncorrected_p)
    highest_p = 0.0
    for place, at in enumerate(tested):
        factor: float = len(tested) - place
        if family[at].uncorrected_p > 0:  # Weaker evidence never ends up with a lower p-value.
            factor = max(factor, highest_p / family[at].uncorrected_p)
        result[at] = replace(family[at], correction=factor)
        highest_p = result[at].p
    return result


def joint_verdict(family: Sequence[Difference]) -> Verdict:
    """Every comparison must pass, so the worst one decides."""
    verdicts = {member.verdict for member in family}
    for verdict in (Verdict.CONTRADICTED, Verdict.NO_REAL_DIFFERENCE):
        if verdict in verdicts:
            return verdict
    return Verdict.SUPPORTED if verdicts == {Verdict.SUPPORTED} else Verdict.NOT_SETTLED


def datasets_to_settle(family: Sequence[Difference]) -> float:
    """About how many datasets in all would give a verdict, if each mean and spread stayed as it is.

    NaN where a comparison has no spread yet, and infinite beyond `MOST_PROJECTED_DATASETS`.
    """
    if not family or any(math.isnan(member.spread) for member in family):
        return math.nan
    fewest = min(member.datasets for member in family)
    for count in _PROJECTED_DATASETS:
        if count > fewest:
            projected = [replace(member, datasets=max(count, member.datasets)) for member in family]
            if joint_verdict(corrected(projected)) != Verdict.NOT_SETTLED:
                return count
    return math.inf
