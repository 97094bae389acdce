"""The two files of a model. Each is in safetensors, with JSON and a checksum in its header and no pickle.

MODEL may be passed on. Whatever shows training rows goes to MODEL.training-rows, which is its owner's alone.
"""

import hashlib
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mcm.detectors.upgrade import FORMAT_VERSION
from mcm.errors import InputError
from mcm.writing import OWNER, Readers, replacing

ROWS_SUFFIX = ".training-rows"
_NEEDS_NONE = (
    "fit a model that needs none: --set members=networks, or in Python AutoMCM(members='networks'). "
    "With its default scaling and masking, MCM needs none either"
)


@dataclass
class Content:
    facts: dict[str, Any] = field(default_factory=dict)  # JSON
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


def rows_path(model: Path) -> Path:
    """Where a model's training rows go: beside the model itself, if `model` is a link to it."""
    file = Path(os.path.realpath(model)) if model.is_symlink() else model
    return Path(f"{file}{ROWS_SUFFIX}")


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _packed(content: Content) -> tuple[bytes, str]:
    """The file's bytes, and its checksum."""
    arrays = {name: np.ascontiguousarray(values) for name, values in content.arrays.items()}
    description = json.dumps(content.facts)
    checksum = _checksum(description, arrays)
    header = {"mcm_format": str(FORMAT_VERSION), "description": description, "sha256": checksum}
    return save(arrays, header), checksum


def write_files(path: Path, model: Content, rows: Content | None, readers: Readers) -> list[Path]:
    """Returns the files. Neither takes the place of an old one until both are written."""
    if path.name.endswith(ROWS_SUFFIX):
        raise InputError(f"A name that ends in {ROWS_SUFFIX} is kept for a model's rows. Choose another.")
    facts = dict(model.facts)
    with ExitStack() as files:
        scratch = files.enter_context(replacing(path, readers))
        if rows is not None:
            packed_rows, facts["rows_checksum"] = _packed(rows)
            files.enter_context(replacing(rows_path(path), OWNER)).write_bytes(packed_rows)
        scratch.write_bytes(_packed(Content(facts, model.arrays))[0])
    if rows is None:
        rows_path(path).unlink(missing_ok=True)  # Those of the model that was here before
        return [path]
    return [path, rows_path(path)]


def read_files(path: Path) -> tuple[Content, int]:
    """All that the model's files hold, and their format."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `mcm fit TABLE -o {path}`.")
    model, version, _ = _unpacked(path)
    if "class" not in model.facts:
        raise InputError(f"{path} holds a model's training rows. Name the model file itself.")
    wanted = model.facts.pop("rows_checksum", None)
    if wanted is None:
        return model, version
    rows = _rows_of(path, wanted)
    return Content(model.facts | rows.facts, model.arrays | rows.arrays), version


def _rows_of(path: Path, wanted_checksum: str) -> Content:
    # A store that keeps files under other names has a link to each of the two.
    places = [place for place in (rows_path(path), Path(f"{path}{ROWS_SUFFIX}")) if place.is_file()]
    if not places:
        raise InputError(
            f"{path} needs its training rows, but {rows_path(path)} is missing. Put that file beside the "
            f"model, or {_NEEDS_NONE}."
        )
    for place in places:
        rows, _, checksum = _unpacked(place)
        if checksum == wanted_checksum:
            return rows
    raise InputError(
        f"{places[0]} holds the training rows of another model than {path}. Copy both files from the same "
        f"fit, or {_NEEDS_NONE}."
    )


def _unpacked(path: Path) -> tuple[Content, int, str]:
    """A file's content, format and checksum."""
    if not os.access(path, os.R_OK):
        raise InputError(f"You may not read {path}. Ask its owner for a copy, or fit a model of your own.")
    damaged = InputError(f"{path} is damaged or is not an MCM model. Copy it again, or fit a new one.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            version = int(header["mcm_format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade mcm-sweeps."
        )
    if header.get("sha256") != _checksum(header.get("description", ""), arrays):
        raise damaged
    return Content(json.loads(header["description"]), arrays), version, header["sha256"]
