"""Trains in a child process. Nothing else contains a fit that hangs, ends its process or swallows a signal.

Process pools such as loky's and pebble's do not fit: they return one result for a call, and fix its time
limit beforehand. Here results come fit by fit, and the clock restarts for each and stops for imports.
"""

import codecs
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Pipe, wait

import cloudpickle
import psutil
import torch

from sweeps.data.sources import Dataset
from sweeps.execution.fit_clock import Clock
from sweeps.execution.results import failed_result, with_printed
from sweeps.execution.updates import Update
from sweeps.fits import Fit
from sweeps.planning.packing import Pack
from sweeps.store.schema import Delivery, Result

_KEPT_CHARACTERS = 2**16  # More than is stored, so that no secret is cut in two before it is scrubbed
# A process that a fit forked keeps the pipes open, so the child's death may not show there.
_POLL_SECONDS = 1


@dataclass(frozen=True)
class _Loss:
    fits: list[Fit]  # Those that were training
    not_begun: list[Fit]
    status: int | None  # With which the process died. None if it was late.
    printed: str

    def result(self, pack: Pack, fit: Fit, seconds: float | None) -> Result:
        if self.status is None:
            reason = f"TimeoutError: not finished after {seconds:g} s. Raise --timeout."
        else:
            reason = f"Its process died with status {self.status}. It may have run out of memory or crashed."
        return with_printed(failed_result(pack.method, fit, reason), fit, self.printed)


class Child:
    """One process serves pack after pack, as starting one takes seconds. It starts when it is needed."""

    def __init__(self, echo: Callable[[str], object] = lambda text: None) -> None:
        """`echo` gets what the fits print, as they print it."""
        self._echo = echo
        self._process: _Process | None = None

    def run_pack(self, pack: Pack, dataset: Dataset, seconds: float | None) -> Generator[Update, None, None]:
        """As `worker.run_pack`, but a fit that is late or ends its process fails, and the rest go on.

        Args:
            pack: What to train.
            dataset: The pack's dataset.
            seconds: The limit for one fit, or None. A stack of n fits gets n limits.
        """
        pack = replace(pack, threads=pack.threads or torch.get_num_threads())
        waiting = [(pack, False)]
        while waiting:
            pack, is_retry = waiting.pop()
            loss = yield from self._watch(pack, dataset, seconds or float("inf"))
            if loss is None:
                continue
            if loss.not_begun:
                waiting.append((pack.part(loss.not_begun), False))
            # A crash may be one member's fault, and the system kills whoever is large when memory is short.
            may_be_blameless = loss.status is not None and (
                len(loss.fits) > 1 or loss.status == -signal.SIGKILL
            )
            if may_be_blameless and not is_retry:
                waiting += [(pack.part([fit]), True) for fit in loss.fits]
            else:
                yield Update(Delivery([loss.result(pack, fit, seconds) for fit in loss.fits]))

    def close(self) -> None:
        if self._process:
            process, self._process = self._process, None
            process.end()

    def _watch(self, pack: Pack, dataset: Dataset, seconds: float) -> Generator[Update, None, _Loss | None]:
        """Pass updates on until the child is done, dead or late."""
        process = self._process = self._process or _Process(self._echo)
        unfinished = {fit.key: fit for fit in pack.fits}
        training: set[str] = set()
        clock = Clock()
        can_serve_again = False
        try:
            for update in process.updates(pack, dataset, clock):
                if update.started:
                    training, process.printed = set(update.started), ""
                    clock.restart(seconds * len(training))
                for position, result in enumerate(update.delivery.results):
                    fit = unfinished.pop(result.key)
                    if result.key in training:
                        training.remove(result.key)
                        update.delivery.results[position] = with_printed(result, fit, process.printed)
                if not training:
                    clock.restart(float("inf"))
                yield update
                if update.gpu_fault:
                    break
            else:
                can_serve_again = True
            return None
        except TimeoutError:
            status = None
        except (EOFError, ConnectionError):
            status = process.status()
        finally:
            if not can_serve_again:
                self.close()
        lost = [unfinished.pop(key) for key in list(unfinished) if key in training or not training]
        return _Loss(lost, list(unfinished.values()), status, process.printed)


class _Process:
    """It leads a process group, so that whatever a fit starts ends with it. child_main.py is its side."""

    def __init__(self, echo: Callable[[str], object]) -> None:
        self.printed = ""
        self._echo = echo
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        self._output, output = Pipe(duplex=False)
        os.set_blocking(self._output.fileno(), False)
        with theirs, lifeline, output:
            ends = [theirs.fileno(), lifeline.fileno()]
            # Not multiprocessing, which would run the user's script again.
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "sweeps.execution.child_main", *map(str, ends)],
                pass_fds=ends,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdout=output.fileno(),
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def updates(self, pack: Pack, dataset: Dataset, clock: Clock) -> Iterator[Update]:
        """Raises `TimeoutError` when the clock runs out, and `EOFError` when the process is dead."""
        self._connection.send_bytes(cloudpickle.dumps((pack, dataset)))  # Methods hold lambdas.
        while clock.left > 0:
            started = time.monotonic()
            ready = wait([self._connection, self._output], min(clock.left, _POLL_SECONDS))
            self._read_output()
            clock.spend(time.monotonic() - started)
            if self._connection not in ready:
                if self._popen.poll() is not None and not self._connection.poll():
                    raise EOFError
                continue
            message = self._connection.recv()
            if message is None:
                return
            if isinstance(message, Update):
                self._connection.send(None)
                yield message
            else:
                clock.importing = message
        raise TimeoutError

    def status(self) -> int:
        return self._popen.wait()

    def end(self) -> None:
        with suppress(psutil.Error):
            for descendant in psutil.Process(self._popen.pid).children(recursive=True):
                with suppress(psutil.Error):
                    descendant.kill()
        with suppress(ProcessLookupError, PermissionError):  # Nobody is left in the group.
            os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()
        self._read_output()
        for pipe in (self._connection, self._lifeline, self._output):
            pipe.close()

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            text = self._decoder.decode(os.read(self._output.fileno(), 2**20))  # More than a pipe holds
            self.printed = (self.printed + text)[-_KEPT_CHARACTERS:]
            self._echo(text)
