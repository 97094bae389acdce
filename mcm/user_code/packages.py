"""Tells installed packages from a user's own files, and says which release of one is installed."""

import hashlib
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution, packages_distributions
from pathlib import Path


def is_installed(path: Path) -> bool:
    in_packages = "site-packages" in path.parts or "dist-packages" in path.parts
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def installed_version(top: str) -> str:
    """Of the distributions that provide this top-level module."""
    return "+".join(distribution(name).version for name in _providers(top))


def installed_build(top: str) -> str:
    """The version, and for a package from a folder or from git its contents, which change without it."""
    build = installed_version(top)
    for provider in map(distribution, _providers(top)):
        if provider.read_text("direct_url.json"):
            hashes = [file.hash.value for file in provider.files or () if file.hash and file.parts[0] == top]
            build += "-" + hashlib.sha256(repr(sorted(hashes)).encode()).hexdigest()
    return build


def _providers(top: str) -> list[str]:
    # Installing changes a folder's time, also in the middle of a notebook's life.
    folders = [Path(entry) for entry in sys.path if is_installed(Path(entry)) and Path(entry).is_dir()]
    state = tuple((folder, folder.stat().st_mtime_ns) for folder in folders)
    return sorted(set(_distributions(state).get(top, ())))


@cache
def _distributions(state: object) -> Mapping[str, list[str]]:
    """By top-level module. It reads every package's list of files, and so is done once for a `state`."""
    return packages_distributions()
