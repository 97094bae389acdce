"""Trains in a child process, since nothing else can end a fit that hangs in native code."""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection, Pipe

import cloudpickle
import torch

from sweeps.data.sources import Dataset
from sweeps.execution.results import failed_result
from sweeps.execution.updates import Update
from sweeps.execution.worker import run_pack_remotely
from sweeps.planning.packing import Pack
from sweeps.store.schema import Delivery


def run_pack_within(seconds: float, pack: Pack, dataset: Dataset) -> Iterator[Update]:
    """As `run_pack`, but a fit past the limit fails and the rest go on. A stack of n gets n limits."""
    while pack.fits:
        finished: set[str] = set()
        lost, reason = yield from _watch(seconds, pack, dataset, finished)
        failed = [fit for fit in pack.fits if fit.key in lost and fit.key not in finished]
        yield Update(Delivery([failed_result(pack.method, fit, reason) for fit in failed]))
        pack = replace(pack, fits=[fit for fit in pack.fits if fit.key not in finished | lost])


def _watch(
    seconds: float, pack: Pack, dataset: Dataset, finished: set[str]
) -> Generator[Update, None, tuple[set[str], str]]:
    """Passes updates on until the child is done, dead or late. Returns the keys cut short, and why."""
    process, connection = _child()
    training: set[str] = set()
    deadline, done = 0.0, False
    try:
        connection.send_bytes(cloudpickle.dumps((pack, dataset)))  # Methods hold lambdas.
        while connection.poll(max(0.0, deadline - time.monotonic()) if training else None):
            if done := (update := connection.recv()) is None:
                return set(), ""
            if update.started:
                training, deadline = set(update.started), time.monotonic() + seconds * len(update.started)
            finished |= {result.key for result in update.delivery.results}
            training -= finished
            yield update
        return training, f"TimeoutError: not finished after {seconds:g} s. Raise --timeout."
    except (EOFError, ConnectionError):
        reason = f"Its process died with status {process.wait()}. It may have run out of memory or crashed."
        return training or {fit.key for fit in pack.fits}, reason
    finally:
        if not done:
            _child.cache_clear()
            _end(process, connection)


@cache
def _child() -> tuple[subprocess.Popen[bytes], Connection]:
    """It serves pack after pack, as starting one takes seconds."""
    ours, theirs = Pipe()
    with theirs:
        # Not multiprocessing, which would run the user's script again.
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(theirs.fileno()), str(torch.get_num_threads())],
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
        )
    atexit.register(_end, process, ours)
    return process, ours


def _end(process: subprocess.Popen[bytes], connection: Connection) -> None:
    process.kill()
    process.wait()
    connection.close()


def _serve(connection: Connection) -> None:
    def follow_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends this process.
    threading.Thread(target=follow_parent, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            for update in run_pack_remotely(*connection.recv()):
                connection.send(update)
            connection.send(None)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    _serve(Connection(int(sys.argv[1])))
