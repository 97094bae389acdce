"""One search on one dataset, as a function from the stored results to what it trains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from sweeps.fits import Fit, SplitSpec
from sweeps.planning.samplers import OptunaSampler, Sampling, rungs
from sweeps.planning.space import Space, position
from sweeps.store.selection import CRITERIA, Results, merit, ranked_settings
from sweeps.values import Params

BySeed = list[list[Fit]]  # [seed][setting]


@dataclass(frozen=True)
class Progress:
    """How far a search can be planned."""

    candidates: BySeed = field(default_factory=list)  # What the rule picks from, as far as it is known
    settings: list[list[Params]] = field(default_factory=list)  # The values that each was made from
    default: int = 0
    aligned: bool = True  # Whether every seed has the same settings
    untuned: list[Fit] = field(default_factory=list)  # Per seed: the default setting, if it is a candidate
    earlier: list[Fit] = field(default_factory=list)  # Fits that only serve to choose: halving's lower rungs
    follows: dict[str, str] = field(default_factory=dict)  # By key: the shorter fit that it carries on from

    needs: list[str] = field(default_factory=list)  # Keys that must have results before it can go on
    later: list[Fit] = field(default_factory=list)  # A stand-in for each fit that cannot be named yet
    rounds_left: int = 0

    def fits(self) -> list[Fit]:
        return self.earlier + [fit for by_seed in self.candidates for fit in by_seed]


def keys_of(fits: BySeed) -> list[list[str]]:
    return [[fit.key for fit in by_seed] for by_seed in fits]


def _missing(fits: BySeed, results: Results) -> list[str]:
    return [fit.key for by_seed in fits for fit in by_seed if fit.key not in results]


@dataclass
class Search:
    fixed: Params
    space: Space
    sampling: Sampling
    rule: str
    splits: list[SplitSpec]  # One per seed
    defaults: Params  # The method's
    make_fit: Callable[[Params, SplitSpec], Fit]
    # Optuna's rounds so far. Results are only ever added, so a round once asked for stays as it is.
    _rounds: list[Progress] = field(default_factory=list, init=False)

    def progress(self, results: Results) -> Progress:
        epochs = (self.defaults | self.fixed).get("epochs")
        if self.tried > 1 and self.sampling.sampler == "optuna":
            return self._optuna(results)
        if self.tried > 1 and self.sampling.sampler == "halving" and isinstance(epochs, int) and epochs > 1:
            return self._halving(results, epochs)
        return self._all_at_once

    @cached_property
    def tried(self) -> int:
        return len({self._identity(drawn) for drawn in self._drawn})

    @cached_property
    def default(self) -> Params:
        return self._setting(self.space.default(self.defaults))

    def _setting(self, drawn: Params) -> Params:
        return self.fixed | self.space.in_effect(drawn, self.defaults | self.fixed)

    def _identity(self, drawn: Params) -> str:
        """Values that have no effect make no other fit."""
        return self.make_fit(self._setting(drawn), self.splits[0]).key

    @cached_property
    def _drawn(self) -> list[Params]:
        if self.sampling.budget:
            count = self.sampling.most_settings(self.space)
            return self.space.sample(self.space.default(self.defaults), count, self._identity)
        if not self.space.conditions:
            return self.space.grid()
        return list({self._identity(drawn): drawn for drawn in self.space.grid()}.values())

    def _fits(self, settings: list[list[Params]]) -> BySeed:
        return [
            [self.make_fit(params, split) for params in own]
            for own, split in zip(settings, self.splits, strict=True)
        ]

    def _stand_ins(self, params: Params, count: int) -> list[Fit]:
        return [self.make_fit(params, split) for split in self.splits] * count

    @property
    def _seed_groups(self) -> list[list[int]]:
        """The seeds that search together. As in selection, only the test rule may pool them."""
        seeds = list(range(len(self.splits)))
        return [seeds] if self.rule == "test" else [[seed] for seed in seeds]

    @cached_property
    def _all_at_once(self) -> Progress:
        settings = [self._setting(drawn) for drawn in self._drawn]
        by_seed = [settings] * len(self.splits)
        fits, default = self._fits(by_seed), position(self.default, settings)
        return Progress(fits, by_seed, default, untuned=[own[default] for own in fits])

    @cached_property
    def _samplers(self) -> list[OptunaSampler]:
        size = self.sampling.round_size
        return [OptunaSampler(self.space, self._drawn, self._identity, size) for _ in self._seed_groups]

    def _optuna(self, results: Results) -> Progress:
        size, n_rounds = self.sampling.round_size, math.ceil(self.tried / self.sampling.round_size)
        while len(self._rounds) < n_rounds:
            if self._rounds:
                if _missing(self._rounds[-1].candidates, results):
                    break
                self._tell_samplers(self._rounds[-1].candidates, results)
            self._rounds.append(self._ask_samplers(min(size, self.tried - size * len(self._rounds))))

        seeds = range(len(self.splits))
        fits = [[fit for asked in self._rounds for fit in asked.candidates[seed]] for seed in seeds]
        settings = [[params for asked in self._rounds for params in asked.settings[seed]] for seed in seeds]
        rounds_left = n_rounds - len(self._rounds)
        return Progress(
            fits,
            settings,
            aligned=len(self._seed_groups) == 1,
            untuned=[own[0] for own in fits],
            needs=_missing(self._rounds[-1].candidates, results) if rounds_left else [],
            later=self._stand_ins(self.default, self.tried - len(fits[0])),
            rounds_left=rounds_left,
        )

    def _ask_samplers(self, count: int) -> Progress:
        settings = []
        for sampler, group in zip(self._samplers, self._seed_groups, strict=True):
            settings += [[self._setting(drawn) for drawn in sampler.ask(count)]] * len(group)
        return Progress(self._fits(settings), settings)

    def _tell_samplers(self, fits: BySeed, results: Results) -> None:
        worst = 0.0 if self.rule in CRITERIA else -math.inf  # A user's rule has no known floor.
        for sampler, group in zip(self._samplers, self._seed_groups, strict=True):
            by_setting = zip(*(fits[seed] for seed in group), strict=True)
            merits = [fmean(merit(self.rule, fit.key, results) for fit in own) for own in by_setting]
            sampler.tell(merits, worst)

    def _halving(self, results: Results, epochs: int) -> Progress:
        alive = [[self._setting(drawn) for drawn in self._drawn]] * len(self.splits)
        ladder = rungs(len(self._drawn), epochs)
        aligned = len(self._seed_groups) == 1
        earlier: list[Fit] = []
        follows: dict[str, str] = {}
        below: BySeed = [[] for _ in self.splits]  # The survivors, as they were on the rung below
        while True:
            rung, *ladder = ladder
            settings = [[params | {"epochs": rung.epochs} for params in own] for own in alive]
            fits = self._fits(settings)
            for longer, shorter in zip(keys_of(fits), keys_of(below), strict=True):
                follows.update(zip(longer, shorter, strict=False))
            if not ladder:
                return Progress(fits, settings, aligned=aligned, earlier=earlier, follows=follows)

            earlier += [fit for own in fits for fit in own]
            if needs := _missing(fits, results):
                later = []
                for above in ladder:
                    later += self._stand_ins(alive[0][0] | {"epochs": above.epochs}, above.settings)
                return Progress(
                    aligned=aligned,
                    earlier=earlier,
                    follows=follows,
                    needs=needs,
                    later=later,
                    rounds_left=len(ladder),
                )

            for group in self._seed_groups:
                ranked = ranked_settings(self.rule, keys_of([fits[seed] for seed in group]), results)
                survivors = sorted(ranked[: ladder[0].settings])  # In grid order, which decides ties
                for seed in group:
                    alive[seed] = [alive[seed][at] for at in survivors]
                    below[seed] = [fits[seed][at] for at in survivors]
