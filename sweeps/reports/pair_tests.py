"""Gives each pair of a study's columns one interval and one p-value, wherever the report shows it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from sweeps.reports.differences import Difference, corrected, difference
from sweeps.reports.joined_study import is_a_users_method
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import Claim

_PairKey = tuple[float | None, frozenset[str]]


def _key(pair: Difference) -> _PairKey:
    return pair.share, frozenset([pair.column, pair.rival])


def rivals_of(view: StudyView, claim: Claim) -> list[str]:
    if claim.against:
        return claim.against
    return [column for column in view.columns if column not in (claim.column, *view.block.controls)]


def challengers(view: StudyView) -> list[str]:
    """The columns to set against all others: that of `versus`, and in a leaderboard users' own methods."""
    columns = [] if view.block.versus is None else [view.block.versus]
    if view.block.leaderboard:
        columns += [cell.column for cell in view.record.cells if is_a_users_method(cell)]
    return list(dict.fromkeys(columns))


class PairTests:
    """A pair is corrected within its claim, or within `versus`; in several, by the strictest of them.

    Nobody named the remaining pairs beforehand, so they are corrected over all pairs of the study.
    """

    def __init__(self, view: StudyView) -> None:
        self._view = view
        self._merits = {share: part.merits() for share, part in view.by_share.items()}
        self._named: dict[_PairKey, float] = {}
        for column, rivals in self._families():
            for pair in corrected(self._uncorrected(column, rivals)):
                self._named[_key(pair)] = max(pair.correction, self._named.get(_key(pair), 1.0))

    def _families(self) -> Iterator[tuple[str, list[str]]]:
        view = self._view
        for claim in view.block.all_claims:
            if claim.by == "mean":
                yield claim.column, rivals_of(view, claim)
        for versus in challengers(view):
            yield versus, [column for column in view.columns if column not in (versus, *view.block.controls)]
            for control in view.block.controls:  # Each answers a question of its own.
                yield versus, [control]

    def _uncorrected(self, column: str, rivals: list[str]) -> list[Difference]:
        return [
            difference(merits, column, rival, share)
            for share, merits in self._merits.items()
            for rival in rivals
        ]

    @cached_property
    def _over_all_pairs(self) -> dict[_PairKey, float]:
        pairs = [
            pair
            for column, rival in combinations(self._view.columns, 2)
            for pair in self._uncorrected(column, [rival])
        ]
        return {_key(pair): pair.correction for pair in corrected(pairs)}

    def between(self, column: str, rival: str, share: float | None = None) -> Difference:
        pair = difference(self._merits[share], column, rival, share)
        if _key(pair) in self._named:
            return replace(pair, correction=self._named[_key(pair)])
        return replace(pair, correction=self._over_all_pairs.get(_key(pair), 1.0))

    def against(self, column: str, rivals: list[str]) -> list[Difference]:
        """At each share of contamination, since a mean over shares would describe no real case."""
        return [self.between(column, rival, share) for share in self._merits for rival in rivals]
