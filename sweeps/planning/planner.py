"""Expands designs into fits, as far as the stored results allow.

A plan is a pure function of the results, whatever their order of arrival. Each cell is planned by a
generator that pauses until the fits that it needs have results, so planning again costs only what is new.
Stages, search rounds and resuming all work that way.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from sweeps.data.sources import Source
from sweeps.fits import Fit, Measure, Params, Setting, SplitSpec, canonical_json
from sweeps.methods.capabilities import PublishedSettings
from sweeps.planning import search
from sweeps.planning.design import Arm, Design
from sweeps.planning.plan import Plan
from sweeps.planning.stage import Job, Stage
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import Results, choose

_LEAST_RESERVE = 0.05  # So that studies with ratios up to the paper's share one test set


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    precision: str = "fp32"  # What `auto` means
    names: Mapping[str, str] = field(default_factory=dict)  # Of "cpu" and "cuda"
    timed_on: Mapping[str, str] = field(default_factory=dict)  # The name in each stored timing, by key


def _column_name(arm: Arm, axes: Params, alone: bool) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else canonical_json(value)

    if alone and len(axes) == 1:
        return text(*axes.values())
    values = ", ".join(f"{name}={text(value)}" for name, value in axes.items())
    return values if alone and axes else f"{arm.label} {values}".strip()


class Planner:
    def __init__(self, designs: list[Design], hardware: Hardware, results: Results) -> None:
        """`results` holds the fits that will not be tried again in this run. The caller adds to it."""
        self.plan = Plan()
        self._hardware, self._results = hardware, results
        self._settings: dict[tuple[str, str, str], Setting] = {}
        self._tunings: dict[tuple[Any, ...], Stage] = {}
        self._jobs: list[tuple[Job, list[str] | None]] = []
        self._behind: dict[str, set[str]] = {}  # By study: the fits that only serve to choose settings
        self.plan.studies = [self._study(design) for design in designs]
        self.advance()

    def advance(self) -> None:
        """Plan whatever the results now allow."""
        paused = []
        for job, needs in self._jobs:
            try:
                needs = next(job) if needs is None else needs
                while needs is not None:
                    while needs and needs[-1] in self._results:
                        needs.pop()
                    if needs:
                        break
                    needs = next(job)
                paused.append((job, needs))
            except StopIteration:
                continue
        self._jobs = paused
        for record in self.plan.studies:
            if len(record.tuning_keys) < len(self._behind[record.name]):
                record.tuning_keys = sorted(self._behind[record.name])

    def _study(self, design: Design) -> StudyRecord:
        study = design.study
        record = StudyRecord(
            name=design.name,
            description=study.description,
            protocol=study.protocol,
            select=str(study.select),
            seeds=study.seeds,
            overrides=design.overrides,
            datasets={name: source.facts() for name, source in design.sources.items()},
            cells=[],
            measure=study.measure,
            missing_datasets=list(design.missing_datasets),
            definition=study.model_dump(mode="json", exclude_defaults=True),
            origins=design.origins(),
        )
        self.plan.later[design.name], self._behind[design.name] = {}, set()
        reserve = max([_LEAST_RESERVE, *study.train_contamination]) if study.train_contamination else 0.0
        ratios: list[float | None] = [*study.train_contamination] or [None]
        types: list[str | None] = [*study.anomaly_types] or [None]
        for arm in design.arms:
            for source, ratio, kind, axes in product(arm.sources, ratios, types, search.grid(dict(arm.axes))):
                split = SplitSpec(
                    source.name, source.content_hash, study.protocol, 0, ratio or 0.0, reserve, kind
                )
                column = _column_name(arm, axes, alone=len(design.arms) == 1)
                cell = Cell(source.name, column, arm.label, arm.method.name, [], axes, ratio, kind)
                stage = self._stage(
                    cell, arm, arm.params | arm.variant | axes, design, source, split, study.measure
                )
                if arm.tuning is None:
                    job = stage.search()
                else:
                    job = self._from_tuned(stage, self._tuning(arm, arm.tuning, design, source), design)
                self._jobs.append((job, None))
                record.cells.append(cell)
        return record

    def _stage(
        self,
        cell: Cell,
        arm: Arm,
        fixed: Params,
        design: Design,
        source: Source,
        split: SplitSpec,
        measure: Measure | None,
    ) -> Stage:
        study = design.study
        return Stage(
            cell,
            arm,
            fixed,
            [replace(split, seed=seed) for seed in study.seeds],
            str(study.select),
            partial(self._fit, arm, source, measure),
            self.plan,
            self._results,
            later=self.plan.later[design.name],
            behind=self._behind[design.name],
        )

    def _fit(
        self, arm: Arm, source: Source, measure: Measure | None, chosen: Params, split: SplitSpec
    ) -> Fit:
        method, hardware = arm.method, self._hardware
        memo = (method.name + method.version, split.protocol, repr(chosen))
        if memo not in self._settings:
            checked = {name: method.check(name, value) for name, value in chosen.items()}
            self._settings[memo] = method.setting(checked, split.protocol, hardware.precision)
        setting = self._settings[memo]
        marks = method.marks(setting.params, split.protocol, source.features)
        if measure != "latency":
            return Fit(split, setting, measure, marks=marks)
        # A timing is the one result that belongs to its hardware. The first release's keys lack the name.
        device = hardware.device if method.uses_gpu else "cpu"
        fit, name = Fit(split, setting, measure, device, marks), hardware.names.get(device, device)
        return fit if hardware.timed_on.get(fit.key) == name else replace(fit, marks=(*marks, name))

    def _tuning(self, arm: Arm, tuning: Arm, design: Design, source: Source) -> Stage:
        """The search that an arm starts from. Arms of all studies share it."""
        study = design.study
        base = (
            arm.method.published_setting(source.name)
            if arm.published and isinstance(arm.method, PublishedSettings)
            else {}
        )
        fixed = base | tuning.params
        memo = (
            source.name,
            arm.method.name,
            repr([fixed, tuning.space]),
            tuning.sampling,
            study.protocol,
            study.select,
            *study.seeds,
        )
        if memo not in self._tunings:
            cell = Cell(source.name, tuning.label, tuning.label, arm.method.name, [])
            split = SplitSpec(source.name, source.content_hash, study.protocol, 0)
            stage = self._tunings[memo] = self._stage(cell, tuning, fixed, design, source, split, None)
            stage.behind, stage.stages_after = set(), 1
            if tuning.sampling.n_settings(tuning.space) == 1:  # It wins untried.
                stage.settings = [[fixed | stage.default]] * len(study.seeds)
            else:
                self._jobs.append((stage.search(), None))
        return self._tunings[memo]

    def _from_tuned(self, stage: Stage, tuning: Stage, design: Design) -> Job:
        """Fills in a cell that starts from the tuned setting."""
        cell, study, changes, found = stage.cell, design.study, stage.fixed, tuning.cell
        untuned = tuning.arm.params | tuning.default | changes
        cell.untuned_keys = [stage.make_fit(untuned, split).key for split in stage.splits]
        cell.tried, cell.tuned_by = found.tried, "published" if stage.arm.published else "tuning"
        scenario = study.measure or study.train_contamination or study.anomaly_types
        is_that_search = found.tried > 1 and not (changes or scenario)
        if not is_that_search:
            stage.await_fits([tuning.fixed | tuning.default | changes])
        while True:
            needed = [key for keys in found.keys for key in keys]
            stage.behind.update(needed, tuning.behind)
            if is_that_search:
                cell.keys, cell.searched, cell.default = found.keys, found.searched, found.default
                cell.aligned, cell.waiting = found.aligned, found.waiting
            if not found.waiting:
                break
            yield None
        if is_that_search:
            return
        yield needed
        picks = choose(stage.rule, found, self._results) if found.keys else [0] * len(stage.splits)
        stage.settle(
            [[settings[pick] | changes] for settings, pick in zip(tuning.settings, picks, strict=True)]
        )
        stage.await_fits([])
