"""Trains in a child process, since nothing else can end a fit that hangs in native code.

Process pools such as loky's and pebble's do not fit: they return one result for a call, and fix its time
limit beforehand. Here results come fit by fit, and the clock restarts for each and stops for imports.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

import cloudpickle
import torch

from sweeps.data.sources import Dataset
from sweeps.execution.fit_clock import PACK_DONE, Clock, imports_announced, updates_in_time
from sweeps.execution.results import failed_result
from sweeps.execution.updates import Update
from sweeps.execution.worker import run_pack_remotely
from sweeps.planning.packing import Pack
from sweeps.store.schema import Delivery


class Child:
    """One process serves pack after pack, as starting one takes seconds. It starts when it is needed."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run_pack(self, pack: Pack, dataset: Dataset, seconds: float | None) -> Generator[Update, None, None]:
        """As `worker.run_pack`, but a fit that is late or ends its process fails, and the rest go on.

        Args:
            pack: What to train.
            dataset: The pack's dataset.
            seconds: The limit for one fit, or None. A stack of n fits gets n limits.
        """
        pack = replace(pack, threads=pack.threads or torch.get_num_threads())
        while pack.fits:
            pack = yield from self._watch(pack, dataset, seconds or float("inf"))

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            process.kill()
            process.wait()
            connection.close()

    def _watch(self, pack: Pack, dataset: Dataset, seconds: float) -> Generator[Update, None, Pack]:
        """Pass updates on until the child is done, dead or late. Returns what a new child must train."""
        self._running = self._running or _start()
        process, connection = self._running
        unfinished = {fit.key: fit for fit in pack.fits}
        training: set[str] = set()
        clock = Clock()
        can_serve_again = False
        try:
            connection.send_bytes(cloudpickle.dumps((pack, dataset)))  # Methods hold lambdas.
            for update in updates_in_time(connection, clock):
                if update.started:
                    training = set(update.started)
                    clock.restart(seconds * len(training))
                for result in update.delivery.results:
                    training.discard(result.key)
                    del unfinished[result.key]
                if not training:
                    clock.restart(float("inf"))
                yield update
                if update.gpu_fault:
                    break
            else:
                can_serve_again = True
            return replace(pack, fits=[])
        except TimeoutError:
            reason = f"TimeoutError: not finished after {seconds:g} s. Raise --timeout."
        except (EOFError, ConnectionError):
            status = process.wait()
            reason = f"Its process died with status {status}. It may have run out of memory or crashed."
        finally:
            if not can_serve_again:
                self.close()
        lost = [unfinished.pop(key) for key in training or list(unfinished)]
        yield Update(Delivery([failed_result(pack.method, fit, reason) for fit in lost]))
        return replace(pack, fits=list(unfinished.values()))


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        # Not multiprocessing, which would run the user's script again.
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
        )
    return process, ours


def _serve(connection: Connection) -> None:
    def follow_parent(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends this process.
    threading.Thread(target=follow_parent, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, ConnectionError), imports_announced(connection):
        while True:
            for update in run_pack_remotely(*connection.recv()):
                # `send` would pass a checkpoint's tensors as shared memory, which the parent cannot open.
                connection.send_bytes(pickle.dumps(update))
            connection.send(PACK_DONE)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
