"""A user's source files, held as text so that they travel to workers, and importing from them.

Pickling the modules by value, as cloudpickle can, would be shorter. But an import inside a function
would then fail on a worker, and the `utils.py` of two users' folders would be one module.
"""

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

from mcm.user_code.guard import built_ins_protected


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
        """The same wherever the folder lies. It is in users' keys, so it must stay as it is."""
        digest = hashlib.sha256(self.files[self.main][1])
        for module in sorted(self.files.keys() - {self.main}):
            digest.update(repr((module, self.files[module][1])).encode())
        if self.versions:
            digest.update(repr(self.versions).encode())
        return digest.hexdigest()[:16]

    def load(self) -> ModuleType:
        """The main module. A bundle gets a package of its own, so two may each have a `utils.py`."""
        package = f"_mcm_detector_{self.digest}"
        name = package + self.main
        if name in sys.modules:
            return sys.modules[name]
        sys.meta_path.insert(0, _Importer(self, package))
        try:
            with built_ins_protected():
                return import_module(name)
        except BaseException:
            # Otherwise a second attempt would find the refused modules already imported.
            for module in [package, *(package + relative for relative in self.files)]:
                sys.modules.pop(module, None)
            raise


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    def __init__(self, bundle: Bundle, package: str) -> None:
        self._files = {package + module: file for module, file in bundle.files.items()}
        self._homes = {name: package + module for name, module in bundle.homes.items()}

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
