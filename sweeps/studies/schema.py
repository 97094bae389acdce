"""The schema of a study file."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from mcm.errors import InputError, unknown_name
from mcm.user_code import is_reference
from sweeps.fits import KNOWN_ANOMALIES
from sweeps.secrets import hidden, without_secrets
from sweeps.studies.report_block import METRICS, Report
from sweeps.studies.strict import Strict

MOST_SEED = 2**31 - 1
SELECTION_RULES = ("auto", "label-free", "validation", "test", "transfer")

Protocol = Literal["released", "stated", "fair", "adbench", "given"]
Sampler = Literal["grid", "random", "optuna", "halving"]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _names(value: Any) -> Any:
    return [str(name) if isinstance(name, int) else name for name in _listed(value)]


def entries_by_label(value: Any) -> Any:
    """Accept `methods: [knn, lof]` and `knn:` with nothing after it."""
    if isinstance(value, dict):
        return {str(label): entry or {} for label, entry in value.items()}
    return {str(name): {} for name in _listed(value)}


def checked_rule(name: str) -> str:
    if name not in SELECTION_RULES and not is_reference(name):
        raise unknown_name("selection rule", name, [*SELECTION_RULES, "file.py:name"])
    return name


def _checked_metric(name: str) -> str:
    if name not in METRICS and not is_reference(name):
        raise unknown_name("metric", name, [*METRICS, "file.py:name"])
    return name


Rule = Annotated[str, AfterValidator(checked_rule)]
MetricName = Annotated[str, AfterValidator(_checked_metric)]
Budget = Annotated[int, Field(ge=1)]
Names = Annotated[list[str], BeforeValidator(_names), Field(min_length=1)]
Values = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]
ValueByName = Annotated[dict[str, Any], AfterValidator(without_secrets)]
ValuesByName = Annotated[dict[str, Values], AfterValidator(without_secrets)]


class Range(Strict):
    low: Annotated[float, Field(gt=-1e100, lt=1e100)]
    high: Annotated[float, Field(gt=-1e100, lt=1e100)]
    log: bool = False
    whole: bool = False
    when: ValuesByName = {}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 1e-100):
            raise InputError("low must be below high, and above 0 on a log scale.")
        if self.whole and math.ceil(self.low) > self.high:
            raise InputError("There is no whole number from low to high. Widen the range.")
        return self


class Conditional(Strict):
    """Values of a parameter that is passed only when others have certain values."""

    values: Values
    when: ValuesByName = {}


def _searched(name: str, given: Any) -> Any:
    if given == []:
        raise InputError(f"{name} needs at least 1 value.")
    if isinstance(given, dict):
        if "values" in given:
            return Conditional(**given | {"values": hidden(name, given["values"])})
        return Range(**given)
    return hidden(name, _listed(given))


def _space(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _searched(str(name), given) for name, given in value.items()}


class Resources(Strict):
    """What one fit of an entry needs, in place of one core or a share of a GPU."""

    cpus: Annotated[int, Field(ge=1, le=1_024)] | None = None
    gpus: Annotated[float, Field(ge=0, le=64)] | None = None
    memory_gb: Annotated[float, Field(gt=0, le=100_000)] | None = None


class Entry(Strict):
    """One method in a study. It makes one column, or one for each combination of its axes."""

    method: str | None = None  # The entry's label, if not given
    params: ValueByName = {}
    search: Annotated[dict[str, Range | Conditional | Values], BeforeValidator(_space)] = {}
    axes: ValuesByName = {}
    variant: ValueByName = {}
    start: Literal["defaults", "tuned", "published"] = "defaults"
    higher_is: Literal["anomalous", "normal"] | None = None  # What a high score means
    datasets: Names | None = None  # Its own, which `-d` leaves alone
    most_datasets: Annotated[int, Field(ge=1)] | None = None  # A costly method gets a random subset.
    cpu_caps: dict[str, Annotated[int, Field(ge=2)]] = {}  # By dataset: `max_train_rows` without a GPU
    files: Annotated[list[str], BeforeValidator(_names)] = []  # The data that a user's method opens
    resources: Resources | None = None
    ensemble: Names | None = None  # In place of a method: the labels of the entries to average
    # In place of the study's
    sampler: Sampler | None = None
    budget: Budget | None = None
    select: Rule | None = None

    @model_validator(mode="after")
    def _ensemble_stands_alone(self) -> Self:
        if self.ensemble is None:
            return self
        if others := self.model_fields_set - {"ensemble"}:
            raise InputError(f"`{min(others)}` has no effect beside `ensemble`. Give it to the members.")
        if len(set(self.ensemble)) < max(2, len(self.ensemble)):
            raise InputError("An ensemble needs at least two members, each named once.")
        return self

    @model_validator(mode="after")
    def _conditions_can_be_met(self) -> Self:
        conditions = {name: given.when for name, given in self.search.items() if not isinstance(given, list)}
        try:
            TopologicalSorter(conditions).prepare()
        except CycleError as error:
            raise InputError(f"The `when` of {error.args[1][0]} depends on itself. Remove one.") from None
        for name, when in conditions.items():
            for parent, wanted in when.items():
                offered = self.search.get(parent, self.axes.get(parent))
                offered = offered.values if isinstance(offered, Conditional) else offered
                if isinstance(offered, list) and not any(value in offered for value in wanted):
                    raise InputError(f"{name} needs {parent} to be {wanted[0]!r}, which it never is here.")
        return self

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        tuned, varied = [*self.params, *self.search], [*self.axes, *self.variant]
        # After tuning, a column may change a parameter that was tuned.
        groups = [tuned, varied] if self.start == "tuned" else [tuned + varied]
        for names in groups:
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(
                    f"{twice[0]} is given twice. Keep it in one of params, search, axes and variant."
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
    set: ValuesByName = {}


def _inclusions(value: Any) -> Any:
    return [{"study": item} if isinstance(item, str) else item for item in _listed(value)]


class Study(Strict):
    description: str = ""
    extends: str | None = None  # Reading a file puts that study's keys in its place.
    include: Annotated[list[Inclusion], BeforeValidator(_inclusions)] = []
    datasets: Names = ["paper"]
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, le=MOST_SEED)]], BeforeValidator(_listed), Field(min_length=1)
    ] = [42, 0, 1]
    protocol: Protocol = "fair"
    protocols: dict[str, Protocol] = {}  # For some suites or datasets, in place of `protocol`
    select: Rule | None = None
    known_anomalies: Annotated[int, Field(ge=1)] = KNOWN_ANOMALIES
    sampler: Sampler = "grid"
    budget: Budget = 16
    round_size: Annotated[int, Field(ge=1)] = 8
    train_contamination: Annotated[list[Annotated[float, Field(ge=0, le=0.5)]], BeforeValidator(_listed)] = []
    anomaly_types: Annotated[
        list[Literal["local", "cluster", "dependency", "global"]], BeforeValidator(_listed)
    ] = []
    metrics: Annotated[list[MetricName], BeforeValidator(_listed), Field(min_length=1)] = [
        "auc_pr",
        "auc_roc",
    ]
    max_train_rows: Annotated[int, Field(ge=2)] | None = None  # For every method, also one that -m adds
    reuse_shipped: bool = False  # Whether the package's fits count as stored, in any folder
    report: Report = Report()
    measure: Literal["latency", "interpretability"] | None = None
    methods: Annotated[dict[str, Entry], BeforeValidator(entries_by_label)] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.methods) == bool(self.include):
            raise InputError("A study needs either `methods` or `include`, and not both.")
        ignored = self.model_fields_set - {"include", "description", "datasets", "seeds"}
        if self.include and ignored:
            raise InputError(f"`{min(ignored)}` has no effect beside `include`. Give it on the command line.")
        for label, entry in self.methods.items():
            self._check_sampler(label, entry)
            self._check_members(label, entry)
        return self

    def _check_sampler(self, label: str, entry: Entry) -> None:
        if (entry.sampler or self.sampler) != "grid":
            return
        for name, given in entry.search.items():
            if isinstance(given, Range):
                raise InputError(
                    f"{name} is a range, which a grid cannot cover. Add `sampler: random` or `optuna`."
                )
        if entry.budget is not None:
            raise InputError(f"A grid ignores the budget of {label}. Add `sampler: random` or `optuna`.")

    def _check_members(self, label: str, entry: Entry) -> None:
        if entry.ensemble and self.measure:
            raise InputError(f"The ensemble {label} has no `measure: {self.measure}`. Take it out.")
        for member in entry.ensemble or ():
            if member not in self.methods:
                raise unknown_name(f"entry in the ensemble {label}:", member, self.methods)
            if self.methods[member].ensemble or self.methods[member].axes:
                raise InputError(
                    f"{member} has axes or is an ensemble, so {label} cannot average it. Name single columns."
                )
