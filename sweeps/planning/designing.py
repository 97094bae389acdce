"""Applies a request's flags to its studies, and checks everything that can be checked before training."""

import hashlib
import warnings
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from mcm.errors import InputError, unknown_name
from mcm.user_code import UserCode, is_reference
from mcm.user_code.local_imports import whole_path
from sweeps.data.resolving import names_in, resolve_datasets
from sweeps.data.sources import Source
from sweeps.fits import PAPER_PROTOCOLS, UNTESTED
from sweeps.methods.base import Method
from sweeps.methods.capabilities import MEASURED_BY, PublishedSettings
from sweeps.methods.registry import built_in_methods, find_method
from sweeps.planning import refusals
from sweeps.planning.arms import Arm, Design
from sweeps.planning.method_flag import chosen_entries
from sweeps.planning.own_measures import OwnMeasure
from sweeps.planning.tunings import Placed, Tunings, unused_override
from sweeps.secrets import without_secrets
from sweeps.store.records import BUILT_IN_METRICS, Metric
from sweeps.studies.loading import Listed, expand
from sweeps.studies.request import Request
from sweeps.studies.schema import Entry, Study
from sweeps.values import distinct


def design_studies(request: Request) -> list[Design]:
    designer = _Designer(request)
    designs = designer.designs()
    if not designs:
        raise InputError(
            f"These studies have no place for {', '.join(request.methods)}. Try the study benchmark."
        )
    for key in request.overrides:
        if key not in designer.tunings.overrides_used:
            raise unused_override(key, {arm.label: arm.method for design in designs for arm in design.arms})
    refusals.refuse_oversized(designs)
    refusals.warn_of_idle_flags(request, designs)
    return designs


def _listed_studies(request: Request) -> list[Listed]:
    by_name: dict[str, Listed] = {}
    for listed in expand(request.studies):
        first = by_name.setdefault(listed.name, listed)
        if first != listed._replace(included=first.included, source=first.source):
            raise InputError(f"Two different studies are named {listed.name!r}. Rename one file.")
    if not request.published_settings:
        return list(by_name.values())
    # The published settings take the place of a tuning study that came along.
    replaced = {m.tuning_study for m in built_in_methods().values() if isinstance(m, PublishedSettings)}
    return [listed for listed in by_name.values() if not (listed.included and listed.name in replaced)]


def _with_flags(study: Study, entries: dict[str, Entry], request: Request) -> Study:
    protocol = UNTESTED if request.table else request.protocol or study.protocol
    select = request.select
    if select is None and protocol == study.protocol:
        select = study.select
    if select is None:
        select = "test" if protocol in PAPER_PROTOCOLS else "auto"
    return study.model_copy(
        update={
            "methods": entries,
            "protocol": protocol,
            "protocols": {} if request.protocol else study.protocols,
            "select": select,
            "seeds": distinct(request.seeds or study.seeds),
            "datasets": request.datasets or study.datasets,
            "train_contamination": distinct(study.train_contamination),
            "anomaly_types": distinct(study.anomaly_types),
        }
    )


class _Designer:
    def __init__(self, request: Request) -> None:
        self._request, self._listed = request, _listed_studies(request)
        self._method, self._sources = cache(self._find_method), cache(self._find_sources)
        self._contents: dict[tuple[str, str], str] = {}
        self.tunings = Tunings(self._check, self._method, [listed.study for listed in self._listed])

    def _find_method(self, reference: str) -> Method:
        # A name means one method in a run, so the files that any of its entries declares count for all.
        files = {
            file
            for listed in self._listed
            for label, entry in listed.study.methods.items()
            if entry.files and whole_path(entry.method or label) == whole_path(reference)
            for file in entry.files
        }
        method = find_method(reference, sorted(str(whole_path(file)) for file in files))
        self._claim("detectors", method.name, method.version)
        return method

    def _find_sources(self, names: tuple[str, ...]) -> list[Source]:
        if self._request.table:
            return [self._request.table]
        sources = resolve_datasets(names, self._request.label, self._request.table_options)
        for source in sources:
            self._claim("datasets", source.name, source.content_hash)
        return list({source.name: source for source in sources}.values())

    def _check(self, method: Method, name: str, value: Any) -> Any:
        checked = method.check(name, value)
        if isinstance(checked, UserCode):
            self._claim("parts", str(checked), checked.version)
        return checked

    def _claim(self, kind: str, name: str, content: str) -> None:
        """Within a run, packs and tables go by name, so a name must mean one thing."""
        if self._contents.setdefault((kind, name), content) != content:
            raise InputError(f"Two different {kind} are named {name!r}. Rename one file.")

    def designs(self) -> list[Design]:
        entries = chosen_entries(self._listed, self._request.methods, self._method)
        return [
            self._design(listed, entries[listed.name]) for listed in self._listed if listed.name in entries
        ]

    def _design(self, listed: Listed, entries: dict[str, Entry]) -> Design:
        request, own_datasets = self._request, listed.study.datasets
        tuned = [entry for entry in listed.study.methods.values() if entry.start == "tuned"]
        study = _with_flags(listed.study, entries, request)
        listed = listed._replace(
            study=study,
            overrides=listed.overrides | without_secrets(request.overrides),
            published_settings=listed.published_settings or request.published_settings,
        )
        own_measures: list[OwnMeasure] = []

        def own(reference: str, kind: Literal["metric", "rule"]) -> OwnMeasure:
            own_measures.append(OwnMeasure.read(reference, kind))
            self._claim("functions", str(own_measures[-1].code), own_measures[-1].code.version)
            return own_measures[-1]

        def rule(name: str) -> str:
            return own(name, "rule").column if is_reference(name) else name

        def metric(name: str) -> Metric:
            return own(name, "metric").metric() if is_reference(name) else BUILT_IN_METRICS[name]

        arms = {
            label: replace(self._arm(label, entry, listed), rule=rule(entry.select) if entry.select else None)
            for label, entry in entries.items()
            if not entry.ensemble
        }
        if request.datasets:
            arms = self._with_own_draws(arms, entries, own_datasets)
            arms = _without_lone_transfers(arms, entries)
        sources = [source for arm in arms.values() for source in arm.sources]
        design = Design(
            name=listed.name,
            source=listed.source,
            study=study,
            arms=list(arms.values()),
            ensembles={
                label: [arms[member].label for member in entry.ensemble]
                for label, entry in entries.items()
                if entry.ensemble
            },
            rule=rule(str(study.select)),
            metrics=[metric(name) for name in distinct(study.metrics)],
            own_measures=own_measures,
            protocols=_own_protocols(study, sources, strict=not request.datasets),
            overrides=listed.overrides,
            has_tuned_variants=any(entry.variant or entry.axes for entry in tuned),
            reading={"label": request.label, **vars(request.table_options)},
        )
        refusals.check_design(design)
        return design

    def _with_own_draws(
        self, arms: dict[str, Arm], entries: dict[str, Entry], own_datasets: list[str]
    ) -> dict[str, Arm]:
        """`-d` must not hand a costly method datasets that the study spared it, unless it is asked for."""
        asked_for = _ensemble_members(entries).union(self._request.methods)
        given = self._sources(tuple(self._request.datasets))
        kept = {}
        for label, arm in arms.items():
            entry = entries[label]
            if not entry.most_datasets or entry.datasets or asked_for & {label, arm.method.name}:
                kept[label] = arm
                continue
            draw = _subset(self._sources(tuple(own_datasets)), entry.most_datasets)
            drawn = {source.name for source in draw}
            if sources := [source for source in given if source.name in drawn]:
                kept[label] = replace(arm, sources=sources)
        if not kept:
            return arms
        for label in [label for label in arms if label not in kept]:
            reason = f"Left out, as `most_datasets` drew none of these datasets: {label}."
            warnings.warn(f"{reason} To run it on them, add -m {label}.", stacklevel=1)
        return kept

    def _arm(self, label: str, entry: Entry, listed: Listed) -> Arm:
        study, method, tunings = listed.study, self._method(entry.method or label), self.tunings
        if study.measure and not isinstance(method, MEASURED_BY[study.measure]):
            raise InputError(f"{label} has no `measure: {study.measure}`. Take it out of this study.")
        is_a_path = ".py:" in label and label.endswith(method.name)
        label_shown = method.name if is_a_path else label  # Without its folder
        variant = {name: self._check(method, name, value) for name, value in entry.variant.items()}
        axes = {name: tunings.checked(method, name, values) for name, values in entry.axes.items()}

        start: str = entry.start
        if start == "tuned" and listed.published_settings and isinstance(method, PublishedSettings):
            start = "published"
        if start == "published" and not isinstance(method, PublishedSettings):
            raise InputError(f"{label} has no published settings. Use `start: tuned`, with a `search`.")

        if start == "defaults":
            tuning = tunings.own(
                Placed(label_shown, entry, study), method, listed.overrides, {*variant, *axes}
            )
        else:  # The overrides reach the arm through the search that it starts from.
            found = tunings.to_start_from(Placed(label, entry, study), method)
            changes: dict[str, Any] = {"higher_is": entry.higher_is or found.entry.higher_is}
            if start == "published":
                changes["search"] = {}
            found = replace(found, entry=found.entry.model_copy(update=changes))
            tuning = tunings.own(found, method, listed.overrides, set())

        if study.max_train_rows and "max_train_rows" not in tuning.space.values:
            tuning = replace(tuning, fixed={"max_train_rows": study.max_train_rows} | tuning.fixed)
        sources = _subset(self._sources(tuple(entry.datasets or study.datasets)), entry.most_datasets)
        for name in entry.cpu_caps.keys() - {source.name for source in sources}:
            if name not in names_in(name):
                raise unknown_name(
                    f"dataset in the cpu_caps of {label}:", name, [one.name for one in sources]
                )
        arm = Arm(label_shown, method, sources, tuning, axes, variant, start)
        return replace(arm, resources=entry.resources, cpu_caps=entry.cpu_caps)


def _ensemble_members(entries: dict[str, Entry]) -> set[str]:
    return {member for entry in entries.values() for member in entry.ensemble or ()}


def _without_lone_transfers(arms: dict[str, Arm], entries: dict[str, Entry]) -> dict[str, Arm]:
    """When `-d` leaves one dataset, a study's other columns can still be run."""
    members = _ensemble_members(entries)
    lone = [
        label
        for label, arm in arms.items()
        if arm.rule == "transfer" and len(arm.sources) < 2 and label not in members
    ]
    if not lone or len(lone) == len(arms):
        return arms
    warnings.warn(f"Left out, as `select: transfer` needs a second dataset: {', '.join(lone)}.", stacklevel=1)
    return {label: arm for label, arm in arms.items() if label not in lone}


def _subset(sources: list[Source], count: int | None) -> list[Source]:
    """A random draw that goes by the names alone. So a larger one holds every smaller one."""
    shuffled = sorted(sources, key=lambda source: hashlib.sha256(source.name.encode()).digest())
    drawn = {source.name for source in shuffled[:count]}
    return [source for source in sources if source.name in drawn]


def _own_protocols(study: Study, sources: list[Source], *, strict: bool) -> dict[str, str]:
    """By dataset, where `protocols:` gives it another one than the study's."""
    own_names = {source.name for source in sources}
    protocols: dict[str, str] = {}
    for name, protocol in study.protocols.items():
        members = names_in(name) or own_names.intersection([name])
        if strict and not members:
            raise unknown_name("suite or dataset in `protocols`:", name, sorted(own_names))
        protocols |= dict.fromkeys(own_names.intersection(members), protocol)
    return {name: protocol for name, protocol in protocols.items() if protocol != study.protocol}
