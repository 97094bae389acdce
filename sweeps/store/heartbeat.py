"""A run that is going rewrites one small file in `live/`. It deletes the file when it ends."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from pydantic import TypeAdapter, ValidationError

from mcm.errors import InputError
from sweeps.store.location import Location

BEAT_SECONDS = 3.0
SILENT_SECONDS = 30  # After which a run on another machine counts as dead
_MOST_CLOCK_ERROR = 900  # In seconds. S3 refuses a machine whose clock is further off.


@dataclass(frozen=True)
class Training:
    """The fits of one entry on one dataset that workers have in hand."""

    entry: str
    dataset: str
    n_fits: int
    seconds: float  # Since the first of their packs began


@dataclass(frozen=True)
class Activity:
    n_done: int = 0
    n_fits: int = 0  # That this run has to train, as far as it knows
    seconds_left: float | None = None
    training: list[Training] = field(default_factory=list)


def _process_space() -> str:
    """Equal for two processes that are sure to see each other, which two containers or users may not."""
    link = Path("/proc/self/ns/pid")
    namespace = link.readlink() if link.exists() else ""
    return f"{socket.gethostname()} {namespace} {os.getuid()}"


@dataclass(frozen=True)
class Beat:
    run: str
    activity: Activity
    host: str = field(default_factory=socket.gethostname)
    process_space: str = field(default_factory=_process_space)
    pid: int = field(default_factory=os.getpid)
    written_at: float = field(default_factory=time.time)

    @property
    def age(self) -> float:
        return time.time() - self.written_at


_BEAT = TypeAdapter(Beat)


def write_beat(location: Location, beat: Beat) -> None:
    with suppress(InputError):  # The writer of the results tells of an outage.
        location.impatient().write(f"live/{beat.run}.json", _BEAT.dump_json(beat))


def delete_beat(location: Location, run: str) -> None:
    with suppress(InputError):
        location.delete(f"live/{run}.json")


def read_beats(location: Location) -> tuple[list[Beat], list[Beat]]:
    """The last beats of the runs that are going, and of those that were killed."""
    beats = list(filter(None, (_read(location, name) for name in location.names("live", ".json"))))
    live: list[Beat] = []
    dead: list[Beat] = []
    for beat in beats:
        if beat.process_space == _process_space():
            is_live = _has_process(beat)
        else:
            is_live = abs(beat.age) < SILENT_SECONDS or (beat is beats[-1] and _beats_again(location, beat))
        (live if is_live else dead).append(beat)
    return live, dead


def _read(location: Location, name: str) -> Beat | None:
    with suppress(InputError, ValidationError):  # Its run may just have ended.
        return _BEAT.validate_json(location.read(name))
    return None


def _has_process(beat: Beat) -> bool:
    try:
        process = psutil.Process(beat.pid)
        has_reused_id = process.create_time() > beat.written_at + BEAT_SECONDS
        return process.status() != psutil.STATUS_ZOMBIE and not has_reused_id
    except psutil.Error:
        return False


def _beats_again(location: Location, beat: Beat) -> bool:
    """A beat also looks old where two machines' clocks differ."""
    if abs(beat.age) > _MOST_CLOCK_ERROR:
        return False
    time.sleep(1.5 * BEAT_SECONDS)
    return _read(location, f"live/{beat.run}.json") != beat
