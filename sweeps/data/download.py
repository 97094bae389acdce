"""Finds a catalogue dataset's files, downloads those that are absent, and verifies them."""

import hashlib
import os
from pathlib import Path

import pooch

from mcm.errors import InputError
from mcm.writing import replacing
from sweeps.data.sources import RemoteFile, Source

BUILT_FROM_SKLEARN = ("wine", "wbc")
_TIMEOUT_SECONDS = 20


class UnavailableError(InputError):
    """A file is neither in the data folder nor downloadable."""


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    return Path(given or os.environ.get("MCM_DATA_DIR") or pooch.os_cache("mcm-sweeps")).expanduser()


def needed_files(source: Source) -> tuple[RemoteFile, ...]:
    return () if source.name in BUILT_FROM_SKLEARN else source.files


def is_intact(path: Path, file: RemoteFile) -> bool:
    content = path.read_bytes()
    if file.sha256:
        return hashlib.sha256(content).hexdigest() == file.sha256
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == file.git_blob_sha1


def fetch(file: RemoteFile, folder: Path) -> Path:
    path = folder / file.name
    if path.is_file():
        if not is_intact(path, file):
            raise UnavailableError(
                f"{path} is corrupt: its checksum is wrong. Delete it, or replace it with {file.url}"
            )
        return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(file.url, str(scratch), None)
            if not is_intact(scratch, file):
                raise InputError("The download's checksum is wrong.")
    except (OSError, InputError) as error:
        cause = error.__cause__ or error
        reason = str(cause) if isinstance(cause, InputError) else type(cause).__name__
        raise UnavailableError(
            f"{file.name} is not in {folder} and could not be downloaded ({reason}). "
            f"Put it in that folder from {file.url}"
        ) from error
    return path
