"""Expands designs into fits, as far as the stored results allow.

Planning is a pure function of the results. A run plans, trains what is missing and plans again
until nothing new appears, which is how stages, search rounds and resuming all work.
"""

import csv
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import product
from statistics import fmean
from typing import Any

from mcm.errors import InputError
from sweeps.data.sources import Source
from sweeps.fits import Fit, Params, Setting, SplitSpec, canonical_json
from sweeps.planning import search
from sweeps.planning.design import Arm, Design
from sweeps.store.records import Cell, StudyRecord
from sweeps.store.selection import Results, choose, merit
from sweeps.studies.schema import Study

_LEAST_RESERVE = 0.05  # So that studies with ratios up to the paper's share one test set


@dataclass
class Plan:
    studies: list[StudyRecord] = field(default_factory=list)
    fits: dict[str, Fit] = field(default_factory=dict)
    later: dict[str, list[Fit]] = field(default_factory=dict)  # By study: stand-ins for fits that must wait

    @property
    def waiting(self) -> list[Fit]:
        return [fit for fits in self.later.values() for fit in fits]


@cache
def published_settings() -> dict[str, Params]:
    lines = files("sweeps").joinpath("studies/published-settings.csv").read_text("utf-8").splitlines()
    return {
        row.pop("dataset"): {name: float(text) for name, text in row.items()} for row in csv.DictReader(lines)
    }


def _column_name(arm: Arm, axes: Params, alone: bool) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else canonical_json(value)

    if alone and len(axes) == 1:
        return text(*axes.values())
    values = ", ".join(f"{name}={text(value)}" for name, value in axes.items())
    return values if alone and axes else f"{arm.label} {values}".strip()


class Planner:
    def __init__(
        self,
        designs: list[Design],
        overrides: dict[str, list[Any]],
        *,
        device: str,
        precision: str,
        published: bool,
    ) -> None:
        self._designs, self._overrides = designs, overrides
        self._device, self._precision, self._published = device, precision, published
        self._settings: dict[tuple[str, str, str], Setting] = {}
        self._plan = Plan()
        self._results: Results = {}
        self._tuned: dict[tuple[Any, ...], tuple[Cell, list[Params]]] = {}

    def plan(self, results: Results) -> Plan:
        """`results` holds the fits that will not be tried again in this run."""
        self._plan, self._results, self._tuned = Plan(), results, {}
        self._plan.studies = [self._study(design) for design in self._designs]
        return self._plan

    def _study(self, design: Design) -> StudyRecord:
        study = design.study
        record = StudyRecord(
            name=design.name,
            description=study.description,
            protocol=study.protocol,
            select=str(study.select),
            seeds=study.seeds,
            overrides=self._overrides,
            datasets={name: source.facts() for name, source in design.sources.items()},
            cells=[],
            measure=study.measure,
            missing_datasets=list(design.missing_datasets),
            definition=study.model_dump(mode="json", exclude_defaults=True),
        )
        later = self._plan.later.setdefault(design.name, [])
        reserve = max([_LEAST_RESERVE, *study.train_contamination]) if study.train_contamination else 0.0
        ratios: list[float | None] = [*study.train_contamination] or [None]
        types: list[str | None] = [*study.anomaly_types] or [None]
        for arm in design.arms:
            for source, ratio, anomaly_type, axes in product(
                arm.sources, ratios, types, search.grid(dict(arm.axes))
            ):
                splits = [
                    SplitSpec(
                        source.name,
                        source.content_hash,
                        study.protocol,
                        seed,
                        ratio or 0.0,
                        reserve,
                        anomaly_type,
                    )
                    for seed in study.seeds
                ]
                column = _column_name(arm, axes, alone=len(design.arms) == 1)
                cell = Cell(source.name, column, arm.label, arm.method.name, [], axes, ratio, anomaly_type)
                if arm.tuning is None:
                    self._search(cell, arm, arm.params | arm.variant | axes, study, splits, later)
                else:
                    record.tuning_keys += self._from_tuned(
                        cell, arm, arm.tuning, source, study, splits, later
                    )
                record.cells.append(cell)
        record.tuning_keys = list(dict.fromkeys(record.tuning_keys))
        return record

    def _fit(self, arm: Arm, chosen: Params, study: Study, split: SplitSpec) -> Fit:
        return Fit(split, self._setting(arm, chosen, study), self._measure(study))

    def _measure(self, study: Study) -> str | None:
        # A timing is the one result that belongs to its device.
        return f"latency-{self._device}" if study.measure == "latency" else study.measure

    def _setting(self, arm: Arm, chosen: Params, study: Study) -> Setting:
        memo = (arm.method.name + arm.method.version, study.protocol, repr(chosen))
        if memo not in self._settings:
            checked = {name: arm.method.check(name, value) for name, value in chosen.items()}
            self._settings[memo] = arm.method.setting(checked, study.protocol, self._precision)
        return self._settings[memo]

    def _add(self, fit: Fit) -> str:
        self._plan.fits.setdefault(fit.key, fit)
        return fit.key

    def _search(
        self, cell: Cell, arm: Arm, fixed: Params, study: Study, splits: list[SplitSpec], later: list[Fit]
    ) -> list[Params]:
        """Fill in the cell's candidates, and return the first seed's settings."""
        default = search.default_setting(arm.space, arm.method.defaults(study.protocol))
        count = search.n_settings(arm.space, study.sampler, study.budget)

        def keys_of(settings: list[Params], on: list[SplitSpec]) -> list[list[str]]:
            complete = [self._setting(arm, fixed | setting, study) for setting in settings]
            return [
                [self._add(Fit(split, setting, self._measure(study))) for setting in complete] for split in on
            ]

        def suggested(on: list[SplitSpec]) -> list[Params]:
            def objective(settings: list[Params]) -> list[float] | None:
                by_setting = list(zip(*keys_of(settings, on), strict=True))
                if any(key not in self._results for keys in by_setting for key in keys):
                    return None
                return [
                    fmean(merit(str(study.select), key, self._results) for key in keys) for keys in by_setting
                ]

            return search.suggest(arm.space, default, count, study.round_size, objective)

        if study.sampler == "optuna" and count > 1:
            # As in selection, only the test rule may pool the seeds.
            groups = [splits] if study.select == "test" else [[split] for split in splits]
            by_group = [suggested(group) for group in groups]
            cell.aligned, settings = len(groups) == 1, by_group[0]
            cell.keys = [
                keys for found, group in zip(by_group, groups, strict=True) for keys in keys_of(found, group)
            ]
            for split, keys in zip(splits, cell.keys, strict=True):
                cell.waiting += count - len(keys)
                later += [self._fit(arm, fixed | default, study, split)] * (count - len(keys))
        else:
            settings = (
                search.grid(arm.space)
                if study.sampler == "grid"
                else search.sample(arm.space, default, count)
            )
            cell.keys, cell.default, count = keys_of(settings, splits), settings.index(default), len(settings)
        cell.searched, cell.tried = list(arm.space), count
        cell.untuned_keys = [keys[cell.default] for keys in cell.keys]
        return [fixed | setting for setting in settings]

    def _tuning_stage(self, tuning: Arm, source: Source, study: Study) -> tuple[Cell, list[Params]]:
        memo = (source.name, study.protocol, *study.seeds)
        if memo not in self._tuned:
            base = {}
            if self._published:
                if source.name not in published_settings():
                    raise InputError(
                        f"{source.name} has no published settings. Drop --published-settings to tune it."
                    )
                base = published_settings()[source.name]
            cell = Cell(source.name, "mcm", "mcm", "mcm", [])
            splits = [
                SplitSpec(source.name, source.content_hash, study.protocol, seed) for seed in study.seeds
            ]
            stage = study.model_copy(update={"sampler": "grid", "measure": None})
            fixed, candidates = base | tuning.params, search.grid(tuning.space)
            if len(candidates) == 1:  # It wins untried.
                self._tuned[memo] = cell, [fixed | candidates[0]]
            else:
                self._tuned[memo] = cell, self._search(cell, tuning, fixed, stage, splits, [])
        return self._tuned[memo]

    def _from_tuned(
        self,
        cell: Cell,
        arm: Arm,
        tuning: Arm,
        source: Source,
        study: Study,
        splits: list[SplitSpec],
        later: list[Fit],
    ) -> list[str]:
        """Fill in a cell that starts from the tuned setting. Returns the tuning keys that it rests on."""
        stage, settings = self._tuning_stage(tuning, source, study)
        changes = arm.variant | cell.axes
        untuned = (
            tuning.params
            | search.default_setting(tuning.space, arm.method.defaults(study.protocol))
            | changes
        )
        cell.untuned_keys = [self._fit(arm, untuned, study, split).key for split in splits]
        cell.tried, cell.tuned_by = stage.tried, "published" if self._published else "tuning"
        needed = [key for keys in stage.keys for key in keys]
        if needed and not (changes or study.measure or study.train_contamination or study.anomaly_types):
            cell.keys, cell.searched, cell.default = (
                stage.keys,
                stage.searched,
                stage.default,
            )  # It is that search.
        elif all(key in self._results for key in needed):
            picks = choose(str(study.select), stage, self._results) if needed else [0] * len(splits)
            chosen = zip(picks, splits, strict=True)
            cell.keys = [
                [self._add(self._fit(arm, settings[pick] | changes, study, split))] for pick, split in chosen
            ]
        else:
            cell.waiting = len(splits)
            later += [self._fit(arm, settings[stage.default] | changes, study, split) for split in splits]
        return needed
