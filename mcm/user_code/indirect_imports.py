"""Finds the source that a user's code reaches through `sys.path`, `importlib`, `runpy` or `exec`.

A key is needed before any fit has run. So this goes by what loading the code does, and by the names in its
text, and errs towards too many files. A fit that runs a file which was missed here fails; see placing.py.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from mcm.user_code.bundle import Bundle
from mcm.user_code.fresh import process_restored, start_afresh
from mcm.user_code.local_imports import (
    ALWAYS_THERE,
    files_along,
    imports_in,
    package_file,
    place_on_the_path,
    whole_path,
)
from mcm.user_code.packages import is_installed

_CHANGES_THE_PATH = re.compile(rb"\bsys\.path\b|\bfrom sys import\b.*\bpath\b|\baddsitedir\b")
_LOADERS = {"import_module", "__import__", "run_module", "run_path", "spec_from_file_location", "exec"}
_LOADERS |= {"SourceFileLoader", "resolve_name", "load_source", "locate"}
_LONGEST_NAME = 200
_OWN_FOLDERS = [Path(__file__).parents[2] / package for package in ("mcm", "sweeps")]
_recordings: list[set[Path]] = []


def imports_indirectly(bundle: Bundle) -> bool:
    return any(_CHANGES_THE_PATH.search(text) or _loader_calls(text) for _, text in bundle.files.values())


def indirect_sources(bundle: Bundle, *, may_run: bool) -> tuple[set[Path], set[str]]:
    """The local files that are not among the bundle's own, and the installed top-level modules."""
    own = {Path(path) for path, _ in bundle.files.values()}
    start_afresh()
    invalidate_caches()  # Python remembers where a relative folder led from another working folder.
    with process_restored(), files_run() as run:
        path_before = set(sys.path)
        if may_run:
            bundle.load()
        folders = {whole_path(entry) for entry in map(str, sys.path) if entry not in path_before}
    found = users_files(run)
    folders.add(Path(bundle.files[bundle.main][0]).parent)

    installed: set[str] = set()
    while True:  # A file may add a folder, in which an earlier file's import then finds more.
        n_known = len(found), len(folders)
        for file in own | found:
            if file.suffix == ".py":
                found |= _reached_from(file, folders, installed)
        if (len(found), len(folders)) == n_known:
            return found - own, installed


def compiled_sources(bundle: Bundle) -> set[Path]:
    """The files of the compiled modules that it imports from elsewhere than an installed package."""
    places = [place_on_the_path(top) for top, version in bundle.versions.items() if not version]
    return {file for place in places if place and not is_installed(place) for file in _code_in(place)}


def _reached_from(file: Path, folders: set[Path], installed: set[str]) -> set[Path]:
    """What the file's text may lead to. It adds to `folders` and `installed`."""
    text = file.read_bytes()
    reached: set[Path | None] = set()
    modules = []
    for n_dots, names in imports_in(text, file):
        if n_dots > 0:
            package = file.parents[min(n_dots, len(file.parents)) - 1]
            reached |= {package_file(package), *files_along(package, names)}
        else:
            modules.append(names)

    calls = _loader_calls(text)
    words = _words_in(text) if calls or _CHANGES_THE_PATH.search(text) else set()
    named = _places(words, [Path.cwd(), *file.parents[:3]])
    named |= _places(words, filter(Path.is_dir, named))  # As in ROOT / "third_party" / "lib"
    named_folders = set(filter(Path.is_dir, named))
    if _CHANGES_THE_PATH.search(text):
        folders |= named_folders
    if calls:
        reached |= {place for place in named if place.suffix == ".py" and place.is_file()}
        modules += [word.strip(".").split(".") for word in words if re.fullmatch(r"\.*\w[\w.]*", word)]
    if any(not (call.args and isinstance(call.args[0], ast.Constant)) for call in calls):
        # The name is worked out, perhaps from a parameter, so it may be any module there.
        packages = _places({re.split(r"[.{%]", word)[0] for word in words}, folders)
        for folder in folders | named_folders | packages:
            reached.update(folder.glob("*.py"))
        stems = tuple(filter(str.isidentifier, words))
        for folder in filter(_is_users, map(whole_path, sys.path)):  # Here, only those that it partly names
            reached.update(file for file in folder.glob("*.py") if file.name.startswith(stems))

    for names in modules:
        if names[0] not in ALWAYS_THERE:
            on_path = place_on_the_path(names[0])
            if on_path and is_installed(on_path):
                installed.add(names[0])
            for folder in folders | ({on_path.parent} if on_path else set()):
                reached.update(files_along(folder, names))
    return {path for path in reached if path and _is_users(path) and _is_source(path)}


def _loader_calls(text: bytes) -> list[ast.Call]:
    calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] in _LOADERS]


def _words_in(text: bytes) -> set[str]:
    """The string constants that could be the name of a file, a folder or a module."""
    constants = [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    texts = [value for value in constants if isinstance(value, str)]
    return {word for word in texts if word.isprintable() and len(word.encode()) < _LONGEST_NAME}


def _places(words: set[str], starts: Iterable[Path]) -> set[Path]:
    spellings = {spelling for word in words for spelling in (word, word.lstrip("/")) if spelling.strip("/")}
    candidates = {whole_path(start / spelling) for start in starts for spelling in spellings}
    return {place for place in candidates if os.access(place, os.R_OK)}


def _code_in(place: Path) -> list[Path]:
    endings = (".py", *EXTENSION_SUFFIXES)
    return [file for file in [place, *place.rglob("*")] if file.name.endswith(endings)]


def _is_source(path: Path) -> bool:
    """A neighbour that Python cannot read is nobody's import."""
    try:
        ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return False
    return True


def _is_users(path: Path) -> bool:
    is_generated = any(part == ".cache" or part.startswith("torchinductor") for part in path.parts)
    return not (is_generated or is_installed(path) or any(map(path.is_relative_to, _OWN_FOLDERS)))


def users_files(paths: Iterable[Path]) -> set[Path]:
    return {path for path in set(paths) if _is_users(path) and path.is_file()}


@contextmanager
def files_run() -> Iterator[set[Path]]:
    """Gives a set that gains each file that Python runs in the block."""
    _start_listening()
    _recordings.append(set())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


@cache
def _start_listening() -> None:
    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and _recordings:
            _recordings[-1].add(whole_path(getattr(arguments[0], "co_filename", "")))

    sys.addaudithook(listen)
