"""Shows that a run is going: as a bar on a terminal, or as lines in a log."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.execution.progress import Progress
from sweeps.execution.pulse import repeating
from sweeps.reports.wording import duration
from sweeps.status.wording import progress_text, training_text

# A log gets a line after each tenth of the time so far, but within these seconds.
_LEAST_LINE_SECONDS, _MOST_LINE_SECONDS = 5.0, 60.0


def showing(progress: Progress, console: Console) -> AbstractContextManager[object]:
    if console.is_terminal or console.is_jupyter:
        return _bar(progress, console)
    return _lines(progress, console)


def _bar(progress: Progress, console: Console) -> Live:
    started = time.monotonic()

    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 1))
        row.add_row(
            ProgressBar(total=1, completed=progress.share_done, width=30),
            Text(f"{duration(time.monotonic() - started)}: {progress_text(progress.activity())}"),
        )
        return row

    return Live(get_renderable=draw, console=console, refresh_per_second=1)


@contextmanager
def _lines(progress: Progress, console: Console) -> Iterator[None]:
    started = time.monotonic()

    def print_line() -> None:
        activity = progress.activity()
        line = f"{duration(time.monotonic() - started)}: {progress_text(activity)}"
        console.print(Text(f"{line} {training_text(activity)}".rstrip()), soft_wrap=True)

    def pause() -> float:
        return min(_MOST_LINE_SECONDS, max(_LEAST_LINE_SECONDS, (time.monotonic() - started) / 10))

    with repeating(print_line, pause):
        yield
    print_line()
