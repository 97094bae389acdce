"""The clock of `--timeout`. It runs in the parent, and stops while the child says that it is importing."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOST_IMPORT_SECONDS = 600  # An import may hang too.


class Clock:
    """The time that the fits in training have left. Imports, which only the first fit pays for, are free."""

    def __init__(self) -> None:
        self.importing = False
        self.restart(float("inf"))

    def restart(self, seconds: float) -> None:
        self._for_training = seconds
        self._for_imports = max(seconds, _MOST_IMPORT_SECONDS)

    @property
    def left(self) -> float:
        return self._for_imports if self.importing else self._for_training

    def spend(self, seconds: float) -> None:
        if self.importing:
            self._for_imports -= seconds
        else:
            self._for_training -= seconds


class ImportAnnouncer(MetaPathFinder):
    """In `sys.meta_path`, it says when an import begins and ends.

    Libraries load much of themselves at first use: torch's optimisers, for one, take seconds to.
    """

    def __init__(self, say_importing: Callable[[bool], None]) -> None:
        self._say_importing = say_importing
        self._trainer = (os.getpid(), threading.get_ident())
        self._is_importing = False

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # What an import imports in turn is part of it.
        if self._is_importing or (os.getpid(), threading.get_ident()) != self._trainer:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(fullname, path, target):
                if spec.loader is not None:
                    spec.loader = _AnnouncedLoader(spec, self)  # type: ignore[assignment]
                return spec
        return None

    @contextmanager
    def importing(self) -> Iterator[None]:
        self._is_importing = True
        self._say_importing(True)
        try:
            yield
        finally:
            self._is_importing = False
            self._say_importing(False)


class _AnnouncedLoader:
    """It stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, announcer: ImportAnnouncer) -> None:
        self._spec, self._announcer = spec, announcer
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        with self._announcer.importing():
            return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        with self._announcer.importing():
            self._loader.exec_module(module)
