"""Finds a catalogue dataset's files, downloads those that are absent, and verifies them."""

import hashlib
import os
import time
from pathlib import Path
from urllib.parse import urlsplit

import pooch

from mcm.errors import InputError
from mcm.writing import replacing
from sweeps.data.content import content_hash
from sweeps.data.sources import RemoteFile, Source

BUILT_FROM_SKLEARN = ("wine", "wbc")
_TIMEOUT_SECONDS = 20
_RETRY_PAUSES = (0.5, 2)  # Seconds before the second try and the third
_PASSING = (408, 429, 500, 502, 503, 504)  # HTTP's statuses for troubles that may soon be over
_unreachable_servers: set[str] = set()  # They get one try a file, so that being offline is reported soon.


class UnavailableError(InputError):
    """A file is neither in the data folder nor downloadable."""


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    """Where datasets are kept: the folder `given`, else $MCM_DATA_DIR, else the user's cache."""
    return Path(given or os.environ.get("MCM_DATA_DIR") or pooch.os_cache("mcm-sweeps")).expanduser()


def needed_files(source: Source) -> tuple[RemoteFile, ...]:
    return () if source.name in BUILT_FROM_SKLEARN else source.files


def is_intact(content: bytes, file: RemoteFile) -> bool:
    return _has_checksum(content, file) or _has_same_arrays(content, file)


def _has_checksum(content: bytes, file: RemoteFile) -> bool:
    if file.sha256:
        return hashlib.sha256(content).hexdigest() == file.sha256
    digest = hashlib.sha1(b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest() == file.git_blob_sha1


def _has_same_arrays(content: bytes, file: RemoteFile) -> bool:
    if not file.content_hash:
        return False
    from sweeps.data.arrays import parse_arrays  # Slow to import

    try:
        return content_hash(parse_arrays(content, Path(file.name))) == file.content_hash
    except InputError:
        return False


def verified_bytes(file: RemoteFile, folder: Path) -> bytes:
    """The file's content, which matches its checksum. Use it, as a second reading might give other bytes."""
    path = folder / file.name
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UnavailableError(f"Cannot read {path}: {error.strerror}. Get it from {file.url}") from error
    if not is_intact(content, file):
        raise UnavailableError(
            f"{path} is corrupt: its checksum is wrong. Delete it, or replace it with {file.url}"
        )
    return content


def fetch(file: RemoteFile, folder: Path) -> Path:
    """The path of `file` in `folder`, with its checksum verified. It is downloaded if it is absent."""
    path = folder / file.name
    if path.is_file():
        verified_bytes(file, folder)
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            _download_with_retries(file, scratch)
    except (OSError, InputError) as error:
        cause = error.__cause__ or error
        reason = str(cause) if isinstance(cause, InputError) else type(cause).__name__
        raise UnavailableError(
            f"{path.name} is not in {path.parent} and could not be downloaded ({reason}). "
            f"Put it in that folder from {file.url}"
        ) from error
    return path


def _download_with_retries(file: RemoteFile, path: Path) -> None:
    import requests  # Slow to import, and most runs download nothing.

    server = urlsplit(file.url).netloc
    pauses = [] if server in _unreachable_servers else list(_RETRY_PAUSES)
    while True:
        try:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(file.url, str(path), None)
            if not is_intact(path.read_bytes(), file):
                raise InputError("The download's checksum is wrong.")
        except (requests.RequestException, InputError) as error:
            answer = error.response if isinstance(error, requests.HTTPError) else None
            refused = answer is not None and answer.status_code not in _PASSING
            if refused or not pauses:
                if isinstance(error, requests.ConnectionError):
                    _unreachable_servers.add(server)
                raise
            time.sleep(pauses.pop(0))
        else:
            _unreachable_servers.discard(server)
            return
