"""What differs for a command that `ray job submit` has started. Nothing here imports Ray."""

import json
import os
from pathlib import Path
from typing import Any

_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_COPIES_FOLDER = "working_dir_files"  # Where Ray unpacks each job's --working-dir


def is_job() -> bool:
    return _JOB_VARIABLE in os.environ


def job_address() -> str | None:
    """That of the job's cluster, or None outside a job."""
    return os.environ.get("RAY_ADDRESS", "auto") if is_job() else None


def job_environment() -> dict[str, Any]:
    """The runtime environment that the job was submitted with. It is empty outside a job."""
    return json.loads(os.environ[_JOB_VARIABLE])["runtime_env"] if is_job() else {}


def lasting(path: Path) -> Path:
    """The absolute path, unless it lies in Ray's temporary copy of the job's folder.

    Ray deletes that copy, so the home folder's `mcm-results` stands in for it.
    """
    path = path.expanduser().absolute()
    if not (is_job() and _COPIES_FOLDER in path.parts):
        return path
    below_copy = path.parts[path.parts.index(_COPIES_FOLDER) + 2 :]
    home = Path.home() / "mcm-results"
    home.mkdir(mode=0o700, exist_ok=True)  # The upload no longer shows how private its tables were.
    return home.joinpath(*below_copy)
