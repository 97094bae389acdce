"""A user's source files, held as text so that they travel to workers, and importing from them.

Pickling the modules by value, as cloudpickle can, would be shorter. But an import inside a function
would then fail on a worker, and the `utils.py` of two users' folders would be one module.
"""

import builtins
import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from mcm.user_code.guard import built_ins_protected

PACKAGE_PREFIX = "_mcm_detector_"
COPIES_VARIABLE = "MCM_COPIED_FILES"


@dataclass(frozen=True)
class Bundle:
    """Module names are relative to the folder that holds all files: "", ".model", ".layers.blocks"."""

    main: str
    files: dict[str, tuple[str, bytes]]  # By module: the path on the driver, and the text
    homes: dict[str, str]  # The module that a plain `import NAME` means
    versions: dict[str, str]  # Of the other top-level modules that it imports, which are installed
    builds: dict[str, str]  # Likewise, with those that its other files import, and in more detail
    folder: str  # The driver's working folder, from which its relative paths start
    # By path on the driver: the data that it opens, and the source that it reaches indirectly
    other_files: dict[str, bytes] = field(default_factory=dict)
    imports_indirectly: bool = False

    @cached_property
    def digest(self) -> str:
        """Of the source. Saved models hold it, so it must stay as it is."""
        digest = hashlib.sha256(self.files[self.main][1])
        for module in sorted(self.files.keys() - {self.main}):
            digest.update(repr((module, self.files[module][1])).encode())
        if self.versions and len(self.files) > 1:
            digest.update(repr(self.versions).encode())
        return digest.hexdigest()[:16]

    @cached_property
    def version(self) -> str:
        """Of all that decides a result: its files, then `~` and the packages. Its folder plays no part."""
        own = self.digest
        if self.other_files:
            home = Path(self.files[self.main][0]).parent
            hashes = {
                os.path.relpath(path, home): hashlib.sha256(content).hexdigest()
                for path, content in self.other_files.items()
            }
            own = short_hash([own, sorted(hashes.items())])
        return f"{own}~{short_hash(sorted(self.builds.items()))[:8]}"

    @property
    def package(self) -> str:
        """A bundle gets a package of its own, so two may each have a `utils.py`."""
        return f"{PACKAGE_PREFIX}{self.digest}"

    def load(self) -> ModuleType:
        """The main module. It is run only if it has not been since `start_afresh`."""
        name = self.package + self.main
        if name in sys.modules:
            return sys.modules[name]
        self.install()
        try:
            with built_ins_protected():
                return import_module(name)
        except BaseException:
            # Otherwise a second attempt would find the refused modules already imported.
            for module in [self.package, *(self.package + relative for relative in self.files)]:
                sys.modules.pop(module, None)
            raise

    def install(self) -> None:
        """Make its modules importable, in place of an earlier bundle's with the same source."""
        sys.meta_path[:] = [_Importer(self)] + [
            finder
            for finder in sys.meta_path
            if not (isinstance(finder, _Importer) and finder.bundle.package == self.package)
        ]


def own_part(version: str) -> str:
    """Of a version, without the packages."""
    return version.partition("~")[0]


def short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def copies_root() -> str:
    """What goes before the driver's paths, in a process that works on copies of the files."""
    return os.environ.get(COPIES_VARIABLE, "")


def installed_bundles() -> list[Bundle]:
    return [finder.bundle for finder in sys.meta_path if isinstance(finder, _Importer)]


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._files = {
            bundle.package + module: (copies_root() + path, text)
            for module, (path, text) in bundle.files.items()
        }
        self._homes = {name: bundle.package + module for name, module in bundle.homes.items()}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname in self._files:
            file = self.get_filename(fullname)
            spec = ModuleSpec(fullname, self, origin=file, is_package=PurePath(file).name == "__init__.py")
            spec.has_location = True
            return spec
        for name in [*self._files, *self._homes.values()]:
            if name == fullname or name.startswith(f"{fullname}."):
                return ModuleSpec(fullname, None, is_package=True)  # A folder without __init__.py
        return None

    def get_filename(self, fullname: str) -> str:
        return self._files[fullname][0]

    def get_data(self, path: str) -> bytes:
        text_by_path = dict(self._files.values())
        return text_by_path[path]

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """What the `import` statement does in the bundle's modules: local names lead into the bundle."""
        top, dot, rest = name.partition(".")
        if level > 0 or top not in self._homes:
            return __import__(name, globals, locals, fromlist, level)
        inside = self._homes[top] + dot + rest
        if fromlist:
            return __import__(inside, fromlist=fromlist)
        import_module(inside)
        return sys.modules[self._homes[top]]  # `import a.b` binds `a`.
