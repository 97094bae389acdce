"""Expands designs into fits, as far as the stored results allow.

Each cell's plan is a function of the results, whatever their order of arrival. It names the results that
it waits for, and is worked out again when they are in. Stages, search rounds and resuming all work that way.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Literal

from mcm.detectors.probe import PROBE_VERSION
from sweeps.data.contamination import reserve_for
from sweeps.data.sources import Source
from sweeps.fits import UNTESTED, Fit, Measure, Setting, SplitSpec
from sweeps.methods.base import Method
from sweeps.methods.capabilities import PublishedSettings
from sweeps.methods.mcm.development import DEVELOPED_ON
from sweeps.planning.arms import Arm, Design
from sweeps.planning.cells import CellPlan, SearchedCell, TunedCell
from sweeps.planning.combining import Combiner
from sweeps.planning.plan import Plan
from sweeps.planning.search import Search
from sweeps.planning.space import combinations
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import BLENDING_RULES, Results, needs_held_out_rows
from sweeps.values import Params, unquoted, value_text

_NEW_PROBES = f"probes-{PROBE_VERSION}"
_TUNED_BY: dict[str, Literal["tuning", "published"]] = {"tuned": "tuning", "published": "published"}


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    precision: str = "fp32"  # What `auto` means
    names: Mapping[str, str] = field(default_factory=dict)  # Of "cpu" and "cuda"


@dataclass
class _OpenCell:
    """A cell that has more to plan, and its place in the run's record."""

    planned_by: SearchedCell | TunedCell
    arm: Arm
    record: StudyRecord
    position: int
    needs: list[str] = field(default_factory=list)


class Planner:
    def __init__(
        self,
        designs: list[Design],
        hardware: Hardware,
        results: Results,
        stored_as: Callable[[Fit], Fit] = lambda fit: fit,
    ) -> None:
        """`results` holds the fits that will not be tried again in this run. The caller adds to it.

        `stored_as` gives a fit the key that the store already holds it under, if that is another.
        """
        self.plan = Plan()
        self._hardware, self._results, self._stored_as = hardware, results, stored_as
        self._settings: dict[tuple[str, str, str], Setting] = {}
        self._starts: dict[tuple[object, ...], Search] = {}  # Arms of all studies share these.
        self._open: list[_OpenCell] = []
        self._tuning_keys: dict[str, set[str]] = {}  # By study
        self._has_old_probes = any(own.has_old_probes and not own.is_shipped for own in results.values())
        self._combiners: list[Combiner] = []
        for design in designs:
            self._add_study(design)
        self.combine()

    def combine(self) -> None:
        """Plan on, and name the blends and ensembles too. That takes a pass over all cells."""
        self.advance()
        for combiner in self._combiners:
            combiner.combine()
        self._record_tuning_keys()

    def advance(self) -> None:
        """Plan whatever the results now allow."""
        still_open = []
        for cell in self._open:
            while cell.needs and cell.needs[-1] in self._results:
                cell.needs.pop()
            if not cell.needs:
                planned = cell.planned_by.plan(self._results)
                self._take_in(planned, cell)
                cell.needs = list(planned.needs)
            if cell.needs:
                still_open.append(cell)
        self._open = still_open
        self._record_tuning_keys()

    def _record_tuning_keys(self) -> None:
        for record in self.plan.studies:
            if len(record.tuning_keys) < len(self._tuning_keys[record.name]):
                record.tuning_keys = sorted(self._tuning_keys[record.name])

    def _take_in(self, planned: CellPlan, place: _OpenCell) -> None:
        plan, search, record = self.plan, planned.search, place.record
        record.cells[place.position] = planned.cell
        plan.later[record.name][place.position] = planned.later
        self._tuning_keys[record.name].update(planned.tuning_keys)
        self._add_fits(search.fits(), place.arm, search.rounds_left + planned.stages_after_search)
        self._add_fits(planned.fits, place.arm, 0)

        plan.follows.update(search.follows)
        if search.earlier:  # Checkpoints are kept for the rung in training, and for the survivors below it.
            plan.resumable.difference_update(fit.key for fit in search.earlier)
            plan.resumable.update(search.needs, search.follows.values())

    def _add_fits(self, fits: list[Fit], arm: Arm, stages_after: int) -> None:
        plan = self.plan
        for fit in fits:
            if fit.key not in plan.fits:
                plan.fits[fit.key], plan.entries[fit.key] = fit, arm.label
            if arm.resources:
                plan.resources.setdefault(fit.key, arm.resources)
            if stages_after:
                plan.stages_after.setdefault(fit.key, stages_after)

    def _add_study(self, design: Design) -> None:
        record = _blank_record(design)
        self.plan.studies.append(record)
        self.plan.later[design.name], self._tuning_keys[design.name] = {}, set()
        judged = partial(self._judged_member, design.name)
        self._combiners.append(Combiner(design, record, self.plan, self._results, judged))
        for arm in design.arms:
            for cell, source, split in _blank_cells(design, arm):
                cell.setup = record.setup_of(cell)
                planned_by = self._cell(cell, arm, design, source, split)
                self._open.append(_OpenCell(planned_by, arm, record, len(record.cells)))
                record.cells.append(cell)

    def _judged_member(self, study: str, fit: Fit) -> Fit:
        """An ensemble's member as a blend needs it. If that is another fit, it is planned too."""
        plan, judged = self.plan, self._judged(fit)
        if judged.key != fit.key:
            plan.fits.setdefault(judged.key, judged)
            plan.entries.setdefault(judged.key, plan.entries[fit.key])
            if fit.key in plan.resources:
                plan.resources.setdefault(judged.key, plan.resources[fit.key])
            self._tuning_keys[study].add(judged.key)
        return judged

    def _judged(self, fit: Fit) -> Fit:
        """With held-out rows and today's probes. Where it is stored with older probes, it gets a new key."""
        if _NEW_PROBES in fit.marks:
            return fit
        fit = replace(fit, split=fit.split.for_choosing())
        renewed, stored = _renewed(fit), self._results.get(fit.key)
        return renewed if renewed.key in self._results or (stored and stored.has_old_probes) else fit

    def _cell(
        self, cell: Cell, arm: Arm, design: Design, source: Source, split: SplitSpec
    ) -> SearchedCell | TunedCell:
        study, changes = design.study, arm.variant | cell.axes
        if arm.start == "defaults":
            fixed = arm.fixed_on(source, self._hardware.device) | changes
            search = self._search(arm, design, source, split, fixed, study.measure)
            return _searched(cell, search, may_blend=not study.measure)

        start = self._start(arm, design, source, split)
        splits = [replace(split, seed=seed) for seed in study.seeds]
        make_fit = partial(self._fit, arm.method, source, study.measure)
        published = _published_setting(arm, source).keys() - arm.tuning.fixed.keys()
        untuned = {name: value for name, value in start.default.items() if name not in published} | changes
        cell = replace(
            cell,
            start_sets=[name for name in start.default if name in published or name in start.space.values],
            untuned_keys=[make_fit(untuned, one).key for one in splits],
        )
        on_other_rows = bool(study.measure or study.train_contamination or study.anomaly_types)
        # Its variants train on all rows, so beside them the winner must too.
        on_other_rows = on_other_rows or (design.has_tuned_variants and start.splits[0].holds_out)
        if start.tried > 1 and not (changes or on_other_rows):
            return _searched(cell, start, may_blend=not design.has_tuned_variants)
        return TunedCell(cell, start, changes, splits, make_fit)

    def _search(
        self,
        arm: Arm,
        design: Design,
        source: Source,
        split: SplitSpec,
        fixed: Params,
        measure: Measure | None,
    ) -> Search:
        rule, space, sampling = arm.rule or design.rule, arm.tuning.space, arm.tuning.sampling
        is_judged = needs_held_out_rows(rule) and sampling.most_settings(space) > 1 and measure != "latency"
        if is_judged:
            split = split.for_choosing()

        splits = [replace(split, seed=seed) for seed in design.study.seeds]
        as_stored = partial(self._fit, arm.method, source, measure)
        search = Search(fixed, space, sampling, rule, splits, arm.method.defaults(split.protocol), as_stored)
        if not is_judged or self._is_stored_with_old_probes(search):
            return search
        return replace(search, make_fit=lambda chosen, split: self._judged(as_stored(chosen, split)))

    def _is_stored_with_old_probes(self, search: Search) -> bool:
        """Such a search stays as it is. Only one that must go on needs its fits' probes to be alike."""
        if not self._has_old_probes:
            return False
        progress = replace(search).progress(self._results)
        if progress.needs or any(_renewed(fit).key in self._results for fit in progress.fits()):
            return False
        stored = [self._results.get(fit.key) for fit in progress.fits()]
        return all(
            own and not own.is_shipped and (own.has_old_probes or own.status != "ok") for own in stored
        )

    def _start(self, arm: Arm, design: Design, source: Source, split: SplitSpec) -> Search:
        """The search on the real, clean data whose winner the arm starts from."""
        fixed = _published_setting(arm, source) | arm.fixed_on(source, self._hardware.device)
        values = repr([fixed, arm.tuning.space, arm.tuning.sampling, design.study.seeds])
        clean = replace(split, train_contamination=0.0, contamination_reserve=0.0, anomaly_type=None)
        name = clean, arm.method.name, arm.rule or design.rule, values
        if name not in self._starts:
            self._starts[name] = self._search(arm, design, source, clean, fixed, None)
        return self._starts[name]

    def _fit(
        self, method: Method, source: Source, measure: Measure | None, chosen: Params, split: SplitSpec
    ) -> Fit:
        name = (method.name + method.version, split.protocol, repr(chosen))
        if name not in self._settings:
            checked = {parameter: method.check(parameter, value) for parameter, value in chosen.items()}
            self._settings[name] = method.setting(unquoted(checked), split.protocol, self._hardware.precision)
        setting = self._settings[name]
        marks, timed_on = method.marks(setting.params, split.protocol, source.features), None
        if split.protocol == "given" and source.train_anomalies:
            marks = (*marks, "shuffled-training-rows")
        if measure == "latency":  # A timing is the one result that belongs to its hardware.
            timed_on = self._hardware.device if method.uses_gpu else "cpu"
            marks = (*marks, self._hardware.names.get(timed_on, timed_on))
        return self._stored_as(Fit(split, setting, measure, timed_on, marks))


def _renewed(fit: Fit) -> Fit:
    return replace(fit, marks=(*fit.marks, _NEW_PROBES))


def _searched(cell: Cell, search: Search, *, may_blend: bool) -> SearchedCell:
    """It gets the blend of each rule that its rows allow, so that the rules can be compared."""
    split, rules = search.splits[0], []
    if may_blend and search.tried > 1 and split.has_held_out_rows and split.protocol != UNTESTED:
        rules = list(BLENDING_RULES) if split.protocol == "fair" else ["auto"]
    return SearchedCell(replace(cell, holds_out=split.holds_out, blends={rule: [] for rule in rules}), search)


def _published_setting(arm: Arm, source: Source) -> Params:
    if arm.start == "published" and isinstance(arm.method, PublishedSettings):
        return arm.method.published_setting(source.name)
    return {}


def _blank_record(design: Design) -> StudyRecord:
    study = design.study
    definition = study.model_dump(mode="json", exclude_defaults=True)
    return StudyRecord(
        name=design.name,
        description=study.description,
        protocol=study.protocol,
        select=design.rule,
        seeds=study.seeds,
        overrides=design.overrides,
        datasets={name: source.facts() for name, source in design.sources.items()},
        cells=[],
        measure=study.measure,
        missing_datasets=list(design.missing_datasets),
        metrics=design.metrics,
        report=_with_development_sets(definition.get("report", {}), design),
        definition=definition,
        source=design.source,
        descriptions={arm.method.name: arm.method.description for arm in design.arms},
        origins=design.origins(),
    )


def _with_development_sets(report: dict[str, Any], design: Design) -> dict[str, Any]:
    """A leaderboard marks the datasets that flatter a method, also where its study does not name them."""
    known = {}
    for arm in design.arms:
        # The probes, the blend and the scaling `ranks` were developed on searches of the built-in methods.
        by_search = DEVELOPED_ON if arm.tuning.space.values and not arm.method.reference else frozenset()
        if datasets := sorted((arm.method.developed_on | by_search).intersection(design.sources)):
            known[arm.label] = datasets
    if not (design.study.report.leaderboard and known):
        return report
    for label, stated in report.get("developed_on", {}).items():
        known[label] = sorted({*known.get(label, []), *stated})
    return report | {"developed_on": known}


def _blank_cells(design: Design, arm: Arm) -> Iterator[tuple[Cell, Source, SplitSpec]]:
    """Each of the arm's cells, with its dataset, and its split but for the seed."""
    study = design.study
    shares: list[float | None] = [*study.train_contamination] or [None]
    anomaly_types: list[str | None] = [*study.anomaly_types] or [None]
    changed = {*arm.variant, *arm.axes}
    overrides = [key for key in arm.tuning.overrides if key.rpartition(".")[2] not in changed]
    alone = len(design.arms) == 1
    columns = {_column_name(arm, axes, alone): axes for axes in combinations(arm.axes)}
    for source, share, anomaly_type in product(arm.sources, shares, anomaly_types):
        split = SplitSpec(
            source.name,
            source.content_hash,
            design.protocol_of(source),
            seed=0,
            train_contamination=share or 0.0,
            anomaly_type=anomaly_type,
            known_anomalies=study.known_anomalies,
        )
        split = replace(split, contamination_reserve=reserve_for(split, study.train_contamination, source))
        for column, axes in columns.items():
            cell = Cell(source.name, column, arm.label, arm.method.name, [], axes, share, anomaly_type)
            cell = replace(
                cell,
                tuned_by=_TUNED_BY.get(arm.start),
                variant=arm.variant,
                overrides=overrides,
                rule=arm.rule,
                protocol=design.protocols.get(source.name),
            )
            yield cell, source, split


def _column_name(arm: Arm, axes: Params, alone: bool) -> str:
    texts = {name: value_text(value, among=arm.axes[name]) for name, value in axes.items()}
    if not texts:
        return arm.label
    if alone and len(texts) == 1:
        return next(iter(texts.values()))
    values = ", ".join(f"{name}={text}" for name, text in texts.items())
    return values if alone else f"{arm.label} {values}"
