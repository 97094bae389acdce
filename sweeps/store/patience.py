"""Rides out an outage of the store."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from mcm.errors import InputError

Answer = TypeVar("Answer")

_PAUSE_SECONDS = 1.0  # Between tries
_NOTICE_SECONDS = 60  # Between lines for the user


class Patience:
    """How long a call that fails is tried again. Several threads may share one."""

    def __init__(self, seconds: float = 0, say: Callable[[str], None] = print) -> None:
        self._seconds = seconds
        self._say = say
        self._told_at = -float("inf")
        self._has_ended = threading.Event()

    def end(self) -> None:
        """From now on each call has one try. Those that are waiting stop."""
        self._has_ended.set()

    def persist(self, call: Callable[[], Answer]) -> Answer:
        deadline = time.monotonic() + self._seconds
        while True:
            try:
                return call()
            except InputError as error:
                if isinstance(error.__cause__, FileNotFoundError):  # That is an answer, not an outage.
                    raise
                if time.monotonic() >= deadline:
                    self.end()
                if self._has_ended.wait(_PAUSE_SECONDS):
                    raise
                self._tell(error, seconds_left=deadline - time.monotonic())

    def _tell(self, error: InputError, seconds_left: float) -> None:
        if seconds_left > _NOTICE_SECONDS and time.monotonic() - self._told_at > _NOTICE_SECONDS:
            self._told_at = time.monotonic()
            self._say(f"{error} Trying again for {seconds_left / 60:.0f} more minutes. Nothing is lost yet.")
