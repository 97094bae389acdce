"""Gives a fit the very files that its key was made from, wherever it runs and whatever was edited since."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mcm.errors import InputError
from mcm.user_code.bundle import COPIES_VARIABLE, Bundle
from mcm.user_code.fresh import process_restored, start_afresh
from mcm.user_code.indirect_imports import files_run, users_files


class Placement:
    def __init__(self, bundles: Collection[Bundle]) -> None:
        self._bundles = bundles
        self._sources = {path: text for bundle in bundles for path, text in bundle.files.values()}
        self._others = {path: content for bundle in bundles for path, content in bundle.other_files.items()}
        self._root = ""
        self._run: set[Path] = set()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Work in the driver's folder or, if the files there are not the same, among copies of them."""
        with ExitStack() as stack:
            folder = next((bundle.folder for bundle in self._bundles), ".")
            if self._changed_file():
                self._root = stack.enter_context(TemporaryDirectory(prefix="mcm-files-"))
                for path, content in (self._sources | self._others).items():
                    Path(self._root + path).parent.mkdir(parents=True, exist_ok=True)
                    Path(self._root + path).write_bytes(content)
                Path(self._root + folder).mkdir(parents=True, exist_ok=True)
            stack.enter_context(process_restored())
            os.environ[COPIES_VARIABLE] = self._root
            if Path(self._root + folder).is_dir():
                os.chdir(self._root + folder)
            for bundle in self._bundles:
                bundle.install()
            start_afresh()
            stack.callback(start_afresh)
            if any(bundle.imports_indirectly for bundle in self._bundles):
                self._run = stack.enter_context(files_run())
            yield

    def verify(self) -> None:
        """Before a result is given out, make sure that nothing decided it which is not in its key."""
        known = self._sources | self._others
        for path in map(str, users_files(self._run)):
            original = path.removeprefix(self._root)
            if original not in known:
                raise InputError(
                    f"It ran {original}, which could not be foreseen, so an edit there would go unnoticed. "
                    "List that file, or its folder, under `files:` in the study's entry."
                )
            if original in self._others and Path(path).read_bytes() != known[original]:
                raise InputError(f"{original} changed during the run. Run the study again.")
        if changed := self._changed_file():
            raise InputError(f"{changed} changed during the fit. Run the study again, and leave it as it is.")

    def _changed_file(self) -> str | None:
        for path, content in self._others.items():
            here = Path(self._root + path)
            if not (here.is_file() and here.read_bytes() == content):
                return path
        return None
