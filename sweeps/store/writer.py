"""Stores finished fits within seconds, in fewer and larger parts than one each."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Sized
from typing import Self

from mcm.errors import InputError
from sweeps.store.records import RunRecord
from sweeps.store.schema import Delivery
from sweeps.store.store import Store

_SECONDS_PER_PART = 2.0  # Also the most finished work that a crash of the driver can lose
_SECONDS_PER_RECORD = 5.0


class Writer:
    """Writes from a thread, so that training goes on during an outage. Leaving it writes the rest."""

    def __init__(
        self, store: Store, record: RunRecord, planned: Sized, on_stored: Callable[[Delivery], None]
    ) -> None:
        """Start the thread.

        Args:
            store: Where to write.
            record: The run's. It is written again whenever `planned` has grown.
            planned: The fits that the run knows of.
            on_stored: Is called in the thread, with fits that are safe.
        """
        self._store = store
        self._record = record
        self._planned = planned
        self._on_stored = on_stored
        self._waiting = Delivery()
        self._lock = threading.Lock()
        self._is_closing = threading.Event()
        self._has_stopped = threading.Event()
        self._fault: Exception | None = None
        threading.Thread(target=self._work, args=[len(planned)], name="mcm-writer").start()

    def add(self, delivery: Delivery) -> None:
        with self._lock:
            self._waiting.extend(delivery)
        if self._fault is not None:
            raise self._fault

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        patience = self._store.location.patience
        if kind is KeyboardInterrupt:
            patience.end()
        self._is_closing.set()
        try:
            self._has_stopped.wait()
        except KeyboardInterrupt:
            patience.end()
            self._has_stopped.wait()
            raise
        finally:
            if self._fault is not None:
                raise self._with_rescue(self._fault)

    def _work(self, n_recorded: int) -> None:
        recorded_at = time.monotonic()
        try:
            while not self._is_closing.wait(_SECONDS_PER_PART):
                self._write_part()
                if len(self._planned) > n_recorded and time.monotonic() - recorded_at > _SECONDS_PER_RECORD:
                    n_recorded = len(self._planned)
                    self._store.write_run(self._record)
                    recorded_at = time.monotonic()
            self._write_part()
            self._store.write_run(self._record)
        except Exception as error:
            self._fault = error
        finally:
            self._has_stopped.set()

    def _write_part(self) -> None:
        with self._lock:
            if not self._waiting.results:
                return
            delivery, self._waiting = self._waiting, Delivery()
        try:
            self._store.add(delivery)
        except Exception:
            with self._lock:
                self._waiting.extend(delivery)
            raise
        self._on_stored(delivery)

    def _with_rescue(self, fault: Exception) -> Exception:
        """Put the fits that the store did not take on this machine's disk, and say where."""
        if not (isinstance(fault, InputError) and self._waiting.results):
            return fault
        folder = tempfile.mkdtemp(prefix="mcm-unstored-")
        try:
            Store(folder).add(self._waiting)
        except InputError:
            shutil.rmtree(folder)
            return fault
        return InputError(
            f"{fault} The fits that could not be stored ({len(self._waiting.results):,}) are in {folder}. "
            f"Copy what it holds into {self._store.location.text}, or the next run trains them again."
        )
