"""What runs in the child process of child.py."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from sweeps.execution.fit_clock import ImportAnnouncer
from sweeps.execution.worker import run_pack_remotely

# Libraries keep these for the next fit, and break if they vanish. They end with this process.
_POOLS = ("joblib.externals.loky", "resource_tracker", "multiprocessing.forkserver", "compile_worker")


def serve(connection: Connection, lifeline: int) -> None:
    """For each pack it sends updates, then None. In between, True and False say whether it is importing."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A fit could swallow KeyboardInterrupt, and end half done.
    os.set_inheritable(connection.fileno(), False)
    # The pipe closes when the parent dies. A thread could not act on that while native code hangs.
    watcher = subprocess.Popen(["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=lifeline)
    sys.meta_path.insert(0, ImportAnnouncer(connection.send))
    with suppress(EOFError, ConnectionError):
        while True:
            for update in run_pack_remotely(*connection.recv()):
                if update.started:
                    _end_processes_of_fits(watcher.pid)
                # `send` would pass a checkpoint's tensors as shared memory, which the parent cannot open.
                connection.send_bytes(pickle.dumps(update))
                connection.recv()  # The parent has now read what was printed, so it goes to the right fit.
            _end_processes_of_fits(watcher.pid)
            connection.send(None)


def _end_processes_of_fits(watcher: int) -> None:
    """Those that left this process's group are still its descendants, and orphans are still in the group."""
    pids = {process.pid for process in psutil.Process().children(recursive=True)}
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getpgid(pid) == os.getpid():
                pids.add(pid)
    for pid in pids - {os.getpid(), watcher}:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if not any(pool in word for word in process.cmdline() for pool in _POOLS):
                process.kill()
                if process.ppid() == os.getpid():
                    process.wait()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
