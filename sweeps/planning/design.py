"""A study as it will be run: with its methods found, its values checked and the flags applied."""

from dataclasses import dataclass, replace
from typing import Any

from sweeps.data.sources import Source
from sweeps.fits import Params
from sweeps.methods.base import Method
from sweeps.planning.search import Sampling, Space
from sweeps.studies.schema import Resources, Study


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
    sampling: Sampling
    tuning: "Arm | None" = None  # The search whose winner this arm starts from
    resources: Resources | None = None
    published: bool = False  # Whether the method's published settings stand in for that search


@dataclass(frozen=True)
class Design:
    name: str
    study: Study  # With the request's seeds, protocol and selection rule
    arms: list[Arm]
    overrides: dict[str, list[Any]]
    reading: dict[str, Any]  # The label column and the options that users' tables were read with
    missing_datasets: tuple[str, ...] = ()

    @property
    def sources(self) -> dict[str, Source]:
        return {source.name: source for arm in self.arms for source in arm.sources}

    def origins(self) -> dict[str, dict[str, Any]]:
        return {
            "datasets": {name: source.path for name, source in self.sources.items() if source.path},
            "methods": {arm.method.name: arm.method.reference for arm in self.arms if arm.method.reference},
            "reading": self.reading,
        }

    def without(self, datasets: set[str]) -> "Design":
        arms = [replace(arm, sources=[s for s in arm.sources if s.name not in datasets]) for arm in self.arms]
        return replace(
            self, arms=arms, missing_datasets=tuple(name for name in self.sources if name in datasets)
        )
