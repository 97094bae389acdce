"""A study as it will be run: with its methods found, its values checked and the flags applied."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mcm.user_code import UserCode
from sweeps.data.sources import Source
from sweeps.methods.base import Method
from sweeps.planning.own_measures import OwnMeasure
from sweeps.planning.samplers import Sampling
from sweeps.planning.space import Space
from sweeps.store.records import Metric
from sweeps.studies.schema import Resources, Study
from sweeps.values import Params


@dataclass(frozen=True)
class Tuning:
    """Values to choose among, and those that stay fixed meanwhile."""

    fixed: Params = field(default_factory=dict)
    space: Space = field(default_factory=Space)
    sampling: Sampling = field(default_factory=Sampling)
    overrides: tuple[str, ...] = ()  # The keys of those that changed it


@dataclass(frozen=True)
class Arm:
    """A study's entry. It makes one column, or one for each combination of its axes."""

    label: str
    method: Method
    sources: list[Source]
    tuning: Tuning
    axes: dict[str, list[Any]]
    variant: Params
    # With `defaults`, each column is tuned by itself. Otherwise one search on the clean data, or the
    # published settings, give a start that all columns change.
    start: str = "defaults"
    rule: str | None = None  # Where it is not the study's
    resources: Resources | None = None
    cpu_caps: dict[str, int] = field(default_factory=dict)  # By dataset

    def fixed_on(self, source: Source, device: str) -> Params:
        """The values that no search changes. A cap yields to any other value, so that it can be lifted."""
        is_capped = device == "cpu" and source.name in self.cpu_caps
        return ({"max_train_rows": self.cpu_caps[source.name]} if is_capped else {}) | self.tuning.fixed

    def values(self) -> Iterator[Any]:
        """Every value that it names for any parameter."""
        yield from self.tuning.fixed.values()
        yield from self.variant.values()
        for values in [*self.axes.values(), *self.tuning.space.values.values()]:
            if isinstance(values, list):
                yield from values


@dataclass(frozen=True)
class Design:
    name: str
    source: str  # What to give `mcm run` for it
    study: Study  # With the request's seeds, protocol and selection rule
    arms: list[Arm]
    ensembles: dict[str, list[str]]  # By label: the labels of the members
    rule: str
    metrics: list[Metric]
    own_measures: list[OwnMeasure]  # The user's own, among the metrics and the rules
    protocols: dict[str, str]  # By dataset, where it is not the study's
    overrides: dict[str, list[Any]]
    reading: dict[str, Any]  # The label column and the options that users' tables were read with
    has_tuned_variants: bool = False  # They change one setting, so none of its tuned entries is a blend.
    missing_datasets: tuple[str, ...] = ()

    @property
    def sources(self) -> dict[str, Source]:
        return {source.name: source for arm in self.arms for source in arm.sources}

    def protocol_of(self, source: Source) -> str:
        return self.protocols.get(source.name, self.study.protocol)

    def origins(self) -> dict[str, dict[str, Any]]:
        """Where users' files were found, so that a setting can be trained again from any folder."""
        parts = [value for arm in self.arms for value in arm.values() if isinstance(value, UserCode)]
        return {
            "datasets": {name: source.path for name, source in self.sources.items() if source.path},
            "methods": {arm.method.name: arm.method.reference for arm in self.arms if arm.method.reference},
            "files": {arm.method.name: list(arm.method.files) for arm in self.arms if arm.method.files},
            "parts": {str(part): {"reference": part.reference, "digest": part.version} for part in parts},
            "reading": self.reading,
        }

    def with_sources(self, sources: dict[str, Source]) -> "Design":
        """With these descriptions in place of those of the same names."""
        arms = [
            replace(arm, sources=[sources.get(source.name, source) for source in arm.sources])
            for arm in self.arms
        ]
        return replace(self, arms=arms)

    def without(self, datasets: set[str]) -> "Design":
        arms = [
            replace(arm, sources=[source for source in arm.sources if source.name not in datasets])
            for arm in self.arms
        ]
        missing = (*self.missing_datasets, *(name for name in self.sources if name in datasets))
        return replace(self, arms=arms, missing_datasets=missing)
