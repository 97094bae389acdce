"""A detector's source files, held as text so that they travel to workers, and importing from them."""

import builtins
import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import PurePath
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Bundle:
    """Module names are relative to the folder that holds all files: "", ".model", ".layers.blocks"."""

    main: str
    files: dict[str, tuple[str, bytes]]  # By module: the path on the driver, and the text
    homes: dict[str, str]  # The module that a plain `import NAME` means
    installed: frozenset[str]  # The other top-level modules that it imports
    versions: dict[str, str]  # Of those that count towards the digest

    @cached_property
    def digest(self) -> str:
        """The same wherever the folder lies."""
        digest = hashlib.sha256(self.files[self.main][1])
        for module in sorted(self.files.keys() - {self.main}):
            digest.update(repr((module, self.files[module][1])).encode())
        if self.versions:
            digest.update(repr(self.versions).encode())
        return digest.hexdigest()[:16]

    def load(self) -> ModuleType:
        """Its modules get a package of their own, so two detectors may each have a `utils.py`."""
        package = f"_mcm_detector_{self.digest}"
        if package not in sys.modules:
            sys.meta_path.insert(0, _Importer(self, package))
        return import_module(package + self.main)


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    def __init__(self, bundle: Bundle, package: str) -> None:
        self._package = package
        self._files = {package + module: file for module, file in bundle.files.items()}
        self._homes = {name: package + module for name, module in bundle.homes.items()}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        holds_others = any(
            f"{name}.".startswith(f"{fullname}.") for name in [*self._files, *self._homes.values()]
        )
        if not holds_others:
            return None
        if fullname not in self._files:
            return ModuleSpec(fullname, None, is_package=True)  # A folder without __init__.py
        file = self.get_filename(fullname)
        spec = ModuleSpec(fullname, self, origin=file, is_package=PurePath(file).name == "__init__.py")
        spec.has_location = True
        return spec

    def get_filename(self, fullname: str) -> str:
        return self._files[fullname][0]

    def get_data(self, path: str) -> bytes:
        return dict(self._files.values())[path]

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top, dot, rest = name.partition(".")
        if level or top not in self._homes:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(self._homes[top] + dot + rest, fromlist=fromlist or ["__name__"])
        return module if fromlist else sys.modules[self._homes[top]]
