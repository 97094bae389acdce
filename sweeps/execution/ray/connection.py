"""Starts a private local Ray, or joins a cluster."""

import logging
import os
import secrets
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

from mcm.errors import InputError

_QUIET = {
    "RAY_TRAIN_ENABLE_V2_MIGRATION_WARNINGS": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # The store is what a run resumes from.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Otherwise Ctrl-C looks like success.
}
_CONNECT_SECONDS = 10


@contextmanager
def ray_connection(address: str | None) -> Iterator[None]:
    """Ray, connected and quiet. A connection that the caller's program already has is used and left open."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _QUIET | ({} if address else _private_settings())))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        import ray  # Only now: it reads some of those variables on import.

        import_module("ray.tune")
        for name in ("ray", "ray.tune", "ray.train"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not ray.is_initialized():
            stack.callback(setattr, sys, "excepthook", sys.excepthook)
            if address:
                _join(address)
            else:
                _start_private(stack)
            stack.callback(ray.shutdown)
        yield


def _private_settings() -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes 127.0.0.1 the node's address, on Linux too.
        # At Ray's default of 15, any other busy program all but stops the training.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _private_token,
    }


_private_token = secrets.token_hex(32)  # One per process, since Ray remembers the first that it sees.


def _start_private(stack: ExitStack) -> None:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    # The variable comes too late if the caller's program imported Ray first.
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # Short, because Ray's socket paths go in it and may not exceed 107 bytes.
    folder = stack.enter_context(
        tempfile.TemporaryDirectory(
            prefix="mcm", dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True
        )
    )
    # That server asks cloud metadata addresses where it is, even without a dashboard or statistics.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=os.environ.get("RAY_TMPDIR") or folder,
        )


def _join(address: str) -> None:
    import ray

    cure = "Give the HOST:PORT that `ray start --head` printed, or auto on one of the cluster's machines."
    if address == "local" or "://" in address:
        raise InputError(f"--address {address} is not supported. {cure}")
    # Workers need the libraries installed, but get this project's code from the driver.
    packages = [str(Path(str(import_module(name).__file__)).parent) for name in ("mcm", "sweeps")]
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes.
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 6379), _CONNECT_SECONDS).close()
        ray.init(
            address=address,
            log_to_driver=False,
            configure_logging=False,
            runtime_env={"py_modules": packages, "excludes": ["__pycache__"]},
        )
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({str(error).splitlines()[0]}). {cure}"
        ) from error
