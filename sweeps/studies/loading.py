"""Finds and reads study files."""

from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from mcm.errors import InputError, unknown_name
from sweeps.studies.extending import extended, inherited_keys
from sweeps.studies.paths import study_from, with_paths_from
from sweeps.studies.plain_yaml import parse_yaml
from sweeps.studies.schema import Inclusion, Study, entries_by_label

MOST_FILE_BYTES = 2**20


def built_in_studies() -> dict[str, Path]:
    folder = Path(str(files("sweeps").joinpath("studies")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


class Listed(NamedTuple):
    """A study to run, and what the studies that included it asked of it."""

    name: str
    study: Study
    source: str  # The name or file that it was read from
    included: bool = False
    published_settings: bool = False
    overrides: dict[str, list[Any]] = {}


def load_study(name_or_file: str) -> tuple[str, Study]:
    """A built-in study or a file, and the name that its results go under."""
    name, path = _locate(name_or_file)
    return name, _read(path)


def study_text(name_or_file: str) -> str:
    """A study's file as it is written, to read or to copy."""
    return _text(_locate(name_or_file)[1])


def _locate(name_or_file: str) -> tuple[str, Path]:
    built_in = built_in_studies()
    if name_or_file.lower() in built_in:
        return name_or_file.lower(), built_in[name_or_file.lower()]
    path = Path(name_or_file)
    if not path.is_file():
        if path.suffix:
            raise InputError(f"There is no study file {path}. Check its name, or see `mcm list studies`.")
        raise unknown_name("study", name_or_file, built_in)
    # An edited copy must not take the place of the paper's table.
    return f"{path.stem}-copy" if path.stem in built_in else path.stem, path


def expand(names_or_files: list[str]) -> list[Listed]:
    """The studies that train something. One that is reached twice in the same way is listed once."""
    found: list[Listed] = []
    visited: set[tuple[Path, str]] = set()

    def visit(asked: Inclusion, seeds: list[int] | None, inside: tuple[Path, ...]) -> None:
        name, path = _locate(asked.study)
        if (file := path.resolve()) in inside:
            raise InputError(f"The study {name} includes itself. Remove that entry from `include`.")
        if (way := (file, repr([asked.model_dump(exclude={"study"}), seeds]))) in visited:
            return
        visited.add(way)
        study = _read(path)
        changes = {name: value for name, value in (("datasets", asked.datasets), ("seeds", seeds)) if value}
        study = study.model_copy(update=changes)
        if not study.include:
            found.append(Listed(name, study, asked.study, bool(inside), asked.published_settings, asked.set))
        given = study.model_fields_set
        for inner in study.include:
            handed_down = {
                "datasets": inner.datasets or (study.datasets if "datasets" in given else None),
                "published_settings": inner.published_settings or asked.published_settings,
                "set": inner.set | asked.set,
            }
            visit(
                inner.model_copy(update=handed_down),
                study.seeds if "seeds" in given else None,
                (*inside, file),
            )

    for name_or_file in names_or_files:
        visit(Inclusion(study=name_or_file), None, ())
    return found


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_FILE_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for a study. Is it a dataset? Give those with -d.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _read(path: Path, extended_by: tuple[Path, ...] = ()) -> Study:
    content = parse_yaml(_text(path), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no study. It needs keys such as `datasets:` and `methods:`.")
    if "extends" not in content:
        return _checked(content, path)

    base = _base(content.pop("extends"), path, extended_by)
    if base.include and "methods" in content:
        raise InputError(
            f"{path} adds methods to a study that only includes others. Extend one of those, "
            f"such as {base.include[0].study}, or add the method to all of them with -m."
        )
    study = _checked(extended(base, content), path)
    # The base's file names were taken from its own folder, and must stay so.
    own_labels = entries_by_label(content.get("methods") or {})
    methods = {
        label: entry if label in own_labels else base.methods[label] for label, entry in study.methods.items()
    }
    return study.model_copy(update=inherited_keys(base, content) | {"methods": methods})


def _base(name_or_file: Any, path: Path, extended_by: tuple[Path, ...]) -> Study:
    if not isinstance(name_or_file, str):
        raise InputError(f"{path}: extends takes one study's name or file, but got {name_or_file!r:.60}.")
    _, base_path = _locate(study_from(path.parent, name_or_file))
    chain = (*extended_by, path.resolve())
    if base_path.resolve() in chain:
        raise InputError(f"{path} extends {name_or_file}, which leads back to it. Remove one `extends`.")
    return _read(base_path, chain)


def _checked(content: dict[str, Any], path: Path) -> Study:
    try:
        study = Study.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from error
    return with_paths_from(path.parent, study)


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(str(step) for step in problem["loc"])
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, ValidationError):
        return f"{where}: {_first_problem(cause)}"
    message = str(cause) if cause else f"{problem['msg']}, but got {problem['input']!r:.60}."
    return f"{where}: {message}" if where else message
