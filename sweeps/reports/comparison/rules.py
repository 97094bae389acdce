"""The rules behind every p-value and verdict. Nothing else in the reports knows which test they use.

Two columns are compared by a paired t-test over datasets. The interval is that test's own, widened by the
same factor as its p-value. So it excludes zero exactly when p is below 0.05, and decides the verdict.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

DECIMALS = 4  # Values that agree to this many are ties.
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


def difference(
    merits: pd.DataFrame | dict[str, np.ndarray], column: str, rival: str, share: float | None = None
) -> Difference:
    """`merits` is datasets by columns: higher is better, and NaN is incomplete. A column may be absent."""
    if column not in merits or rival not in merits:
        return Difference(column, rival, 0, math.nan, math.nan, 0, 0, share)
    own, other = np.asarray(merits[column], float), np.asarray(merits[rival], float)
    gaps = (own - other).round(_ROUNDING_NOISE)
    gaps = gaps[~np.isnan(gaps)]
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


def wilcoxon_p(merits: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """Of the signed-rank test for each pair; NaN with too few datasets. No verdict rests on it."""
    from scipy import stats

    rounded = {column: values.to_numpy().round(DECIMALS) for column, values in merits.items()}
    p_values = [math.nan] * len(pairs)
    # SciPy is quick only with many samples at once, but picks one method for them all.
    alike: dict[tuple[int, bool], dict[int, np.ndarray]] = {}
    for at, (column, rival) in enumerate(pairs):
        gaps = (rounded[column] - rounded[rival]).round(DECIMALS)
        if np.isfinite(gaps).sum() >= FEWEST_DATASETS:
            gaps = gaps[np.isfinite(gaps) & (gaps != 0)]
            alike.setdefault((len(gaps), len(set(abs(gaps))) < len(gaps)), {})[at] = gaps
    for (size, _), samples in alike.items():
        found = (
            stats.wilcoxon(np.array([*samples.values()]), axis=1).pvalue if size else np.ones(len(samples))
        )
        for at, p in zip(samples, found, strict=True):
            p_values[at] = float(p)
    return p_values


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
