"""A folder on disk or in an object store. Files appear whole or not at all."""

import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa
from pyarrow import fs

from mcm.errors import InputError
from mcm.writing import EVERYONE, Readers, readers_of, replacing
from sweeps.ray_job import is_job, lasting
from sweeps.store.patience import Answer, Patience

_REMOTE_OUTAGE_SECONDS = 900
_LOCAL_OUTAGE_SECONDS = 3  # A disk that fails for longer is full or broken, and needs its owner.


class Location:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.text = os.fspath(out)
        self.local: Path | None = None
        self.patience = Patience()
        if "://" in self.text:
            self._open_uri(os.fspath(out))
        else:
            self._open_folder(Path(out))

    def _open_uri(self, uri: str) -> None:
        self.text = uri.partition("?")[0]  # Without the options for the file system
        try:
            self._files, root = fs.FileSystem.from_uri(uri)
        except (pa.ArrowException, OSError) as error:
            raise self._unreachable(error) from error
        self._root = root.rstrip("/")
        if isinstance(self._files, fs.S3FileSystem):
            # As it comes from a URI, it spends 100 s on a silent server, and Ctrl-C cannot end that.
            _, (options,) = self._files.__reduce__()
            self._files = fs.S3FileSystem(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(2))
        if isinstance(self._files, fs.LocalFileSystem):
            self.local = Path(self._root)

    def _open_folder(self, folder: Path) -> None:
        try:
            self.local = lasting(folder)
            blocker = next(path for path in (self.local, *self.local.parents) if path.exists())
        except OSError as error:
            raise InputError(
                f"Cannot use {self.text:.80}: {error.strerror}. Choose another folder."
            ) from error
        if not blocker.is_dir():
            raise InputError(f"{blocker} is a file, but results need a folder. Choose another.")
        if is_job():  # Who reads its log does not know its folder.
            self.text = str(self.local)
        self._files, self._root = fs.LocalFileSystem(), self.local.as_posix()

    @cached_property
    def readers(self) -> Readers:
        """Who may read a new file. It can draw on any run, so it is as private as their records are."""
        if self.local is None:
            return EVERYONE  # The bucket's policy decides.
        return readers_of(self.local.glob("runs/*.json"), self.local / "runs")

    def keep_as_private_as(self, sources: list[Path]) -> None:
        if self.local is not None:
            self.readers &= readers_of(sources, self.local / "runs")

    def folder_for_others(self, name: str) -> str:
        """The address of a folder that another library writes to. In a private store, it is closed."""
        if self.local is None:
            return self.describe(name)
        folder = self.local / name
        folder.mkdir(parents=True, exist_ok=True)
        if not self.readers.everyone:
            folder.chmod(0o700)
        return str(folder)

    def ride_out_outages(self, say: Callable[[str], None]) -> None:
        """For a store that has been seen to work. Before that, an error is most likely a wrong address."""
        self.patience = Patience(_LOCAL_OUTAGE_SECONDS if self.local else _REMOTE_OUTAGE_SECONDS, say)

    def impatient(self) -> Self:
        """The same place, where each call has one try."""
        twin = copy(self)
        twin.patience = Patience()
        return twin

    def describe(self, name: str) -> str:
        return f"{self.text.rstrip('/')}/{name}"

    def exists(self, name: str) -> bool:
        return self._call(lambda: self._files.get_file_info(self._path(name)).is_file)

    def names(self, folder: str, suffix: str = "", *, recursive: bool = False) -> list[str]:
        """Paths from the root. Hidden files are left out, as Parquet readers leave them out."""
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive)
        return sorted(
            info.path.removeprefix(f"{self._root}/")
            for info in self._call(lambda: self._files.get_file_info(selector))
            if info.is_file and info.base_name.endswith(suffix) and not info.base_name.startswith((".", "_"))
        )

    def read(self, name: str, *, last: int | None = None) -> bytes:
        """The whole file, or no more than its `last` bytes."""

        def fetch() -> bytes:
            with self._files.open_input_file(self._path(name)) as file:
                if last is not None:
                    file.seek(max(0, file.size() - last))
                return file.read()

        return self._call(fetch)

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        def put() -> None:
            if self.local is not None:
                with replacing(self.local / name, self.readers) as scratch:
                    scratch.write_bytes(content)
            else:  # An object becomes visible only once it is complete.
                with self._files.open_output_stream(self._path(name)) as stream:
                    stream.write(content)

        self._call(put)

    def delete(self, name: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):  # Another run got there first.
                self._files.delete_file(self._path(name))

        self._call(remove)

    def move(self, name: str, new_name: str) -> None:
        def rename() -> None:
            if self.local is not None:
                (self.local / new_name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                self._files.move(self._path(name), self._path(new_name))

        if self.exists(name):
            self._call(rename)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _call(self, operation: Callable[[], Answer]) -> Answer:
        def attempt() -> Answer:
            try:
                return operation()
            except OSError as error:
                raise self._unreachable(error) from error

        return self.patience.persist(attempt)

    def _unreachable(self, error: Exception) -> InputError:
        cure = "its permissions" if self.local else "that the bucket exists, your credentials and the network"
        return InputError(
            f"Cannot use {self.text}: {' '.join(str(error).split()).rstrip('.')}. Check {cure}."
        )
