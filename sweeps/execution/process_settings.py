"""Settings of the whole process that hold for one block."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

# Read by the libraries that a fit loads later, and by the processes that it starts
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute of a module or a class another value."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Let torch, BLAS and OpenMP use that many threads. None leaves them as they are.

    OpenMP keeps a count for each thread, so the thread that trains must enter this itself.
    """
    if count is None:
        yield
        return
    before = torch.get_num_threads()
    try:
        with variables(dict.fromkeys(_THREAD_VARIABLES, str(count))), threadpool_limits(count):
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(before)
