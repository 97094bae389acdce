"""Starts a private local Ray, or joins a cluster."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcm.errors import InputError
from mcm.hardware import free_bytes
from sweeps.execution.cluster import Cluster
from sweeps.execution.process_settings import replaced, variables
from sweeps.ray_job import is_job, job_environment

_QUIET = {
    "RAY_TRAIN_ENABLE_V2_MIGRATION_WARNINGS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # The store is what a run resumes from.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The searcher decides how many wait.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Otherwise Ctrl-C looks like success.
}
_CONNECT_SECONDS = 10
_LONGEST_PARENT = 29  # Ray's socket paths add up to 78 bytes, and may not exceed 107.
_private_token = secrets.token_hex(32)  # One per process, since Ray remembers the first that it sees.


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_connection(address: str | None, most_cores: int | None) -> Iterator[None]:
    """Ray, connected and quiet. A connection that the caller's program already has is used and left open.

    Args:
        address: The cluster to join. Without one, a private Ray is started on this machine.
        most_cores: The most cores that a private Ray may use. None is all of them.
    """
    with ExitStack() as stack:
        settings = dict(_QUIET)
        if not address and not is_connected():
            settings |= _private_settings()
        stack.enter_context(variables(settings))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        import ray  # Only now: it reads some of those variables on import.

        import_module("ray.tune")
        if not (address and is_job()):
            # Under `uv run`, Ray would upload the current folder and install it anew for each worker.
            constants = import_module("ray._private.ray_constants")
            stack.enter_context(replaced(constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        for name in ("ray", "ray.tune", "ray.train"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not ray.is_initialized():
            stack.callback(setattr, sys, "excepthook", sys.excepthook)
            on_sigterm = signal.getsignal(signal.SIGTERM)
            if address:
                _join(address)
            else:
                _start_private(stack, most_cores)
            stack.callback(ray.shutdown)
            if on_sigterm is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler aborts.
        yield


def _private_settings() -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes 127.0.0.1 the node's address, on Linux too.
        **_niceness(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _private_token,
    }


def _niceness() -> dict[str, str]:
    """At Ray's default of 15, any other busy program on a worker's machine all but stops the training."""
    return {"RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0")}  # noqa: SIM112


def node_memory() -> tuple[int, int]:
    """The bytes that a Ray node here should give to its workers, and to its object store.

    Ray itself looks only at the outermost control group, so it would hand out the memory of other jobs.
    """
    from ray._private.utils import resolve_object_store_memory

    free = free_bytes("cpu")
    object_store = resolve_object_store_memory(free)
    return free - object_store, object_store


@contextmanager
def _private_folder() -> Iterator[str]:
    """Ray opens its folder, with what workers print, to everyone. So that lies inside a closed one."""
    parent = Path(os.environ.get("RAY_TMPDIR") or "/tmp").absolute()  # $TMPDIR is often too long.
    if len(os.fsencode(parent)) > _LONGEST_PARENT:
        raise InputError(
            f"RAY_TMPDIR is too long for Ray's sockets. Unset it, or keep it within {_LONGEST_PARENT} bytes."
        )
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="mcm", dir=parent, ignore_cleanup_errors=True) as closed:
        yield f"{closed}/r"


def _start_private(stack: ExitStack, most_cores: int | None) -> None:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    folder = stack.enter_context(_private_folder())
    machine = Cluster.this_machine()
    cores = machine.total("CPU")
    memory, object_store_memory = node_memory()
    # The variable comes too late if the caller's program imported Ray first.
    stack.enter_context(replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # That server asks cloud metadata addresses where it is, even without a dashboard or statistics.
    stack.enter_context(replaced(Node, "start_api_server", lambda *arguments, **options: None))
    ray.init(
        address="local",
        num_cpus=min(cores, most_cores or cores),
        num_gpus=machine.total("GPU"),
        _memory=memory,
        object_store_memory=object_store_memory,
        include_dashboard=False,
        log_to_driver=False,
        configure_logging=False,
        _temp_dir=folder,
    )


def _worker_environment() -> dict[str, Any]:
    """Workers need the libraries installed, but get this project's code from the driver."""
    packages = [str(Path(str(import_module(name).__file__)).parent) for name in ("mcm", "sweeps")]
    of_job = job_environment()
    return {
        "py_modules": [*packages, *of_job.get("py_modules", [])],
        "excludes": ["__pycache__"],
        "env_vars": _niceness(),
    }


def _join(address: str) -> None:
    import ray

    cure = "Give the HOST:PORT that `ray start --head` printed, or auto on one of the cluster's machines."
    if address == "local" or "://" in address:
        raise InputError(f"--address {address} is not supported. {cure}")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes.
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 6379), _CONNECT_SECONDS).close()
        with variables({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):  # Ours holds all that a job's own does.
            ray.init(address, log_to_driver=False, configure_logging=False, runtime_env=_worker_environment())
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({str(error).splitlines()[0]}). {cure}"
        ) from error
