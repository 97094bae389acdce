"""The progress bar of a fit."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_QUIET_SECONDS = 3

OnProgress = Callable[[float], None]


@contextmanager
def progress(title: str, verbose: bool | None) -> Iterator[OnProgress]:
    """A bar. Unless asked for, it shows only to a person, and only once a fit proves long."""
    console = Console(stderr=True)
    watched = sys.stderr.isatty() or console.is_jupyter
    delay = float("inf")
    if verbose:
        delay = 0.0
    elif verbose is None and watched:
        delay = _QUIET_SECONDS
    bar = Progress(console=console, transient=not verbose)
    task, started = bar.add_task(title, total=1), time.monotonic()

    def on_progress(share: float) -> None:
        if time.monotonic() - started >= delay:
            with warnings.catch_warnings(action="ignore"):  # Notebooks without ipywidgets
                bar.start()
        bar.update(task, completed=share)

    try:
        yield on_progress
    finally:
        if bar.live.is_started:
            bar.stop()
