"""Applies a request's flags to its studies, and checks everything that can be checked before training."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from mcm.errors import InputError, unknown_name
from mcm.parameters import Number
from sweeps.data.resolving import resolve_datasets
from sweeps.data.sources import Source
from sweeps.fits import canonical_json
from sweeps.methods.base import Method
from sweeps.methods.capabilities import MEASURED_BY, PublishedSettings
from sweeps.methods.registry import built_in_methods, find_method
from sweeps.planning.choosing import chosen_entries
from sweeps.planning.design import Arm, Design
from sweeps.planning.search import Sampling
from sweeps.studies.loading import Listed, expand, load_study
from sweeps.studies.request import Request
from sweeps.studies.schema import Entry, Range, Study

MOST_FITS = 1_000_000
DEFAULT_RULES = {"released": "test", "fair": "label-free", "adbench": "label-free", "given": "label-free"}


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
    return list({repr(value) if value == 1 else canonical_json(value): value for value in values}.values())


class _Designer:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.overrides_used: set[str] = set()
        self.method, self.sources = cache(self._method), cache(self._sources)
        self._contents: dict[tuple[str, str], str] = {}
        self._listed: dict[str, Listed] = {}
        for listed in expand(request.studies):
            first = self._listed.setdefault(listed.name, listed)
            if first != listed._replace(included=first.included):
                raise InputError(f"Two different studies are named {listed.name!r}. Rename one file.")
        if request.published_settings:  # They take the place of a tuning study that came along.
            for name in {
                method.tuning_study
                for method in built_in_methods().values()
                if isinstance(method, PublishedSettings)
            } & {*self._listed}:
                if self._listed[name].included:
                    del self._listed[name]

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
        for name, entries in chosen_entries(self._listed.values(), self.request.methods, self.method).items():
            listed = self._listed[name]
            study = self._with_flags(listed.study.model_copy(update={"methods": entries}))
            listed = listed._replace(
                study=study,
                overrides=listed.overrides | self.request.overrides,
                published_settings=listed.published_settings or self.request.published_settings,
            )
            arms = [self._arm(label, entry, listed) for label, entry in entries.items()]
            design = Design(
                name,
                study,
                arms,
                listed.overrides,
                {"label": self.request.label, **vars(self.request.table_options)},
            )
            _check_protocol(design)
            yield design

    def _with_flags(self, study: Study) -> Study:
        protocol = self.request.protocol or study.protocol
        select = (
            self.request.select
            or (study.select if protocol == study.protocol else None)
            or DEFAULT_RULES[protocol]
        )
        if (protocol == "released" and select != "test") or (protocol != "fair" and select == "validation"):
            raise InputError(
                f"The {protocol} protocol sets no rows aside for {select} selection. Add --protocol fair."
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

    def _arm(self, label: str, entry: Entry, listed: Listed) -> Arm:
        study, method = listed.study, self.method(entry.method or label)
        if study.measure and not isinstance(method, MEASURED_BY[study.measure]):
            raise InputError(f"{label} has no `measure: {study.measure}`. Take it out of this study.")
        shown = (
            method.name if label.endswith(method.name) and ".py:" in label else label
        )  # Without its folder
        variant = {name: method.check(name, value) for name, value in entry.variant.items()}
        axes = {name: _checked(method, name, values) for name, values in entry.axes.items()}
        sources = self.sources(tuple(entry.datasets or study.datasets))
        if entry.start == "defaults":
            search = self._search(shown, entry, method, study, listed, kept={*variant, *axes})
            return replace(search, sources=sources, axes=axes, variant=variant)

        published = entry.start == "published" or (
            listed.published_settings and isinstance(method, PublishedSettings)
        )
        if published and not isinstance(method, PublishedSettings):
            raise InputError(f"{label} has no published settings. Use `start: tuned`, with a `search`.")
        stage_label, stage, home = self._tuning_entry(label, entry, method, study)
        changes: dict[str, Any] = {
            "higher_is": entry.higher_is or stage.higher_is,
            **({"search": {}} if published else {}),
        }
        # The overrides reach the arm through its tuning stage.
        tuning = self._search(stage_label, stage.model_copy(update=changes), method, home, listed, kept=set())
        return Arm(
            shown, method, sources, {}, {}, axes, variant, Sampling(), tuning, entry.resources, published
        )

    def _tuning_entry(
        self, label: str, entry: Entry, method: Method, study: Study
    ) -> tuple[str, Entry, Study]:
        """The entry whose search a `start: tuned` arm starts from, with its label and its study."""
        if entry.search:
            return label, entry, study
        if isinstance(method, PublishedSettings):
            home = load_study(method.tuning_study)[1]
            return method.name, home.methods[method.name], home
        every = [listed.study for listed in self._listed.values()]
        for homes in ([home for home in every if home.methods.get(label) == entry], every):
            found = {
                repr([other.params, other.search, other.variant if other.start == "defaults" else {}]): (
                    name,
                    other,
                    home,
                )
                for home in homes
                for name, other in home.methods.items()
                if other.search and self.method(other.method or name).name == method.name
            }
            if len(found) == 1:
                name, other, home = found.popitem()[1]
                fixed = other.params | (other.variant if other.start == "defaults" else {})
                return name, other.model_copy(update={"params": fixed}), home
            if found:
                break
        raise InputError(
            f"{label} has `start: tuned`, but {'several entries search' if found else 'no entry searches'} "
            f"{method.name}. Give {label} the `search` to start from."
        )

    def _search(
        self, label: str, entry: Entry, method: Method, study: Study, listed: Listed, kept: set[str]
    ) -> Arm:
        """The entry's parameters and search space, after the overrides. Those leave `kept` alone."""
        stated = {"higher_is": entry.higher_is} if entry.higher_is else {}
        params = {name: method.check(name, value) for name, value in (entry.params | stated).items()}
        space = {name: _checked(method, name, values) for name, values in entry.search.items()}
        for name, values in self._overrides(label, method, listed.overrides).items():
            values = _checked(method, name, values)
            if name in kept:
                continue
            if name in space or len(values) > 1:
                params.pop(name, None)
                space[name] = values
            else:
                params[name] = values[0]
        if study.sampler == "halving" and "epochs" in space:
            raise InputError(
                f"Halving sets the epochs of {label} itself. Give `epochs` one value, in `params`."
            )
        return Arm(
            label, method, [], params, space, {}, {}, Sampling.of(study, space), resources=entry.resources
        )

    def _overrides(self, label: str, method: Method, overrides: dict[str, list[Any]]) -> dict[str, list[Any]]:
        found = {}
        names = {name.lower() for name in (label, method.name, *method.aliases)}
        # Bare keys first, so that a key with a method's name wins.
        for key, values in sorted(overrides.items(), key=lambda item: "." in item[0]):
            owner, _, name = key.rpartition(".")
            bare = method.takes_bare_keys or (name == "epochs" and name in method.parameters)
            if owner.lower() in names or (not owner and bare):
                found[name] = values
                self.overrides_used.add(key)
        return found


def _checked(method: Method, name: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return _distinct([method.check(name, value) for value in values])
    for end in (values.low, values.high):
        method.check(name, end)
    rule = method.parameters.get(name)
    return values.model_copy(update={"whole": values.whole or (isinstance(rule, Number) and rule.whole)})


def _check_protocol(design: Design) -> None:
    study = design.study
    if study.train_contamination and study.protocol in ("adbench", "given"):
        raise InputError(
            f"{design.name} adds anomalies to the training rows, which the {study.protocol} protocol fixes. "
            "Use --protocol fair or released."
        )
    for source in design.sources.values() if study.protocol == "given" else ():
        dataset = source.loaded
        if dataset is None or dataset.n_train is None:
            raise InputError(
                f"{source.name} holds no split of its own. The given protocol needs an .npz or .mat file "
                "with the arrays train, train_labels, test and test_labels."
            )
        if dataset.n_train < 2 or len(set(dataset.labels[dataset.n_train :])) < 2:
            raise InputError(
                f"The split in {source.name} needs two training rows, and test rows of both classes. "
                "Correct it, or use --protocol fair."
            )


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
    tuned: dict[tuple[str, str], int] = {}
    for design in designs:
        study = design.study
        scenarios = max(1, len(study.train_contamination)) * max(1, len(study.anomaly_types))
        for arm in design.arms:
            columns = math.prod(len(values) for values in arm.axes.values())
            repeats = len(arm.sources) * len(study.seeds)
            total += repeats * scenarios * columns * arm.sampling.n_settings(arm.space)
            if arm.tuning is not None:  # Shared by the arms of all studies
                size = len(study.seeds) * arm.tuning.sampling.n_settings(arm.tuning.space)
                tuned |= {(arm.method.name, source.name): size for source in arm.sources}
    total += sum(tuned.values())
    if total > MOST_FITS:
        raise InputError(
            f"This run would plan {total:,} fits, and the limit is {MOST_FITS:,}. "
            "Use fewer values, seeds or datasets, or `sampler: random` with a budget."
        )
