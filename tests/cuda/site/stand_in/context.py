"""What CUDA keeps for a process: the current stream, cuBLAS's workspaces, and an error that never clears."""

import fcntl
import os
import weakref
from contextlib import contextmanager
from pathlib import Path

import torch

# A folder of lock files, one for each card. Setting it puts the cards in exclusive-process mode.
EXCLUSIVE_MODE = "STAND_IN_EXCLUSIVE_MODE"
# A file. Setting it makes every replay an illegal access, and each process that meets one is noted there.
FAULTY_REPLAYS = "STAND_IN_FAULTY_REPLAYS"


class Stream:
    def __init__(self, device=None):
        require_visible()

    def wait_stream(self, other):
        """Nothing is queued: every operation has finished when it returns."""


class Workspace:
    """cuBLAS's scratch memory for one stream. A graph holds its address, but does not keep it alive."""

    def __init__(self, capturing_graph):
        self.released = False
        # What is allocated during a capture lies in that graph's pool, which lasts as long as the graph.
        self._pool = weakref.ref(capturing_graph) if capturing_graph else None

    @property
    def is_mapped(self):
        in_live_pool = self._pool is not None and self._pool() is not None
        return in_live_pool or not self.released


_DEFAULT_STREAM = object.__new__(Stream)
_streams = [_DEFAULT_STREAM]  # The last is the current one.
_workspaces = {}  # By stream
_sticky_errors = []
_card_locks = []


def restart():
    """As in a new process."""
    del _streams[1:]
    _workspaces.clear()
    _sticky_errors.clear()
    while _card_locks:
        _card_locks.pop().close()


def visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def require_visible():
    if not visible():
        raise RuntimeError("No CUDA GPUs are available")


def require_working():
    """Every kernel, copy and wait begins here."""
    if _sticky_errors:
        raise torch.AcceleratorError(_sticky_errors[0])
    if EXCLUSIVE_MODE in os.environ and not _card_locks:
        _claim_card()


def _claim_card():
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    lock = Path(os.environ[EXCLUSIVE_MODE], f"card-{card}").open("w")  # noqa: SIM115  Held until the end
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise torch.AcceleratorError(
            "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
        ) from None
    _card_locks.append(lock)


def illegal_access():
    _sticky_errors.append("CUDA error: an illegal memory access was encountered")
    require_working()


def fail_if_replays_are_faulty():
    if FAULTY_REPLAYS in os.environ:
        with Path(os.environ[FAULTY_REPLAYS]).open("a") as victims:
            print(os.getpid(), file=victims)
        illegal_access()


def current_stream(device=None):
    require_visible()
    return _streams[-1]


@contextmanager
def on_stream(stream):
    _streams.append(stream)
    try:
        yield
    finally:
        _streams.pop()


def workspace(capturing_graph):
    """The current stream's, which its first matrix product allocates."""
    stream = _streams[-1]
    if stream not in _workspaces:
        _workspaces[stream] = Workspace(capturing_graph)
    return _workspaces[stream]


def release_workspace(stream):
    if stream in _workspaces:
        _workspaces.pop(stream).released = True


def release_all_workspaces():
    for stream in list(_workspaces):
        release_workspace(stream)
