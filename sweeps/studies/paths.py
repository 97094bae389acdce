"""File names in a study are taken from the study file's folder, wherever the command is run."""

import os
from pathlib import Path
from typing import Any

from mcm.user_code import is_reference
from sweeps.data.resolving import is_built_in, is_file_name
from sweeps.studies.schema import Conditional, Entry, Inclusion, Study

_TAKE_CODE = ("masking", "diversity", "extra_loss")  # Any other parameter's text is left as it is.


def with_paths_from(folder: Path, study: Study) -> Study:
    changes: dict[str, Any] = {
        "methods": {label: _entry(folder, label, entry) for label, entry in study.methods.items()},
        "include": [_inclusion(folder, inner) for inner in study.include],
    }
    for name in study.model_fields_set & {"metrics", "select"}:
        changes[name] = _code(folder, getattr(study, name))
    if "datasets" in study.model_fields_set:
        changes["datasets"] = _datasets(folder, study.datasets)
    return study.model_copy(update=changes)


def _path(folder: Path, name: str) -> str:
    return os.path.normpath(folder / os.path.expanduser(name))  # noqa: PTH111 (Path's own may raise)


def _datasets(folder: Path, names: list[str] | None) -> list[str] | None:
    def is_path(name: str) -> bool:
        return is_file_name(name) or (not is_built_in(name) and (folder / name).is_dir())

    if names is None:
        return None
    return [_path(folder, name) if is_path(name) else name for name in names]


def _code(folder: Path, value: Any) -> Any:
    """A `file.py:name`, or the values that may hold some."""
    if isinstance(value, list):
        return [_code(folder, item) for item in value]
    if isinstance(value, Conditional):
        return value.model_copy(update={"values": _code(folder, value.values)})
    return _path(folder, value) if is_reference(value) else value


def _parts(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _code(folder, value) if name.rpartition(".")[2] in _TAKE_CODE else value
        for name, value in values.items()
    }


def _entry(folder: Path, label: str, entry: Entry) -> Entry:
    if entry.ensemble:
        return entry
    changes: dict[str, Any] = {
        "method": _code(folder, entry.method or label),
        "select": _code(folder, entry.select),
        "datasets": _datasets(folder, entry.datasets),
        "files": [_path(folder, name) for name in entry.files],
    }
    for role in ("params", "search", "axes", "variant"):
        changes[role] = _parts(folder, getattr(entry, role))
    return entry.model_copy(update=changes)


def study_from(folder: Path, name_or_file: str) -> str:
    """A built-in study's name, or the path of a study file."""
    return _path(folder, name_or_file) if Path(name_or_file).suffix else name_or_file


def _inclusion(folder: Path, inner: Inclusion) -> Inclusion:
    changes = {
        "study": study_from(folder, inner.study),
        "datasets": _datasets(folder, inner.datasets),
        "set": _parts(folder, inner.set),
    }
    return inner.model_copy(update=changes)
