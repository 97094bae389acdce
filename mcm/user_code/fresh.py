"""Keeps what a user's code did in one fit from reaching the next."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path

from mcm.user_code.bundle import PACKAGE_PREFIX, copies_root, installed_bundles

_indirect_sources: set[str] = set()  # The paths that any bundle of this process has reached indirectly


def start_afresh() -> None:
    """Forget users' modules, so that the next `load` runs them again: globals, classes, defaults and all."""
    for bundle in installed_bundles():
        for path in bundle.other_files:
            if path.endswith(".py"):
                _indirect_sources.update([path, copies_root() + path])
    forgotten = {name for name in sys.modules if name.startswith(PACKAGE_PREFIX)}
    if _indirect_sources:
        forgotten |= _modules_from(_indirect_sources)
        for path in _indirect_sources:  # Python misses an edit within the same second that keeps the size.
            if os.access(Path(cache_from_source(path)).parent, os.W_OK):
                Path(cache_from_source(path)).unlink(missing_ok=True)
        invalidate_caches()
    for name in forgotten:
        del sys.modules[name]


def _modules_from(paths: set[str]) -> set[str]:
    """With the rest of their packages, which hold on to them."""
    tops = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")  # Some modules make attributes up.
        if isinstance(file, str) and os.path.abspath(file) in paths:  # noqa: PTH100 (it must drop "..")
            tops.add(name.partition(".")[0])
    return {name for name in sys.modules if name.partition(".")[0] in tops - {"__main__"}}


@contextmanager
def process_restored() -> Iterator[None]:
    """Undo what the block does to the environment variables, the working folder and `sys.path`."""
    variables, folder, path = dict(os.environ), Path.cwd(), list(sys.path)
    try:
        yield
    finally:
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        os.chdir(folder)
        sys.path[:] = path
