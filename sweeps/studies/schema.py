"""The schema of a study file."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    model_validator,
)

from mcm.errors import InputError
from sweeps.studies.report_block import Report
from sweeps.studies.strict import Strict

MOST_SEED = 2**31 - 1


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _names(value: Any) -> Any:
    return [str(name) if isinstance(name, int) else name for name in _listed(value)]


def _entries(value: Any) -> Any:
    """Accept `methods: [knn, lof]` and `knn:` with nothing after it."""
    if isinstance(value, dict):
        return {str(label): entry or {} for label, entry in value.items()}
    return {str(name): {} for name in _listed(value)}


Names = Annotated[list[str], BeforeValidator(_names), Field(min_length=1)]
Values = Annotated[list[JsonValue], BeforeValidator(_listed), Field(min_length=1)]


class Range(Strict):
    low: Annotated[float, Field(gt=-1e100, lt=1e100)]
    high: Annotated[float, Field(gt=-1e100, lt=1e100)]
    log: bool = False
    whole: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 1e-100):
            raise InputError("low must be below high, and above 0 on a log scale.")
        if self.whole and math.ceil(self.low) > self.high:
            raise InputError("There is no whole number from low to high. Widen the range.")
        return self


def _space(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for name in (name for name, values in value.items() if values == []):
        raise InputError(f"{name} needs at least 1 value.")
    return {
        name: Range(**values) if isinstance(values, dict) else _listed(values)
        for name, values in value.items()
    }


class Resources(Strict):
    """What one fit of an entry needs, in place of one core or a share of a GPU."""

    cpus: Annotated[int, Field(ge=1, le=1_024)] | None = None
    gpus: Annotated[float, Field(ge=0, le=64)] | None = None
    memory_gb: Annotated[float, Field(gt=0, le=100_000)] | None = None


class Entry(Strict):
    """One method in a study. It makes one column, or one for each combination of its axes."""

    method: str | None = None  # The entry's label, if not given
    params: dict[str, JsonValue] = {}
    search: Annotated[dict[str, Range | Values], BeforeValidator(_space)] = {}
    axes: dict[str, Values] = {}
    variant: dict[str, JsonValue] = {}
    start: Literal["defaults", "tuned", "published"] = "defaults"
    higher_is: Literal["anomalous", "normal"] | None = None  # What a high score means
    datasets: Names | None = None  # Its own, which `-d` leaves alone
    resources: Resources | None = None

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        tuned, varied = [*self.params, *self.search], [*self.axes, *self.variant]
        # After tuning, a column may change a parameter that was tuned.
        for names in (tuned, varied) if self.start == "tuned" else (tuned + varied,):
            for name in (name for name in names if names.count(name) > 1):
                raise InputError(
                    f"{name} is given twice. Keep it in one of params, search, axes and variant."
                )
        if self.start == "published" and tuned:
            raise InputError("`start: published` brings its own settings. Change them with variant or axes.")
        if self.start == "tuned" and self.params and not self.search:
            raise InputError(
                "`start: tuned` takes its settings from tuning. Change them with variant or axes."
            )
        return self


class Inclusion(Strict):
    """A study that another one runs, with what the flags of the same names would change."""

    study: str
    datasets: Names | None = None
    published_settings: bool = False
    set: dict[str, Values] = {}


def _inclusions(value: Any) -> Any:
    return [{"study": item} if isinstance(item, str) else item for item in _listed(value)]


class Study(Strict):
    description: str = ""
    include: Annotated[list[Inclusion], BeforeValidator(_inclusions)] = []
    datasets: Names = ["paper"]
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, le=MOST_SEED)]], BeforeValidator(_listed), Field(min_length=1)
    ] = [42, 0, 1]
    protocol: Literal["released", "fair", "adbench", "given"] = "fair"
    select: Literal["test", "validation", "label-free"] | None = None
    sampler: Literal["grid", "random", "optuna", "halving"] = "grid"
    budget: Annotated[int, Field(ge=1)] = 16
    round_size: Annotated[int, Field(ge=1)] = 8
    train_contamination: Annotated[list[Annotated[float, Field(ge=0, le=0.5)]], BeforeValidator(_listed)] = []
    anomaly_types: Annotated[
        list[Literal["local", "cluster", "dependency", "global"]], BeforeValidator(_listed)
    ] = []
    metrics: Annotated[
        list[Literal["auc_pr", "auc_roc", "f1"]], BeforeValidator(_listed), Field(min_length=1)
    ] = ["auc_pr", "auc_roc"]
    report: Report = Report()
    measure: Literal["latency", "interpretability"] | None = None
    methods: Annotated[dict[str, Entry], BeforeValidator(_entries)] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.methods) == bool(self.include):
            raise InputError("A study needs either `methods` or `include`, and not both.")
        if self.include and (
            ignored := self.model_fields_set - {"include", "description", "datasets", "seeds"}
        ):
            raise InputError(f"`{min(ignored)}` has no effect beside `include`. Give it on the command line.")
        ranged = [
            n
            for entry in self.methods.values()
            for n, values in entry.search.items()
            if isinstance(values, Range)
        ]
        if ranged and self.sampler == "grid":
            raise InputError(
                f"{ranged[0]} is a range, which a grid cannot cover. Add `sampler: random` or `optuna`."
            )
        return self
