"""Names a study's blends and ensembles, once the fits that they combine have results."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace

from sweeps.fits import Fit
from sweeps.planning import ensembles
from sweeps.planning.arms import Design
from sweeps.planning.plan import Plan
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.schema import BLEND, ENSEMBLE
from sweeps.store.selection import BLENDING_RULES, Results, Selection


class Combiner:
    def __init__(
        self, design: Design, record: StudyRecord, plan: Plan, results: Results, judged: Callable[[Fit], Fit]
    ) -> None:
        """`judged` gives a fit the held-out and probe rows that a blend needs, and plans that fit."""
        self._design, self._record, self._plan, self._results = design, record, plan, results
        self._judged = judged

    def combine(self) -> None:
        """As far as the results allow. It may be called again when there are more."""
        record = self._record
        cells = [cell for cell in record.cells if not cell.members]
        for cell in cells:
            cell.blends = {rule: self._blend_of_search(cell, rule) for rule in cell.blends}
        for label, members in self._design.ensembles.items():
            cells += [self._ensemble(*found) for found in ensembles.ensemble_cells(label, members, record)]
            record.descriptions[ENSEMBLE] = ensembles.DESCRIPTION
        record.cells = cells

    def _rule_of(self, cell: Cell) -> str:
        return cell.rule or self._record.select

    def _is_over(self, cell: Cell) -> bool:
        """A failed fit has a result too, until the next run tries it again."""
        return not cell.waiting and all(key in self._results for by_seed in cell.keys for key in by_seed)

    def _blend_of_search(self, cell: Cell, rule: str) -> list[str]:
        if not self._is_over(cell):
            return []
        keys = []
        for by_seed in cell.keys:
            sound = [self._plan.fits[key] for key in by_seed if self._results[key].status == "ok"]
            if len(sound) < 2:
                keys.append(sound[0].key if sound else by_seed[cell.default])
                continue
            kinds_of_probe = {self._results[fit.key].has_old_probes for fit in sound}
            if len(kinds_of_probe) > 1:  # Only where the cell's own rule goes by no probes
                return []
            marks = ("old-probes",) if kinds_of_probe == {True} else ()
            blend = replace(ensembles.blend_of(sound, rule, BLEND), marks=marks)
            self._plan.blends[blend.key] = blend
            if rule == self._rule_of(cell):
                self._plan.needed_blends.add(blend.key)
            keys.append(blend.key)
        return keys

    def _ensemble(self, cell: Cell, members: list[Cell]) -> Cell:
        selection, rule = Selection(self._record, self._results), self._record.select
        waiting = replace(cell, waiting=len(self._record.seeds))
        if not all(selection.is_decided(member) for member in members):
            return waiting
        if rule in BLENDING_RULES:
            by_seed = self._judged_candidates(members, selection)
            if any(fit.key not in self._results for fits in by_seed for fit in fits):
                return waiting
            combined = [ensembles.blend_of(fits, rule, ENSEMBLE) for fits in by_seed]
            cell = replace(
                cell, holds_out=combined[0].split.holds_out, blends={rule: [f.key for f in combined]}
            )
        else:
            known = ChainMap(self._plan.fits, self._plan.blends)
            chosen = zip(*map(selection.keys, members), strict=True)
            combined = [ensembles.mean_of([known[key] for key in keys]) for keys in chosen]
        self._plan.ensembles |= {fit.key: fit for fit in combined}
        keys = [fit.key for fit in combined]
        return replace(cell, keys=[[key] for key in keys], untuned_keys=[] if cell.tuned_by else keys)

    def _judged_candidates(self, members: list[Cell], selection: Selection) -> list[list[Fit]]:
        """By seed: the sound settings of the members that blend, and the chosen one of each other member."""
        by_seed: list[dict[str, Fit]] = [{} for _ in self._record.seeds]
        for member in members:
            blends = self._rule_of(member) in member.blends
            for fits, tried, chosen in zip(by_seed, member.keys, selection.keys(member), strict=True):
                sound = [key for key in tried if blends and self._results[key].status == "ok"]
                judged = [self._judged(self._plan.fits[key]) for key in sound or [chosen]]
                fits |= {fit.key: fit for fit in judged}
        return [list(fits.values()) for fits in by_seed]
