"""What one cell of a table trains, given the results so far."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sweeps.fits import Fit, SplitSpec
from sweeps.planning.search import Progress, Search, keys_of
from sweeps.store.records import Cell
from sweeps.store.selection import Results, choose
from sweeps.values import Params


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    search: Progress  # Its own search, or the one that finds its start
    fits: list[Fit] = field(default_factory=list)  # What it trains after that search
    tuning_keys: list[str] = field(default_factory=list)  # Of the fits that only serve to choose
    needs: list[str] = field(default_factory=list)  # Keys that must have results before it can go on
    later: list[Fit] = field(default_factory=list)  # A stand-in for each fit that cannot be named yet
    stages_after_search: int = 0


@dataclass(frozen=True)
class SearchedCell:
    """Its candidates are those of a search."""

    blank: Cell
    search: Search

    def plan(self, results: Results) -> CellPlan:
        progress = self.search.progress(results)
        cell = replace(
            self.blank,
            keys=keys_of(progress.candidates),
            waiting=len(progress.later),
            searched=list(self.search.space.values),
            sampler=self.search.sampling.sampler if self.search.space.values else "grid",
            tried=self.search.tried,
            default=progress.default,
            aligned=progress.aligned,
            untuned_keys=self.blank.untuned_keys or [fit.key for fit in progress.untuned],
        )
        tuning_keys = [fit.key for fit in progress.earlier]
        return CellPlan(cell, progress, tuning_keys=tuning_keys, needs=progress.needs, later=progress.later)


@dataclass(frozen=True)
class TunedCell:
    """It trains the winner of a search once more, with some values changed or on other rows."""

    blank: Cell
    start: Search
    changes: Params
    splits: list[SplitSpec]  # One per seed
    make_fit: Callable[[Params, SplitSpec], Fit]

    def plan(self, results: Results) -> CellPlan:
        n_seeds = len(self.splits)
        if self.start.tried == 1:  # It wins untried.
            return self._settled([self.start.default] * n_seeds, Progress())

        progress = self.start.progress(results)
        needs = progress.needs or [fit.key for fit in progress.fits() if fit.key not in results]
        if needs:
            later = [self.make_fit(self.start.default | self.changes, split) for split in self.splits]
            cell = replace(self.blank, waiting=len(later), start_tried=self.start.tried)
            tuning_keys = [fit.key for fit in progress.fits()]
            return CellPlan(cell, progress, [], tuning_keys, needs, later, stages_after_search=1)

        found = replace(
            self.blank, keys=keys_of(progress.candidates), default=progress.default, aligned=progress.aligned
        )
        picks = choose(self.start.rule, found, results)
        winners = [settings[pick] for settings, pick in zip(progress.settings, picks, strict=True)]
        return self._settled(winners, progress)

    def _settled(self, starts: list[Params], progress: Progress) -> CellPlan:
        fits = [
            self.make_fit(start | self.changes, split)
            for start, split in zip(starts, self.splits, strict=True)
        ]
        cell = replace(self.blank, keys=[[fit.key] for fit in fits], start_tried=self.start.tried)
        return CellPlan(cell, progress, fits, [fit.key for fit in progress.fits()])
