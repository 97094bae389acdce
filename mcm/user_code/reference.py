"""A class or function that a user names as `file.py:name`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from mcm.errors import InputError, unknown_name
from mcm.user_code.bundle import Bundle
from mcm.user_code.gathering import whole_bundle


def is_reference(value: object) -> bool:
    """Whether it is text of the form `file.py:name`."""
    return isinstance(value, str) and value.rpartition(":")[0].endswith(".py")


class UserCode(str):
    """The text `file.py:name`, without its folder, which carries the source that it named.

    Being text, it stands in settings, tables and JSON like any other value. A copy or a pickle keeps the
    source, so a worker needs no file. Two are equal only if their sources are.
    """

    reference: str  # With the whole path, to find the file again from any folder
    bundle: Bundle

    @classmethod
    def read(cls, reference: str, declared: Collection[str] = ()) -> Self:
        """Read `path/to/file.py:name`, the local files that it imports, and the `declared` ones."""
        if isinstance(reference, cls):
            return reference
        file, _, name = reference.rpartition(":")
        path = Path(file).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {path}. Name your code as path/to/file.py:{name}.")
        code = cls(f"{path.name}:{name}")
        code.reference = f"{path.absolute()}:{name}"
        with loading(file):
            code.bundle = whole_bundle(path, declared)
        return code

    @property
    def name(self) -> str:
        """Of the class or function."""
        return self.rpartition(":")[2]

    @property
    def digest(self) -> str:
        """Of the source. It is the same wherever the folder lies."""
        return self.bundle.digest

    @property
    def version(self) -> str:
        """For keys: the source, with the other files and the packages that it uses."""
        return self.bundle.version

    def load(self) -> Callable[..., Any]:
        """The class or function."""
        file = self.rpartition(":")[0]
        with loading(file):
            module = self.bundle.load()
        _already_run[str(self), self.digest] = self
        return callable_in(module, self.name, file)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, UserCode) and other.version != self.version:
            return False
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


_already_run: dict[tuple[str, str], UserCode] = {}


def already_run(text: str, digest: str) -> UserCode | None:
    """The code `file.py:name` with that source, if this process has been told to run it before."""
    return _already_run.get((text, digest))


@contextmanager
def loading(home: str) -> Iterator[None]:
    """Turns whatever reading or importing the file or module `home` raises into an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load {home}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {home}: {type(error).__name__}: {error}. Correct it, or install what it imports."
        ) from error


def callable_in(module: ModuleType, name: str, home: str) -> Callable[..., Any]:
    """The module's class or function of that name. `home` is what the user called the module."""
    found = getattr(module, name, None)
    if not callable(found):
        known = [known for known, value in vars(module).items() if callable(value)]
        raise unknown_name(f"class or function in {home}:", name, known)
    return found
