"""A study's one comparison: its standings, its paired tests and its costs, each worked out once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from sweeps.reports.comparison.importance import Importance, importance_in
from sweeps.reports.comparison.rules import FEWEST_DATASETS, Difference, corrected, difference
from sweeps.reports.comparison.standings import Standings, grid_of, standings_of
from sweeps.reports.results import UNTUNED, Results
from sweeps.reports.results.study import is_a_users_method
from sweeps.store.records import Metric
from sweeps.studies.report_block import Claim

MOST_COLUMNS = 60  # For tests and figures of all columns
# By the fact that they divide: each band's name and the number at which the next begins
SIZE_BANDS = {
    "rows": {"under 2,000 rows": 2_000, "2,000 to 19,999 rows": 20_000, "20,000 rows or more": math.inf},
    "features": {"under 10 features": 10, "10 to 29 features": 30, "30 features or more": math.inf},
}
_PairKey = tuple[float | None, frozenset[str]]


def _key(pair: Difference) -> _PairKey:
    return pair.share, frozenset([pair.column, pair.rival])


class Comparison:
    def __init__(self, results: Results, gaps: pd.DataFrame | None = None) -> None:
        """`gaps` sets its results beside published cells."""
        self.results, self.study = results, results.study
        self.gaps = pd.DataFrame() if gaps is None else gaps
        self._standings: dict[Metric, dict[float | None, Standings]] = {}
        self._under: dict[str, Standings] = {}
        self._importances: dict[str, Importance | None] = {}

    def by_share(self, metric: Metric | None = None) -> dict[float | None, Standings]:
        """Nothing is averaged over shares of contamination, since that would describe no real case."""
        metric = metric or self.study.metric
        if metric not in self._standings:
            parts = self.results.by_share
            self._standings[metric] = {share: standings_of(part, metric) for share, part in parts.items()}
        return self._standings[metric]

    @cached_property
    def main(self) -> Standings:
        """For what gives each column one number: the highest share that has a complete cell."""
        by_share = list(self.by_share().values())
        return ([standings for standings in by_share if standings.columns] or by_share)[-1]

    def of(self, metric: Metric) -> Standings:
        return self.by_share(metric)[self.main.share]

    @property
    def can_rank(self) -> bool:
        return bool(self.main.datasets) and 1 < len(self.main.columns) <= MOST_COLUMNS

    def under(self, rule: str) -> Standings:
        """On the datasets of `main`, had another rule chosen the fits."""
        if rule not in self._under:
            results = self.results.by_share[self.main.share].under(rule)
            self._under[rule] = self.main.with_numbers(grid_of(results, self.study.metric.name))
        return self._under[rule]

    @cached_property
    def untuned(self) -> Results:
        return self.results.under(UNTUNED)

    @cached_property
    def unseen(self) -> Standings | None:
        """Without any dataset that a column was developed on. None if that leaves all of them, or none."""
        standings = self.main.on(set(self.main.datasets).difference(*self.study.development_sets.values()))
        return standings if self.study.development_sets and standings.datasets and self.can_rank else None

    @cached_property
    def by_size(self) -> dict[str, Standings]:
        """By band, for those with enough datasets to give an interval."""
        found = {}
        for fact, bands in SIZE_BANDS.items():
            sizes = {name: facts[fact] for name, facts in self.study.record.datasets.items()}
            for start, (band, end) in zip([0, *bands.values()], bands.items(), strict=False):
                found[band] = self.main.on({name for name, size in sizes.items() if start <= size < end})
        return {band: own for band, own in found.items() if len(own.datasets) >= FEWEST_DATASETS}

    def seconds(self, standings: Standings) -> pd.DataFrame:
        """Each column's fitting, tuning and scoring, summed over the datasets that count and all seeds."""
        costs = self.results.by_share[standings.share].costs
        costs = costs[costs["dataset"].isin(standings.datasets)].drop(columns="dataset")
        return costs.groupby("column").sum(skipna=False).reindex(standings.columns)

    def seconds_per_fit(self, standings: Standings) -> pd.DataFrame:
        chosen = self.results.by_share[standings.share].chosen
        counted = chosen[chosen["dataset"].isin(standings.datasets) & chosen["is_planned"]]
        return self.seconds(standings) / len(counted.drop_duplicates(["row", "seed"]))

    @cached_property
    def with_labels(self) -> set[str]:
        """The columns in whose settings a dataset's own labels had a part."""
        return {cell.column for cell in self.results.cells if self.study.saw_labels(cell)}

    def leaders(self, standings: Standings) -> pd.DataFrame:
        """Of the columns that saw no label, best first. A best trade-off is faster than every better one."""
        leaders = standings.elo.assign(seconds=self.seconds_per_fit(standings).sum(axis=1))
        leaders = leaders[~leaders.index.isin(self.with_labels)]
        fastest_above = leaders["seconds"].cummin().shift(fill_value=math.inf)
        return leaders.assign(is_trade_off=leaders["seconds"] < fastest_above)

    def importance(self, column: str) -> Importance | None:
        if column not in self._importances:
            self._importances[column] = importance_in(self.results, column)
        return self._importances[column]

    def rivals(self, claim: Claim) -> list[str]:
        others = [
            name for name in self.results.columns if name not in (claim.column, *self.study.block.controls)
        ]
        return claim.against or others

    @cached_property
    def challengers(self) -> list[str]:
        """Those to set against all others: that of `versus`, and in a leaderboard users' own methods."""
        block = self.study.block
        own = [cell.column for cell in self.results.cells if block.leaderboard and is_a_users_method(cell)]
        return list(dict.fromkeys(own if block.versus is None else [block.versus, *own]))

    def between(self, column: str, rival: str, share: float | None) -> Difference:
        """On the datasets that both have. A pair has this one interval and p wherever the report shows it.

        It is corrected within its claim, or within `versus`; in several, by the strictest of them.
        Nobody named the remaining pairs beforehand, so they are corrected over all pairs of the study.
        """
        pair = difference(self._merits[share], column, rival, share)
        correction = self._named.get(_key(pair)) or self._over_all_pairs.get(_key(pair), 1.0)
        return replace(pair, correction=correction)

    def against(self, column: str, rivals: list[str]) -> list[Difference]:
        return [self.between(column, rival, share) for share in self._merits for rival in rivals]

    def leads(self, columns: list[str], share: float | None) -> list[Difference]:
        """Of the first of these over each other one."""
        return [self.between(columns[0], rival, share) for rival in columns[1:]]

    def pairs(self, columns: list[str]) -> list[Difference]:
        """Every pair of these at the main share, the better ranked first."""
        ranked = [name for name in dict.fromkeys([*self.main.ranks, *columns]) if name in columns]
        return [self.between(column, rival, self.main.share) for column, rival in combinations(ranked, 2)]

    @cached_property
    def _merits(self) -> dict[float | None, dict[str, np.ndarray]]:
        return {
            share: dict(zip(own.all_columns, own.sign * own.values.to_numpy().T, strict=True))
            for share, own in self.by_share().items()
        }

    def _corrected(self, pairs: list[tuple[str, str]]) -> list[Difference]:
        by_share = self._merits.items()
        return corrected([difference(merits, *pair, share) for share, merits in by_share for pair in pairs])

    def _families(self) -> Iterator[tuple[str, list[str]]]:
        block = self.study.block
        for claim in block.all_claims:
            if claim.by == "mean":
                yield claim.column, self.rivals(claim)
        for column in self.challengers:
            yield column, self.rivals(Claim(text="", column=column))
            for control in block.controls:  # Each answers a question of its own.
                yield column, [control]

    @cached_property
    def _named(self) -> dict[_PairKey, float]:
        corrections: dict[_PairKey, float] = {}
        for column, rivals in self._families():
            for pair in self._corrected([(column, rival) for rival in rivals]):
                corrections[_key(pair)] = max(pair.correction, corrections.get(_key(pair), 1.0))
        return corrections

    @cached_property
    def _over_all_pairs(self) -> dict[_PairKey, float]:
        pairs = self._corrected(list(combinations(self.results.columns, 2)))
        return {_key(pair): pair.correction for pair in pairs}
