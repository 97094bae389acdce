"""Finds the local source that a user's file imports, by reading it and not by running it."""

import ast
import os
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

from mcm.user_code.bundle import Bundle
from mcm.user_code.packages import installed_build, installed_version, is_installed

ALWAYS_THERE = {*sys.stdlib_module_names, "mcm", "sweeps", "__main__"}


def whole_path(path: str | Path) -> Path:
    """Absolute and without "..". A link keeps its own name and neighbours."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def bundle_of(main: Path) -> Bundle:
    """That file, and every local file that it imports, directly or not."""
    main = whole_path(main)
    sources: dict[Path, bytes] = {}
    homes: dict[str, Path] = {}  # Where each local top-level name leads, without ".py"
    installed: set[str] = set()
    waiting = [main]
    while waiting:
        path = waiting.pop()
        if path in sources:
            continue
        sources[path] = path.read_bytes()
        for n_dots, names in imports_in(sources[path], path):
            if n_dots > 0:
                folder = path.parents[min(n_dots, len(path.parents)) - 1]
                files = [package_file(folder), *files_along(folder, names)]
            else:
                top = names[0]
                home = homes.get(top) or _local_home(top, main)
                if home is None:
                    installed.add(top)
                    continue
                homes[top] = home
                files = [_file_of(home), *files_along(home, names[1:])]
            waiting += [file for file in files if file is not None]
    return _bundle(main, sources, homes, installed - ALWAYS_THERE)


def _bundle(main: Path, sources: dict[Path, bytes], homes: dict[str, Path], installed: set[str]) -> Bundle:
    root = Path(os.path.commonpath([path.parent for path in [*sources, *homes.values()]]))

    def dotted(stem: Path) -> str:
        return "".join(f".{step.replace('.', '-')}" for step in stem.relative_to(root).parts)

    def module_of(path: Path) -> str:
        return dotted(path.parent if path.name == "__init__.py" else path.with_suffix(""))

    return Bundle(
        main=module_of(main),
        files={module_of(path): (str(path), source) for path, source in sources.items()},
        homes={name: dotted(home) for name, home in homes.items()},
        versions={name: installed_version(name) for name in sorted(installed)},
        builds={name: installed_build(name) for name in installed},
        folder=str(Path.cwd()),
    )


def imports_in(source: bytes, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each import's leading dots and names, also inside functions. An imported name may be a module."""
    for node in ast.walk(ast.parse(source, str(path))):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield 0, alias.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            for alias in node.names:
                yield node.level, [*package, alias.name]


def package_file(folder: Path) -> Path | None:
    file = folder / "__init__.py"
    return file if file.is_file() else None


def _file_of(stem: Path) -> Path | None:
    plain = stem.with_name(f"{stem.name}.py")
    return package_file(stem) or (plain if plain.is_file() else None)


def files_along(folder: Path, names: list[str]) -> list[Path | None]:
    """For `a.b.c`, the files of `a`, `a.b` and `a.b.c`."""
    return [_file_of(folder.joinpath(*names[:depth])) for depth in range(1, len(names) + 1)]


def place_on_the_path(top: str) -> Path | None:
    """The file or folder that Python itself would import."""
    if top in sys.modules and getattr(sys.modules[top], "__spec__", None) is None:
        return None  # `find_spec` would raise.
    spec = find_spec(top)
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(place).absolute() if place else None


def _local_home(top: str, main: Path) -> Path | None:
    """Where `import top` leads, unless that is an installed package."""
    if top in ALWAYS_THERE:
        return None
    on_path = place_on_the_path(top)
    if on_path is not None and is_installed(on_path):
        # Only a neighbour comes before it, as it would for a script.
        neighbour = _file_of(main.parent / top)
        return None if neighbour in (None, main) else main.parent / top
    # Beside the file, or beside a folder that holds it: wherever its author would start Python.
    for folder in main.parents:
        if _file_of(folder / top) or any((folder / top).rglob("*.py")):
            return folder / top
        if folder == Path.cwd():
            break
    if on_path is None:
        return None
    is_compiled = any(
        file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in [on_path, *on_path.rglob("*")]
    )
    return None if is_compiled else on_path.with_name(top)
