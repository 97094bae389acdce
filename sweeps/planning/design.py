"""Applies a request's flags to its studies, and checks everything that can be checked before training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from mcm.errors import InputError, unknown_name
from mcm.parameters import Number
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Source
from sweeps.fits import Params, canonical_json
from sweeps.methods.base import Method
from sweeps.methods.registry import find_method
from sweeps.planning.search import Space, n_settings
from sweeps.studies.loading import expand, load_study
from sweeps.studies.request import Request
from sweeps.studies.schema import Entry, Range, Study

MOST_FITS = 1_000_000
ALL_METHODS = "all"
DEFAULT_RULES = {"released": "test", "fair": "label-free"}


@dataclass(frozen=True)
class Arm:
    """A study's entry with its method found, its values checked and the overrides applied."""

    label: str
    method: Method
    sources: list[Source]
    params: Params
    space: Space
    axes: dict[str, list[Any]]
    variant: Params
    tuning: "Arm | None"  # The search whose winner this arm starts from


@dataclass(frozen=True)
class Design:
    name: str
    study: Study  # With the request's seeds, protocol and selection rule
    arms: list[Arm]
    missing_datasets: tuple[str, ...] = ()

    @property
    def sources(self) -> dict[str, Source]:
        return {source.name: source for arm in self.arms for source in arm.sources}

    def without(self, datasets: set[str]) -> "Design":
        arms = [replace(arm, sources=[s for s in arm.sources if s.name not in datasets]) for arm in self.arms]
        return replace(
            self, arms=arms, missing_datasets=tuple(name for name in self.sources if name in datasets)
        )


def design_studies(request: Request) -> list[Design]:
    designer = _Designer(request)
    designs = list(designer.designs())
    if not designs:
        raise InputError(
            f"These studies have no place for {', '.join(request.methods)}. Try the study benchmark."
        )
    for key in request.overrides:
        if key not in designer.overrides_used:
            raise _unused_override(key, designs)
    _refuse_oversized(designs)
    return designs


def _distinct(values: list[Any]) -> list[Any]:
    return list({canonical_json(value): value for value in values}.values())


def _aliases(label: str, method: Method) -> set[str]:
    return {name.lower() for name in (label, method.name, getattr(method, "class_name", label))}


class _Designer:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.overrides_used: set[str] = set()
        self.method, self.sources = cache(self._method), cache(self._sources)
        self._contents: dict[tuple[str, str], str] = {}

    def _method(self, reference: str) -> Method:
        method = find_method(reference)
        self._claim("detectors", method.name, method.version)
        return method

    def _sources(self, names: tuple[str, ...]) -> list[Source]:
        sources = resolve_datasets(names, self.request.label, self.request.table_options)
        for source in sources:
            self._claim("datasets", source.name, source.content_hash)
        return list({source.name: source for source in sources}.values())

    def _claim(self, kind: str, name: str, content: str) -> None:
        """Within a run, packs and tables go by name, so a name must mean one thing."""
        if self._contents.setdefault((kind, name), content) != content:
            raise InputError(f"Two different {kind} are named {name!r}. Rename one file.")

    def designs(self) -> Iterator[Design]:
        studies: dict[str, tuple[Study, bool]] = {}
        for name, study, included in expand(self.request.studies):
            if studies.setdefault(name, (study, included))[0] != study:
                raise InputError(f"Two different studies are named {name!r}. Rename one file.")
        if self.request.published_settings and "tuning" in studies and studies["tuning"][1]:
            del studies["tuning"]
        entries = [pair for study, _ in studies.values() for pair in study.methods.items()]
        labels = {label.lower() for label, _ in entries}
        held = {self.method(entry.method or label).name for label, entry in entries}
        named = [
            reference for reference in self.request.methods if reference.lower() not in (*labels, ALL_METHODS)
        ]
        chosen = {self.method(reference).name: reference for reference in named}
        wanted = {reference.lower() for reference in self.request.methods} | {name.lower() for name in chosen}

        for name, (study, included) in studies.items():
            own = {label: self.method(entry.method or label).name for label, entry in study.methods.items()}
            kept = {
                label: entry
                for label, entry in study.methods.items()
                if not wanted or wanted & {ALL_METHODS, label.lower(), own[label].lower()}
            }
            # A newcomer joins a study that was named. Within `paper` it joins only the comparisons.
            if study.measure is None and (not included or len(set(own.values())) > 1):
                kept |= {new: Entry(method=reference) for new, reference in chosen.items() if new not in held}
            if kept:
                study = self._with_flags(study.model_copy(update={"methods": kept}))
                yield Design(name, study, [self._arm(label, entry, study) for label, entry in kept.items()])

    def _with_flags(self, study: Study) -> Study:
        protocol = self.request.protocol or study.protocol
        select = (
            self.request.select
            or (study.select if protocol == study.protocol else None)
            or DEFAULT_RULES[protocol]
        )
        if protocol == "released" and select != "test":
            raise InputError(
                f"The released protocol sets no rows aside for {select} selection. Add --protocol fair."
            )
        return study.model_copy(
            update={
                "protocol": protocol,
                "select": select,
                "seeds": _distinct(self.request.seeds or study.seeds),
                "datasets": self.request.datasets or study.datasets,
                "train_contamination": _distinct(study.train_contamination),
                "anomaly_types": _distinct(study.anomaly_types),
            }
        )

    def _arm(self, label: str, entry: Entry, study: Study) -> Arm:
        method = self.method(entry.method or label)
        if (entry.start == "tuned" or study.measure) and method.name != "mcm":
            raise InputError(
                f"{label}: `start: tuned` and `measure` are for mcm only. Give {label} a `search`."
            )
        if label.endswith(method.name):  # Without the folder of a detector's file
            label = method.name if ".py:" in label else label

        def checked(name: str, values: Range | list[Any]) -> Any:
            if not isinstance(values, Range):
                return _distinct([method.check(name, value) for value in values])
            for end in (values.low, values.high):
                method.check(name, end)
            rule = method.parameters.get(name)
            return values.model_copy(
                update={"whole": values.whole or (isinstance(rule, Number) and rule.whole)}
            )

        params = {name: method.check(name, value) for name, value in entry.params.items()}
        variant = {name: method.check(name, value) for name, value in entry.variant.items()}
        space = {name: checked(name, values) for name, values in entry.search.items()}
        axes = {name: checked(name, values) for name, values in entry.axes.items()}
        tuning = None
        if entry.start == "tuned":  # The overrides reach it through the tuning stage.
            stage = load_study("tuning")[1].methods["mcm"]
            stage = stage.model_copy(update={"search": {}}) if self.request.published_settings else stage
            tuning = self._arm("mcm", stage, study)
        else:
            for name, values in self._overrides(label, method).items():
                values = checked(name, values)
                if name in axes or name in variant:
                    continue
                if name in space or len(values) > 1:
                    params.pop(name, None)
                    space[name] = values
                else:
                    params[name] = values[0]
        return Arm(
            label,
            method,
            self.sources(tuple(entry.datasets or study.datasets)),
            params,
            space,
            axes,
            variant,
            tuning,
        )

    def _overrides(self, label: str, method: Method) -> dict[str, list[Any]]:
        found = {}
        # Bare keys first, so that a key with a method's name wins.
        for key, values in sorted(self.request.overrides.items(), key=lambda item: "." in item[0]):
            owner, _, name = key.rpartition(".")
            bare = method.name == "mcm" or (name == "epochs" and name in method.parameters)
            if owner.lower() in _aliases(label, method) or (not owner and bare):
                found[name] = values
                self.overrides_used.add(key)
        return found


def _unused_override(key: str, designs: list[Design]) -> InputError:
    arms = [arm for design in designs for arm in design.arms]
    owner, _, name = key.rpartition(".")
    if owner:
        return unknown_name(f"method in --set {key}:", owner, dict.fromkeys(arm.method.name for arm in arms))
    holder = next((arm.label for arm in arms if name in arm.method.parameters), "METHOD")
    return InputError(
        f"--set {key} is for mcm, which this run does not include. Write --set {holder}.{name}=VALUE."
    )


def _refuse_oversized(designs: list[Design]) -> None:
    total = 0
    tuned: dict[str, int] = {}
    for design in designs:
        study = design.study
        scenarios = max(1, len(study.train_contamination)) * max(1, len(study.anomaly_types))
        for arm in design.arms:
            columns = math.prod(len(values) for values in arm.axes.values())
            repeats = len(arm.sources) * len(study.seeds)
            total += repeats * scenarios * columns * n_settings(arm.space, study.sampler, study.budget)
            if arm.tuning is not None:  # Shared by the arms of all studies
                size = len(study.seeds) * n_settings(arm.tuning.space, "grid", 0)
                tuned |= {source.name: size for source in arm.sources}
    total += sum(tuned.values())
    if total > MOST_FITS:
        raise InputError(
            f"This run would plan {total:,} fits, and the limit is {MOST_FITS:,}. "
            "Use fewer values, seeds or datasets, or `sampler: random` with a budget."
        )
