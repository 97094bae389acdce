"""Keeps a run's heartbeat going in the store."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sweeps.store.heartbeat import BEAT_SECONDS, Activity, Beat, delete_beat, write_beat
from sweeps.store.location import Location


class Pulse:
    """What a run's heartbeat tells."""

    def __init__(self) -> None:
        self.activity: Callable[[], Activity] = Activity


@contextmanager
def beating(location: Location, run: str) -> Iterator[Pulse]:
    pulse = Pulse()

    def beat() -> None:
        write_beat(location, Beat(run, pulse.activity()))

    try:
        beat()
        with repeating(beat, lambda: BEAT_SECONDS):
            yield pulse
    except KeyboardInterrupt:
        location.patience.end()
        raise
    finally:
        delete_beat(location, run)


@contextmanager
def repeating(action: Callable[[], None], pause: Callable[[], float]) -> Iterator[None]:
    """In a thread, since the caller's may be deep in a fit."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(pause()):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
