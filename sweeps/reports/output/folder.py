"""The report's folder. Only what a report wrote there is ever replaced or removed.

Each build lists its files, with their hashes, before it writes them. A file is ours while some list
vouches for its bytes. That survives a crash, two builds at once and two stores copied into one.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from mcm.errors import InputError
from sweeps.store.store import Store, new_id

_FOLDERS = ("report", "report/tables", "report/figures")
_LISTS = "report/written"
_LIST_KEY = "mcm_report_files"
_FILES_AT_ONCE = 16  # Each mostly waits for a disk or a bucket.
_REPORT_FILE = re.compile(r"report/(index\.html|(tables|figures)/.+\.(csv|md|tex|png|pdf|svg))")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_all(store: Store, names: list[str]) -> dict[str, bytes]:
    def read(name: str) -> bytes | None:
        try:
            return store.location.read(name)
        except InputError:
            if name in store.location.names(name.rpartition("/")[0]):
                raise
            return None  # Another build has just removed it.

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        found = zip(names, pool.map(read, names), strict=True)
        return {name: content for name, content in found if content is not None}


def _write_all(store: Store, files: Mapping[str, bytes]) -> None:
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        for written in [pool.submit(store.location.write, name, content) for name, content in files.items()]:
            written.result()


def _lists(store: Store) -> dict[str, dict[str, Any]]:
    lists = {}
    for name, text in _read_all(store, store.location.names(_LISTS, ".json")).items():
        with suppress(ValueError):
            if isinstance(content := json.loads(text), dict) and _LIST_KEY in content:
                lists[name] = content
    return lists


def _present(store: Store) -> list[str]:
    return [name for folder in _FOLDERS for name in store.location.names(folder)]


def is_current(store: Store, stamp: str) -> bool:
    """Whether a whole report with this stamp is there."""
    lists = list(_lists(store).values())
    return len(lists) == 1 and lists[0]["stamp"] == stamp and set(lists[0][_LIST_KEY]) <= set(_present(store))


class ReportFolder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._folders = self._local_folders()
        self._lists = _lists(store)
        self._files = _read_all(store, list(filter(_REPORT_FILE.fullmatch, _present(store))))
        self._lists |= _lists(store)  # A build that began meanwhile
        self._digests = {name: _digest(content) for name, content in self._files.items()}
        self._own = {name for listed in self._lists.values() for name in self._vouched_for(listed)}

    def _local_folders(self) -> set[str]:
        """Folders that bear a report file's name."""
        if (root := self._store.location.local) is None:
            return set()
        for folder in (*_FOLDERS, _LISTS):
            if (root / folder).is_file():
                raise self._in_the_way([folder])
        names = (f"{folder}/{path.name}" for folder in _FOLDERS for path in (root / folder).glob("*/"))
        return set(filter(_REPORT_FILE.fullmatch, names))

    def _vouched_for(self, listed: dict[str, Any]) -> set[str]:
        return {name for name, digest in listed[_LIST_KEY].items() if self._digests.get(name) == digest}

    @property
    def foreign(self) -> set[str]:
        return (set(self._files) - self._own) | self._folders

    def made_from(self, name: str, source: str) -> bytes:
        """The file, if it was made from exactly this source and is intact. Otherwise nothing."""
        for listed in self._lists.values():
            if listed["sources"].get(name) == source and listed[_LIST_KEY][name] == self._digests.get(name):
                return self._files[name]
        return b""

    def refuse(self, names: Iterable[str]) -> None:
        if blocked := sorted(self.foreign.intersection(names)):
            raise self._in_the_way(blocked)

    def _in_the_way(self, names: list[str]) -> InputError:
        more = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        return InputError(
            f"{self._store.location.describe(names[0])}{more} is in the report's way: mcm-sweeps did not "
            "write it, or it was edited since. Move or delete it, or choose another --out."
        )

    def replace(self, files: Mapping[str, bytes], sources: Mapping[str, str], stamp: str) -> None:
        self.refuse(files)
        location, list_name = self._store.location, f"{_LISTS}/{new_id()}.json"
        digests = {name: _digest(content) for name, content in files.items()}
        listed = {_LIST_KEY: digests, "sources": sources}
        location.write(list_name, json.dumps(listed | {"stamp": ""}).encode())
        changed = {name: files[name] for name in files if self._digests.get(name) != digests[name]}
        _write_all(self._store, changed)
        # A table from an earlier run must not pass for a current one.
        for name in [*sorted(self._own - set(files), reverse=True), *self._lists]:
            location.delete(name)
        location.write(list_name, json.dumps(listed | {"stamp": stamp}).encode())  # It vouches for the rest.
