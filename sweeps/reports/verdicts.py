"""Judges a study's claims. These are the numbers; `tables/claims.py` words them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from sweeps.data.resolving import names_in
from sweeps.reports.controls import Controls
from sweeps.reports.differences import (
    FEWEST_DATASETS,
    Difference,
    Verdict,
    corrected,
    difference,
    joint_verdict,
)
from sweeps.reports.matrix import Measured
from sweeps.reports.pair_tests import PairTests, rivals_of
from sweeps.reports.published import printed_for
from sweeps.reports.table import DECIMALS
from sweeps.reports.view import UNTUNED, StudyView
from sweeps.studies.report_block import Claim

_Merits = dict[float | None, pd.DataFrame]  # By share of contamination: datasets by columns


@dataclass(frozen=True)
class Evidence:
    """What one set of numbers says about a claim."""

    column: str
    differences: list[Difference]
    merits: pd.DataFrame  # Of the claim's columns, on the datasets that all have; at the highest share

    @property
    def closest_rival(self) -> str | None:
        """The one with the best mean, or None where there is nothing to compare."""
        if self.column not in self.merits or self.merits.shape[1] < 2 or self.merits.empty:
            return None
        return str(self.merits.mean().round(DECIMALS).drop(self.column).idxmax())

    @property
    def place(self) -> int | None:
        """By mean. Columns that tie share the better place."""
        if self.closest_rival is None:
            return None
        means = self.merits.mean().round(DECIMALS)
        return 1 + int((means > means[self.column]).sum())


@dataclass(frozen=True)
class Coverage:
    claimed_datasets: int
    datasets: int  # Of those, with a result for every column that ran
    other_datasets: int
    claimed_rivals: int
    rivals: int

    @property
    def speaks_to_the_claim(self) -> bool:
        return self.datasets >= min(FEWEST_DATASETS, self.claimed_datasets)


@dataclass(frozen=True, eq=False)
class Judged:
    view: StudyView
    claim: Claim
    coverage: Coverage
    here: Evidence
    untuned: Evidence  # With one setting for all datasets
    published: Evidence  # The printed cells of the same datasets
    control_merit: float

    def verdict_on(self, evidence: Evidence) -> Verdict:
        verdict = joint_verdict(evidence.differences)
        rivals_are_missing = self.coverage.rivals < self.coverage.claimed_rivals
        if not self.coverage.speaks_to_the_claim or (verdict == Verdict.SUPPORTED and rivals_are_missing):
            return Verdict.NOT_SETTLED
        return verdict

    @property
    def verdict(self) -> Verdict:
        return self.verdict_on(self.here)

    @property
    def deciding(self) -> Difference | None:
        """The comparison that the verdict hangs on: of those with that verdict, the least favourable."""
        compared = [pair for pair in self.here.differences if pair.datasets]
        agreeing = [pair for pair in compared if pair.verdict == self.verdict]
        return min(agreeing or compared, key=lambda pair: pair.mean, default=None)

    @property
    def weight(self) -> tuple[int, int]:
        """How much evidence it has: datasets over all its comparisons first, and then seeds."""
        return sum(pair.datasets for pair in self.here.differences), len(self.view.record.seeds)

    @property
    def stalled_cells(self) -> int:
        """Those of the claimed column in which a chosen fit did not learn."""
        own = [item for item in self.view.measured() if item.cell.column == self.claim.column]
        return sum(bool(item.warning) for item in own)


def _merits(
    view: StudyView, claim: Claim, rule: str | None = None, number: Callable[[Measured], float] | None = None
) -> _Merits:
    by_share = {share: part.merits(rule, number) for share, part in view.by_share.items()}
    if claim.by == "mean":
        return by_share
    tables = list(by_share.values())
    if len(tables) < 2:  # Nothing changes.
        return {None: tables[0] * math.nan}
    return {None: tables[-1] - tables[0]}


def _evidence(merits: _Merits, column: str, rivals: list[str], tests: PairTests | None = None) -> Evidence:
    if tests is None:
        differences = corrected(
            [difference(table, column, rival, share) for share, table in merits.items() for rival in rivals]
        )
    else:
        differences = tests.against(column, rivals)
    highest = list(merits.values())[-1].reindex(columns=[column, *rivals])
    return Evidence(column, differences, highest.dropna(axis=1, how="all").dropna(how="all").dropna())


def _on_the_same_datasets(merits: _Merits, here: Evidence) -> _Merits:
    """Other numbers for the claim. Where they cover fewer datasets they say nothing, and are dropped."""
    tables = {}
    for share, table in merits.items():
        same = table.reindex(index=here.merits.index, columns=here.merits.columns).dropna(axis=1, how="all")
        tables[share] = same if same.notna().all(axis=None) else same.iloc[:0]
    return tables


def _coverage(view: StudyView, claim: Claim, here: Evidence) -> Coverage:
    claimed: set[str] = set()
    for name in claim.datasets or [*view.record.datasets, *view.record.missing_datasets]:
        claimed |= names_in(name) or {name}
    ran = set(here.merits.index)
    return Coverage(
        claimed_datasets=len(claimed),
        datasets=len(ran & claimed),
        other_datasets=len(ran - claimed),
        claimed_rivals=claim.rivals or len(rivals_of(view, claim)),
        rivals=len({pair.rival for pair in here.differences if pair.datasets}),
    )


def _published(view: StudyView, item: Measured) -> float:
    found = printed_for(view.block, view.metric.name, item.cell)
    return found.value if found else math.nan


def judge(view: StudyView, claim: Claim, tests: PairTests, controls: Controls) -> Judged:
    rivals = rivals_of(view, claim)

    def of_the_control(item: Measured) -> float:
        return controls.beside(view, item, view.metric).number

    here = _evidence(_merits(view, claim), claim.column, rivals, tests if claim.by == "mean" else None)
    untuned = _on_the_same_datasets(_merits(view, claim, UNTUNED), here)
    published = _on_the_same_datasets(_merits(view, claim, number=partial(_published, view)), here)
    *_, control = _merits(view, claim, number=of_the_control).values()
    control = control.reindex(index=here.merits.index, columns=[claim.column])
    return Judged(
        view,
        claim,
        _coverage(view, claim, here),
        here,
        untuned=_evidence(untuned, claim.column, rivals),
        published=_evidence(published, claim.column, rivals),
        control_merit=control[claim.column].mean(skipna=False),
    )


def strongest(claims: Sequence[Judged]) -> list[Judged]:
    """Each claim once. Where several studies make it in the same words, the one with the most evidence."""
    by_text: dict[str, Judged] = {}
    for judged in claims:
        text = judged.claim.text
        if text not in by_text or judged.weight > by_text[text].weight:
            by_text[text] = judged
    return list(by_text.values())
