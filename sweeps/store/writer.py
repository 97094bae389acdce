"""Stores finished fits within seconds, in fewer and larger parts than one each."""

import threading

from sweeps.store.schema import Delivery
from sweeps.store.store import Store

_SECONDS_PER_PART = 2.0  # Also the most finished work that a crash of the driver can lose


class Writer:
    """Writes from a thread, since the caller's may be deep in the next fit. `close` writes the rest."""

    def __init__(self, store: Store) -> None:
        self._store, self._waiting = store, Delivery()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._fault: Exception | None = None
        self._thread = threading.Thread(target=self._keep_writing, name="mcm-writer")
        self._thread.start()

    def add(self, delivery: Delivery) -> None:
        with self._lock:
            self._waiting.extend(delivery)
        self._raise_fault()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._raise_fault()

    def _raise_fault(self) -> None:
        fault, self._fault = self._fault, None
        if fault is not None:
            raise fault

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_SECONDS_PER_PART)
            with self._lock:
                if not self._waiting.results:
                    continue
                delivery, self._waiting = self._waiting, Delivery()
            try:
                self._store.add(delivery)
            except Exception as error:
                self._fault = error
