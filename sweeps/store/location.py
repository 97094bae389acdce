"""A folder on disk or in an object store. Files appear whole or not at all."""

import os
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from mcm.errors import InputError
from mcm.writing import replacing


class Location:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.text = os.fspath(out)
        self.local: Path | None = None
        if "://" in self.text:
            self.text = self.text.partition("?")[0]  # Without the options for the file system
        else:
            self.local = Path(out).expanduser().absolute()
            try:
                blocker = next(path for path in (self.local, *self.local.parents) if path.exists())
            except OSError as error:
                raise InputError(
                    f"Cannot use {self.text:.80}: {error.strerror}. Choose another folder."
                ) from error
            if not blocker.is_dir():
                raise InputError(f"{blocker} is a file, but results need a folder. Choose another.")
            self._files, self._root = fs.LocalFileSystem(), self.local.as_posix()
            return
        try:
            self._files, root = fs.FileSystem.from_uri(os.fspath(out))
        except (pa.ArrowException, OSError) as error:
            raise self._unreachable(error) from error
        self._root = root.rstrip("/")
        if isinstance(self._files, fs.LocalFileSystem):
            self.local = Path(self._root)

    def describe(self, name: str) -> str:
        return f"{self.text.rstrip('/')}/{name}"

    def address(self, name: str) -> str:
        """As `describe`, but whole and valid from any folder."""
        return self.describe(name) if self.local is None else str(self.local / name)

    def exists(self, name: str) -> bool:
        try:
            return self._files.get_file_info(f"{self._root}/{name}").is_file
        except OSError as error:
            raise self._unreachable(error) from error

    def names(self, folder: str, suffix: str = "", *, recursive: bool = False) -> list[str]:
        """Paths from the root. Hidden files are left out, as Parquet readers leave them out."""
        selector = fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True, recursive=recursive)
        try:
            found = self._files.get_file_info(selector)
        except OSError as error:
            raise self._unreachable(error) from error
        return sorted(
            info.path.removeprefix(f"{self._root}/")
            for info in found
            if info.is_file and info.base_name.endswith(suffix) and not info.base_name.startswith((".", "_"))
        )

    def open(self, name: str) -> pa.NativeFile:
        try:
            return self._files.open_input_file(f"{self._root}/{name}")
        except OSError as error:
            raise self._unreachable(error) from error

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            try:
                return file.read()
            except OSError as error:
                raise self._unreachable(error) from error

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        if self.local is not None:
            with replacing(self.local / name) as scratch:
                scratch.parent.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(content)
            return
        try:  # An object becomes visible only once it is complete.
            with self._files.open_output_stream(f"{self._root}/{name}") as stream:
                stream.write(content)
        except OSError as error:
            raise self._unreachable(error) from error

    def delete(self, name: str) -> None:
        try:
            self._files.delete_file(f"{self._root}/{name}")
        except FileNotFoundError:
            return  # Another run got there first.

    def move(self, name: str, new_name: str) -> None:
        if not self.exists(name):
            return
        if self.local is not None:
            (self.local / new_name).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._files.move(f"{self._root}/{name}", f"{self._root}/{new_name}")
        except FileNotFoundError:
            return

    def _unreachable(self, error: Exception) -> InputError:
        cure = "its permissions" if self.local else "that the bucket exists, your credentials and the network"
        return InputError(
            f"Cannot use {self.text}: {' '.join(str(error).split()).rstrip('.')}. Check {cure}."
        )
