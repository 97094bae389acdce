"""Finds and reads study files."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)
from ruamel.yaml import YAML, YAMLError

from mcm.errors import InputError, unknown_name
from sweeps.data.resolving import is_file_name
from sweeps.studies.schema import Study

MOST_FILE_BYTES = 2**20
_MOST_VALUES = 200_000  # With aliases written out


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
