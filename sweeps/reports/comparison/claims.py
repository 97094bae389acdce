"""Judges a study's claims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweeps.data.resolving import names_in
from sweeps.reports.comparison.compared import Comparison
from sweeps.reports.comparison.rules import (
    CLOSE_MEAN,
    FEWEST_DATASETS,
    Difference,
    Verdict,
    as_one_claim,
    datasets_to_settle,
    difference,
    joint_verdict,
)
from sweeps.reports.comparison.standings import Standings, grid_of
from sweeps.reports.results import Results
from sweeps.studies.report_block import Claim


@dataclass(frozen=True, eq=False)
class Judged:
    results: Results
    claim: Claim
    differences: list[Difference]
    places: dict[str, tuple[int, int] | None]  # By mean, and among how many: here, untuned and published
    close_columns: tuple[int, int]  # Whose mean is near the printed one, and of how many that have one
    claimed_datasets: int
    datasets: int  # Of those, with a result for every column of the claim that ran
    other_datasets: int
    claimed_rivals: int

    @property
    def compared(self) -> list[Difference]:
        return [pair for pair in self.differences if pair.datasets]

    @property
    def rivals(self) -> int:
        return len({pair.rival for pair in self.compared})

    @property
    def covers_the_claim(self) -> bool:
        return self.datasets >= min(FEWEST_DATASETS, self.claimed_datasets)

    @property
    def verdict(self) -> Verdict:
        verdict = joint_verdict(self.differences)
        if not self.covers_the_claim or (verdict == Verdict.SUPPORTED and self.rivals < self.claimed_rivals):
            return Verdict.NOT_SETTLED
        return verdict

    @property
    def deciding(self) -> Difference | None:
        """The comparison that the verdict hangs on: of those with that verdict, the least favourable."""
        agreeing = [pair for pair in self.compared if pair.verdict == self.verdict]
        return min(agreeing or self.compared, key=lambda pair: pair.mean, default=None)

    @property
    def datasets_to_settle(self) -> float:
        return datasets_to_settle(self.compared)

    @property
    def weight(self) -> tuple[int, int]:
        """How much evidence it has: datasets over all its comparisons first, and then seeds."""
        return sum(pair.datasets for pair in self.differences), len(self.results.seeds)


def _claimed_numbers(results: Results, claim: Claim, source: str, like: Standings) -> np.ndarray:
    """The values at the share of `like`, or for a claim on stability their change from the lowest share."""
    parts = results.by_share
    values, lowest = grid_of(parts[like.share], source), next(iter(parts.values()))
    if claim.by == "mean":
        return values
    change = np.full(values.shape, np.nan)
    if len(parts) > 1:
        rows = [lowest.datasets.index(name) if name in lowest.datasets else -1 for name in like.all_datasets]
        columns = [lowest.columns.index(name) if name in lowest.columns else -1 for name in like.all_columns]
        padded = np.pad(grid_of(lowest, source), [(0, 1), (0, 1), (0, 0)], constant_values=np.nan)
        change = values - padded[np.ix_(rows, columns)]
    return change


def _place(standings: Standings, column: str) -> tuple[int, int] | None:
    if column not in standings.means or len(standings.means) < 2:
        return None
    return standings.place_by_mean(column), len(standings.means)


def judge(comparison: Comparison, claim: Claim) -> Judged:
    results, main, rivals = comparison.results, comparison.main, comparison.rivals(claim)
    metric = comparison.study.metric.name
    here = replace(main, by_seed=_claimed_numbers(results, claim, metric, main)).among(
        [claim.column, *rivals]
    )
    if claim.by == "mean":
        differences = comparison.against(claim.column, rivals)
    else:
        differences = [difference(here.sign * here.values, claim.column, rival) for rival in rivals]
    untuned = here.with_numbers(_claimed_numbers(comparison.untuned, claim, metric, main))
    published = here.with_numbers(_claimed_numbers(results, claim, f"published {metric}", main))
    places = {"here": _place(here, claim.column)}
    for name, other in (("untuned", untuned), ("published", published)):
        # A place among other columns than those that have some of these numbers would mislead.
        has_some = other.values.loc[here.datasets, here.columns].count() > 0
        places[name] = _place(other, claim.column) if has_some.sum() == len(other.columns) else None
    record, ran = comparison.study.record, set(here.datasets)
    names = claim.datasets or [*record.datasets, *record.missing_datasets]
    claimed = set().union(*(names_in(name) or {name} for name in names))
    counts = len(claimed), len(ran & claimed), len(ran - claimed), claim.rivals or len(rivals)
    printed = (published.values - here.values).loc[here.datasets, here.columns].mean().dropna()
    n_close = int((printed.abs() <= CLOSE_MEAN).sum()), len(printed)
    return Judged(results, claim, as_one_claim(differences), places, n_close, *counts)


def strongest(claims: Sequence[Judged]) -> dict[str, Judged]:
    """By its text. Where several studies make a claim in the same words, the one with the most evidence."""
    by_text: dict[str, Judged] = {}
    for judged in claims:
        text = judged.claim.text
        if text not in by_text or judged.weight > by_text[text].weight:
            by_text[text] = judged
    return by_text
