"""Where a user's class comes from: `file.py:Class`, or an import path."""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Collection
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle

from mcm.errors import InputError
from mcm.user_code import UserCode, is_reference
from mcm.user_code.bundle import Bundle, short_hash
from mcm.user_code.fresh import start_afresh
from mcm.user_code.gathering import whole_bundle
from mcm.user_code.guard import built_ins_protected
from mcm.user_code.packages import installed_build, installed_version, is_installed
from mcm.user_code.reference import callable_in, loading

_first_attributes: dict[type, dict[str, Any]] = {}  # Of installed classes, before any fit


class ClassSource:
    """It holds local source as text, and not the class, so that it travels to workers by itself."""

    name: str
    version: str  # What the user wrote, then `~` and the packages that it uses
    reference: str  # How to find it from any folder

    def __init__(self, reference: str, files: Collection[str] = ()) -> None:
        """`files` are the paths of the data that it opens."""
        self._home, _, self.class_name = reference.rpartition(":" if ":" in reference else ".")
        self.name = self.reference = f"{self._home}.{self.class_name}"
        self.files = tuple(files)
        self.bundle: Bundle | None = None
        self._driver, self._pickled = os.getpid(), b""
        start_afresh()
        if is_reference(reference):
            code = UserCode.read(reference, files)
            self.name, self.reference, self.bundle = str(code), code.reference, code.bundle
        elif file := self._local_file():
            with loading(self._home):
                self.bundle = whole_bundle(file, files, may_run=not self._pickled)
        elif files:
            raise InputError(
                f"{self.name} is installed, so it can have no `files`. Wrap it in a file of yours."
            )
        self.version = self.bundle.version if self.bundle else self._installed_version()

    def load(self) -> Callable[..., Any]:
        """The class, or a function that returns a detector."""
        if self._pickled and os.getpid() != self._driver:
            maker: Callable[..., Any] = pickle.loads(self._pickled)  # Each time, it resets the class.
            return maker
        with loading(self._home):
            if self.bundle is not None and not self._pickled:
                module = self.bundle.load()
            else:
                with built_ins_protected():
                    module = import_module(self._home)
        return callable_in(module, self.class_name, self._home)

    def renew(self) -> None:
        """Load it as for the first time. An installed class is not run again, but gets its data back."""
        start_afresh()
        maker = self.load()
        if self.bundle is None and isinstance(maker, type):
            data = {name: value for name, value in vars(maker).items() if _is_data(name, value)}
            for name, value in _first_attributes.setdefault(maker, data).items():
                setattr(maker, name, deepcopy(value))

    def _local_file(self) -> Path | None:
        """For an import path, unless it leads into an installed package."""
        maker = self.load()
        file = getattr(sys.modules[self._home], "__file__", None)
        if self._home == "__main__":  # Running a script again would start its sweep again.
            if file is None:
                raise InputError(
                    f"{self.name} has no source file. Save it in one, and name it as file.py:Class."
                )
            with loading(self._home):
                self._pickled = cloudpickle.dumps(maker)
        if file is None or self._home.split(".")[0] == "mcm" or is_installed(Path(file)):
            return None
        return Path(file)

    def _installed_version(self) -> str:
        top = self._home.split(".")[0]
        version = str(getattr(sys.modules[top], "__version__", None) or installed_version(top))
        if class_file := inspect.getsourcefile(self.load()):
            version += "-" + hashlib.sha256(Path(class_file).read_bytes()).hexdigest()[:16]
        return f"{version}~{short_hash(installed_build(top))[:8]}"


def _is_data(name: str, value: Any) -> bool:
    return not (name.startswith(("__", "_abc_")) or hasattr(value, "__get__") or isinstance(value, type))
