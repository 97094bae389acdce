"""Prints a store's status, once or until its runs have ended."""

import time
from contextlib import suppress

from rich.console import Console

from mcm.errors import InputError
from sweeps.reports.output.terminal import print_table
from sweeps.status.view import Status, read_status
from sweeps.store.store import Store

_LOOK_SECONDS = 2.0
_LOG_SECONDS = 30.0  # How long a log goes without a new view, if no fit has finished
_START_SECONDS = 30.0  # How long a run that was launched along with the watch may take to show


def show(status: Status, console: Console) -> None:
    for table in status.tables:
        print_table(table, console)


def watch(store: Store, console: Console) -> Status:
    """Returns the last status, in which no run is going."""
    status = _first_status(store, console)
    store.location.ride_out_outages(lambda line: console.print(line, markup=False, soft_wrap=True))
    try:
        return _follow(status, store, console)
    finally:
        store.location.patience.end()  # Or after Ctrl-C, threads that read would wait an outage out.


def _follow(status: Status, store: Store, console: Console) -> Status:
    shown, shown_at = None, 0.0
    pause = _LOOK_SECONDS
    while True:
        counts = status.tables[0]
        has_news = counts != shown or not status.is_live or time.monotonic() - shown_at > _LOG_SECONDS
        if console.is_terminal or has_news:
            console.clear()
            show(status, console)
            console.file.flush()
            shown, shown_at = counts, time.monotonic()
        if not status.is_live:
            return status
        time.sleep(pause)
        started = time.process_time()
        status = read_status(store)
        pause = max(_LOOK_SECONDS, 10 * (time.process_time() - started))  # A large store is read less often.


def _first_status(store: Store, console: Console) -> Status:
    deadline = time.monotonic() + _START_SECONDS
    has_told = False
    while time.monotonic() < deadline:
        with suppress(InputError):  # The last look below tells what is wrong.
            status = read_status(store)
            if status.is_live or status.is_complete:
                return status
        if not has_told:
            console.print(f"No run is going. Waiting up to {_START_SECONDS:g} s for one.", highlight=False)
            has_told = True
        time.sleep(_LOOK_SECONDS)
    return read_status(store)
