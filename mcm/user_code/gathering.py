"""Gathers everything of a user's that decides a result into a bundle."""

import pickle
import re
import subprocess
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mcm.errors import InputError
from mcm.user_code.bundle import Bundle
from mcm.user_code.fresh import start_afresh
from mcm.user_code.indirect_imports import compiled_sources, imports_indirectly, indirect_sources
from mcm.user_code.local_imports import bundle_of
from mcm.user_code.packages import installed_build

MOST_BYTES = 2**30  # They travel with every pack.
_TRIAL = """
import atexit, pickle, sys
atexit.register(print, "<ended in order>")
sys.path[:] = pickle.load(sys.stdin.buffer)
pickle.load(sys.stdin.buffer).load()
"""


def whole_bundle(main: Path, declared: Collection[str] = (), *, may_run: bool = True) -> Bundle:
    """The code is run only if it imports by other means than plain `import`, which shows no other way."""
    bundle = bundle_of(main)
    if may_run:
        _refuse_hard_exit(bundle)
    paths, installed = compiled_sources(bundle) | _declared_files(declared), set[str]()
    is_indirect = imports_indirectly(bundle)
    if is_indirect:
        sources, installed = indirect_sources(bundle, may_run=may_run)
        paths |= sources
    if not (paths or is_indirect):
        return bundle
    bundle = replace(
        bundle,
        other_files={str(path): path.read_bytes() for path in sorted(paths)},
        builds=bundle.builds | {name: installed_build(name) for name in installed},
        imports_indirectly=is_indirect,
    )
    bundle.install()
    start_afresh()  # What was loaded a moment ago may be an older helper that Python had kept.
    return bundle


def _declared_files(declared: Collection[str]) -> set[Path]:
    files: set[Path] = set()
    for path in (Path(name).absolute() for name in declared):
        if not path.exists():
            raise InputError(f"There is no {path}, which `files` lists. Give it from the study's folder.")
        inside = [file for file in path.rglob("*") if "__pycache__" not in file.parts]
        files.update(filter(Path.is_file, [path, *inside]))
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise InputError(
            "What `files` lists is over 1 GiB, too much to send with every pack. Keep it where all workers "
            "can read it, and give your class a parameter that names its version."
        )
    return files


def _refuse_hard_exit(bundle: Bundle) -> None:
    """No handler sees `os._exit`, so source that names it is first loaded in a process of its own."""
    if any(re.search(rb"\b_exit\b", text) for _, text in bundle.files.values()):
        given = pickle.dumps(sys.path) + pickle.dumps(bundle)
        trial = subprocess.run([sys.executable, "-c", _TRIAL], input=given, capture_output=True, check=False)
        if b"<ended in order>" not in trial.stdout:
            raise InputError(
                f"it called os._exit({trial.returncode}) as it was imported. Take that call out."
            )
