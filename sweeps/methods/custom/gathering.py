"""Finds the local source that a detector's file imports, by reading it and not by running it."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from sweeps.methods.custom.bundle import Bundle

_ALWAYS_THERE = (*sys.stdlib_module_names, "mcm", "sweeps", "__main__")
_distributions = cache(packages_distributions)


def installed_version(top: str) -> str:
    """Of the distributions that provide this top-level module."""
    return "+".join(version(name) for name in sorted(set(_distributions().get(top, ()))))


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def gather(main: Path) -> Bundle:
    main = Path(os.path.abspath(main))  # noqa: PTH100 (a link keeps its own name and neighbours)
    sources: dict[Path, bytes] = {}
    homes: dict[str, Path] = {}  # Where each local top-level name leads, without ".py"
    installed: set[str] = set()
    waiting = [main]
    while waiting:
        path = waiting.pop()
        if path in sources:
            continue
        sources[path] = path.read_bytes()
        for level, steps in _imports(sources[path], path):
            if level:
                home = path.parents[min(level, len(path.parents)) - 1]
            elif found := homes.get(steps[0]) or _local_home(steps[0], main):
                home = homes[steps.pop(0)] = found
            else:
                installed |= {steps[0]} - {*_ALWAYS_THERE}
                continue
            stems = [home.joinpath(*steps[:depth]) for depth in range(len(steps) + 1)]
            waiting += filter(
                None, [_package_file(home) if level else _file_of(home), *map(_file_of, stems[1:])]
            )

    root = Path(os.path.commonpath([path.parent for path in [*sources, *homes.values()]]))

    def dotted(stem: Path) -> str:
        return "".join(f".{step.replace('.', '-')}" for step in stem.relative_to(root).parts)

    def module_of(path: Path) -> str:
        return dotted(path.parent if path.name == "__init__.py" else path.with_suffix(""))

    return Bundle(
        main=module_of(main),
        files={module_of(path): (str(path), source) for path, source in sources.items()},
        homes={name: dotted(home) for name, home in homes.items()},
        installed=frozenset(installed),
        # A single file is keyed by its text alone, as it always was.
        versions={name: installed_version(name) for name in sorted(installed) if len(sources) > 1},
    )


def _imports(source: bytes, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each import's leading dots and names, also inside functions. An imported name may be a module."""
    for node in ast.walk(ast.parse(source, str(path))):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)


def _package_file(folder: Path) -> Path | None:
    return folder / "__init__.py" if (folder / "__init__.py").is_file() else None


def _file_of(stem: Path) -> Path | None:
    plain = stem.with_name(f"{stem.name}.py")
    return _package_file(stem) or (plain if plain.is_file() else None)


def _local_home(top: str, main: Path) -> Path | None:
    """Where `import top` leads, unless that is an installed package."""
    if top in _ALWAYS_THERE:
        return None
    spec = find_spec(top) if top not in sys.modules or getattr(sys.modules[top], "__spec__", None) else None
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    on_path = Path(places[0]).absolute() if places and places[0] else None
    if on_path and is_installed(on_path):  # Only a neighbour comes before it, as it would for a script.
        return main.parent / top if _file_of(main.parent / top) not in (None, main) else None
    # Beside the file, or beside a folder that holds it: wherever its author would start Python.
    for folder in main.parents:
        if _file_of(folder / top) or any((folder / top).rglob("*.py")):
            return folder / top
        if folder == Path.cwd():
            break
    if on_path is None:
        return None
    compiled = any(file.name.endswith((*EXTENSION_SUFFIXES,)) for file in [on_path, *on_path.rglob("*")])
    return None if compiled else on_path.with_name(top)
