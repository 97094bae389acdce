"""One cell's search: which settings it trains, and what it waits for in between."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from sweeps.fits import Fit, Params, SplitSpec
from sweeps.planning import search
from sweeps.planning.design import Arm
from sweeps.planning.plan import Plan
from sweeps.store.records import Cell
from sweeps.store.selection import Results, merit, ranked_settings

# Yields the keys that must have results before it can go on, or None to be resumed at the next planning.
Job = Generator[list[str] | None, None, None]


@dataclass
class Stage:
    cell: Cell
    arm: Arm
    fixed: Params
    splits: list[SplitSpec]  # One per seed
    rule: str
    make_fit: Callable[[Params, SplitSpec], Fit]
    plan: Plan
    results: Results
    later: dict[int, list[Fit]]  # The study's stand-ins
    behind: set[str]  # Takes the keys that serve to choose, and are no candidates themselves
    stages_after: int = 0
    settings: list[list[Params]] = field(default_factory=list)  # Of the cell's keys: [seed][setting]

    @cached_property
    def default(self) -> Params:
        return search.default_setting(self.arm.space, self.arm.method.defaults(self.splits[0].protocol))

    def search(self) -> Job:
        cell, space, sampling = self.cell, self.arm.space, self.arm.sampling
        cell.searched, cell.tried = list(space), sampling.n_settings(space)
        if sampling.sampler == "optuna" and cell.tried > 1:
            yield from self._optuna()
            return
        settings = search.sample(space, self.default, cell.tried) if sampling.budget else search.grid(space)
        cell.tried = len(settings)
        epochs = (self.arm.method.defaults(self.splits[0].protocol) | self.fixed).get("epochs")
        if sampling.sampler == "halving" and isinstance(epochs, int) and epochs > 1 and cell.tried > 1:
            yield from self._halving([self.fixed | setting for setting in settings], epochs)
            return
        self.settle([[self.fixed | setting for setting in settings]] * len(self.splits))
        cell.default = settings.index(self.default)
        cell.untuned_keys = [keys[cell.default] for keys in cell.keys]

    def settle(self, settings: list[list[Params]]) -> None:
        """Make these the cell's candidates."""
        self.settings, self.cell.keys = settings, self._add(settings, 0)

    def await_fits(self, stand_ins: list[Params]) -> None:
        """Say that each seed has fits like these still to come."""
        distinct = {id(params): params for params in stand_ins}
        fits = {
            at: [self.make_fit(params, split) for split in self.splits] for at, params in distinct.items()
        }
        self.later[id(self.cell)] = [fit for params in stand_ins for fit in fits[id(params)]]
        self.cell.waiting = len(stand_ins) * len(self.splits)

    def _add(self, settings: list[list[Params]], rounds_after: int) -> list[list[str]]:
        keys = []
        for own, split in zip(settings, self.splits, strict=True):
            fits = [self.make_fit(params, split) for params in own]
            keys.append([fit.key for fit in fits])
            for fit in fits:
                self.plan.fits.setdefault(fit.key, fit)
                self.plan.entries.setdefault(fit.key, self.arm.label)
                if self.arm.resources:
                    self.plan.resources.setdefault(fit.key, self.arm.resources)
                if after := rounds_after + self.stages_after:
                    self.plan.stages_after[fit.key] = after
        return keys

    def _seed_groups(self) -> list[list[int]]:
        """As in selection, only the test rule may pool the seeds."""
        seeds = list(range(len(self.splits)))
        groups = [seeds] if self.rule == "test" else [[seed] for seed in seeds]
        self.cell.aligned = len(groups) == 1
        return groups

    def _optuna(self) -> Job:
        cell, size, groups = self.cell, self.arm.sampling.round_size, self._seed_groups()
        samplers = [search.suggest(self.arm.space, self.default, cell.tried, size) for _ in groups]
        cell.keys, self.settings = [[] for _ in self.splits], [[] for _ in self.splits]
        rounds = [next(sampler) for sampler in samplers]
        while True:
            settings = [
                [self.fixed | s for s in asked]
                for asked, group in zip(rounds, groups, strict=True)
                for _ in group
            ]
            left = cell.tried - len(cell.keys[0]) - len(rounds[0])
            keys = self._add(settings, math.ceil(left / size))
            for seed in range(len(self.splits)):
                cell.keys[seed] += keys[seed]
                self.settings[seed] += settings[seed]
            cell.untuned_keys = [own[0] for own in cell.keys]
            self.await_fits([self.fixed | self.default] * left)
            if not left:
                return
            yield [key for own in keys for key in own]
            for at, (sampler, group) in enumerate(zip(samplers, groups, strict=True)):
                by_setting = zip(*(keys[seed] for seed in group), strict=True)
                rounds[at] = sampler.send(
                    [fmean(merit(self.rule, key, self.results) for key in own) for own in by_setting]
                )

    def _halving(self, candidates: list[Params], epochs: int) -> Job:
        ladder, groups = search.rungs(len(candidates), epochs), self._seed_groups()
        alive = [candidates] * len(self.splits)
        below: list[list[str]] = [[] for _ in self.splits]  # The survivors' keys on the rung below
        for rung, (_, length) in enumerate(ladder):
            above = ladder[rung + 1 :]
            settings = [[params | {"epochs": length} for params in own] for own in alive]
            keys = self._add(settings, len(above))
            for own, earlier in zip(keys, below, strict=True):
                self.plan.follows.update(zip(own, earlier, strict=False))
            self.await_fits([params for n, e in above for params in [candidates[0] | {"epochs": e}] * n])
            if not above:
                self.settle(settings)
                return
            on_rung = [key for own in keys for key in own]
            self.behind.update(on_rung)
            self.plan.resumable.update(on_rung)
            yield list(on_rung)
            for group in groups:
                best = ranked_settings(self.rule, [keys[seed] for seed in group], self.results)[: above[0][0]]
                for seed in group:  # In grid order, which decides ties
                    alive[seed] = [alive[seed][at] for at in sorted(best)]
                    below[seed] = [keys[seed][at] for at in sorted(best)]
            self.plan.resumable.difference_update({*on_rung} - {key for own in below for key in own})
