"""The clock of `--timeout`. It runs in the parent, and stops while the child says that it is importing."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import _bootstrap
from multiprocessing.connection import Connection
from typing import Any

from sweeps.execution.process_settings import replaced
from sweeps.execution.updates import Update

_MOST_IMPORT_SECONDS = 600  # An import may hang too.
_LONGEST_POLL_SECONDS = 86_400  # The system's poll refuses much more.
# What the child sends besides updates
_IMPORTING = "importing"
_IMPORTED = "imported"
PACK_DONE = "done"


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


def updates_in_time(connection: Connection, clock: Clock) -> Iterator[Update]:
    """Those of one pack. Raises `TimeoutError` when the clock runs out."""
    while clock.left > 0:
        started = time.monotonic()
        has_message = connection.poll(min(clock.left, _LONGEST_POLL_SECONDS))
        clock.spend(time.monotonic() - started)
        if has_message:
            message = connection.recv()
            if isinstance(message, Update):
                yield message
            elif message == PACK_DONE:
                return
            else:
                clock.importing = message == _IMPORTING
    raise TimeoutError


@contextmanager
def imports_announced(connection: Connection) -> Iterator[None]:
    """Libraries load much of themselves at first use: torch's optimisers, for one, take seconds to.

    Every form of import passes through the function that is replaced here. No public hook sees one end.
    """
    load = vars(_bootstrap)["_find_and_load"]
    trainer = (os.getpid(), threading.get_ident())

    def announced(name: str, *arguments: Any) -> Any:
        if name in sys.modules or (os.getpid(), threading.get_ident()) != trainer:
            return load(name, *arguments)
        with replaced(_bootstrap, "_find_and_load", load):  # What it imports in turn is part of it.
            connection.send(_IMPORTING)
            try:
                return load(name, *arguments)
            finally:
                connection.send(_IMPORTED)

    with replaced(_bootstrap, "_find_and_load", announced):
        yield
