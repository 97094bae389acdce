"""The schema of a study file, and loading one."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from mcm.errors import InputError, unknown_name
from sweeps.data.sources import is_file_name

MOST_FILE_BYTES = 2**20
_MOST_VALUES = 200_000  # With aliases written out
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


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return data


class Range(_Strict):
    low: float
    high: float
    log: bool = False
    whole: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise InputError("low must be below high, and above 0 on a log scale.")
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


class Entry(_Strict):
    """One method in a study. It makes one column, or one for each combination of its axes."""

    method: str | None = None  # The entry's label, if not given
    params: dict[str, JsonValue] = {}
    search: Annotated[dict[str, Range | Values], BeforeValidator(_space)] = {}
    axes: dict[str, Values] = {}
    variant: dict[str, JsonValue] = {}
    start: Literal["defaults", "tuned"] = "defaults"
    datasets: Names | None = None  # Its own, which `-d` leaves alone

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        names = [*self.params, *self.search, *self.axes, *self.variant]
        for name in names:
            if names.count(name) > 1:
                raise InputError(
                    f"{name} is given twice. Keep it in one of params, search, axes and variant."
                )
        if self.start == "tuned" and (self.search or self.params):
            raise InputError(
                "`start: tuned` takes its settings from tuning. Change them with variant or axes."
            )
        return self


class Study(_Strict):
    description: str = ""
    include: list[str] = []
    datasets: Names = ["paper"]
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, le=MOST_SEED)]], BeforeValidator(_listed), Field(min_length=1)
    ] = [42, 0, 1]
    protocol: Literal["released", "fair"] = "fair"
    select: Literal["test", "validation", "label-free"] | None = None
    sampler: Literal["grid", "random", "optuna"] = "grid"
    budget: Annotated[int, Field(ge=1)] = 16
    round_size: Annotated[int, Field(ge=1)] = 8
    train_contamination: Annotated[list[Annotated[float, Field(ge=0, le=0.5)]], BeforeValidator(_listed)] = []
    anomaly_types: Annotated[
        list[Literal["local", "cluster", "dependency", "global"]], BeforeValidator(_listed)
    ] = []
    measure: Literal["latency", "interpretability"] | None = None
    methods: Annotated[dict[str, Entry], BeforeValidator(_entries)] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.methods) == bool(self.include):
            raise InputError("A study needs either `methods` or `include`, and not both.")
        if self.include and (ignored := self.model_fields_set - {"include", "description"}):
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


def built_in_studies() -> dict[str, Path]:
    folder = Path(str(files("sweeps").joinpath("studies")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_study(reference: str) -> tuple[str, Study]:
    """A built-in study or a file, and the name that its results go under."""
    built_in = built_in_studies()
    if reference.lower() in built_in:
        return reference.lower(), _read(built_in[reference.lower()])
    path = Path(reference)
    if not path.is_file():
        if path.suffix:
            raise InputError(f"There is no study file {path}. Check its name, or see `mcm list studies`.")
        raise unknown_name("study", reference, built_in)
    # An edited copy must not take the place of the paper's table.
    return f"{path.stem}-copy" if path.stem in built_in else path.stem, _read(path)


def expand(references: list[str], inside: tuple[str, ...] = ()) -> Iterator[tuple[str, Study, bool]]:
    """Each study's name and content, and whether another study included it."""
    for reference in references:
        name, study = load_study(reference)
        if name in inside:
            raise InputError(f"The study {name} includes itself. Remove that entry from `include`.")
        if study.include:
            yield from expand(study.include, (*inside, name))
        else:
            yield name, study, bool(inside)


def parse_yaml(text: str) -> Any:
    return YAML(typ="safe", pure=True).load(text)  # YAML 1.2, in which 1e-3 is a number


def _read(path: Path) -> Study:
    if path.stat().st_size > MOST_FILE_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for a study. Is it a dataset? Give those with -d.")
    try:
        content = parse_yaml(path.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or type(error).__name__
        raise InputError(
            f"{path}{where} is not valid YAML: {problem}. Check its indentation and brackets."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no study. It needs keys such as `datasets:` and `methods:`.")
    _refuse_huge(content, path)
    try:
        study = Study.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from error
    return _anchored(study, path.parent)


def _refuse_huge(content: Any, path: Path) -> None:
    waiting, seen = [content], 0
    while waiting:
        value, seen = waiting.pop(), seen + 1
        if seen > _MOST_VALUES:
            raise InputError(f"{path} holds over {_MOST_VALUES:,} values. Shorten its lists.")
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(str(step) for step in problem["loc"])
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, ValidationError):
        return f"{where}: {_first_problem(cause)}"
    message = str(cause) if cause else f"{problem['msg']}, but got {problem['input']!r:.60}."
    return f"{where}: {message}" if where else message


def _anchored(study: Study, folder: Path) -> Study:
    """With its file names taken from the study file's folder."""

    def datasets(names: list[str]) -> list[str]:
        return [str(folder / name) if is_file_name(name) else name for name in names]

    entries = {}
    for label, entry in study.methods.items():
        method = entry.method or label
        method = str(folder / method) if ".py:" in method else method
        entries[label] = entry.model_copy(
            update={"method": method, "datasets": entry.datasets and datasets(entry.datasets)}
        )
    include = [str(folder / name) if Path(name).suffix else name for name in study.include]
    return study.model_copy(
        update={"methods": entries, "datasets": datasets(study.datasets), "include": include}
    )
