"""Where a user's class comes from: `file.py:Class`, or an import path."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from mcm.user_code import UserCode, is_reference
from mcm.user_code.bundle import Bundle
from mcm.user_code.guard import built_ins_protected
from mcm.user_code.local_imports import bundle_of, installed_version, is_installed
from mcm.user_code.reference import callable_in, loading


class ClassSource:
    """It holds local source as text, and not the class, so that it travels to workers by itself."""

    name: str
    version: str
    reference: str  # How to find it from any folder

    def __init__(self, reference: str) -> None:
        self._home, _, self.class_name = reference.rpartition(":" if ":" in reference else ".")
        self.bundle: Bundle | None = None
        if is_reference(reference):
            code = UserCode.read(reference)
            self.name, self.version, self.reference = str(code), code.digest, code.reference
            self.bundle = code.bundle
        else:
            self.name = self.reference = f"{self._home}.{self.class_name}"
            self._version_by_import_path()

    def load(self) -> Callable[..., Any]:
        """The class, or a function that returns a detector."""
        with loading(self._home):
            if self.bundle is not None:
                module = self.bundle.load()
            else:
                with built_ins_protected():
                    module = import_module(self._home)
        return callable_in(module, self.class_name, self._home)

    def _version_by_import_path(self) -> None:
        top = self._home.split(".")[0]
        class_file = inspect.getsourcefile(self.load())
        self.version = str(getattr(sys.modules[top], "__version__", None) or installed_version(top))
        if class_file:
            self.version += "-" + hashlib.sha256(Path(class_file).read_bytes()).hexdigest()[:16]
        module_file = getattr(sys.modules[self._home], "__file__", None)
        if module_file and top not in ("__main__", "mcm") and not is_installed(Path(module_file)):
            bundle = bundle_of(Path(module_file))
            if len(bundle.files) > 1:
                self.bundle, self.version = bundle, bundle.digest
