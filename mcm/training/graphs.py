"""Replays a training step as a CUDA graph, which costs one launch instead of a few hundred.

No graph is trusted until it has given the same numbers as the eager step, on this GPU and for this shape.
"""

import os
import time
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol

import torch
from torch import Tensor

from mcm.errors import InputError
from mcm.hardware import FallbackWarning, first_line

WARM_UP_STEPS = 3
# Compiling takes about 45 s and saves about a quarter, so it pays after three minutes at 100 TFLOP/s.
COMPILE_FLOPS = 180 * 100e12
_CHECKED_STEPS = 2  # A graph that keeps reading stale state gets its first step right.
_TOLERANCES = {"graph": 0.02, "compiled": 0.1}  # Shares of a step's change; fused kernels round differently.
_LEAST_SPEED_UP = 1.05
_FALLBACKS = {
    "graph": "Replaying a training step as a CUDA graph failed its check ({}). Training goes on without "
    "graphs, which is slower. MCM_CUDA_GRAPHS=0 skips the attempt.",
    "compiled": "The compiled training step failed its check ({}). Training goes on without compiling. "
    "MCM_COMPILE=0 skips the attempt.",
}

_verdicts: dict[Hashable, bool] = {}  # Whether to use a kind of graph for a shape, in this process
_warned: set[str] = set()


class Steps(Protocol):
    """What `GraphedStep` needs of a trainer."""

    def step(self, batch_rows: int, compiled: bool = False) -> None:
        """Train on the next `batch_rows` rows, through `compiled_form` if `compiled`. It may not wait."""

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes, which it must do in place. Those of floats are (P, ...)."""


def switch(name: str) -> bool | None:
    """The environment variable of that name as on or off, or None if it is unset."""
    value = os.environ.get(name, "").strip()
    if value not in ("", "0", "1"):
        raise InputError(f"{name} is {value!r}. Set it to 0 for off or 1 for on, or leave it unset.")
    return value == "1" if value else None


@cache
def compiled_form(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, fullgraph=True, dynamic=False)


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # One for all trainers: cuBLAS keeps a workspace for each that it meets.


@contextmanager
def _own_workspace() -> Iterator[None]:
    """Make a capture allocate cuBLAS's workspace in the graph's own memory pool, and keep it to itself.

    Otherwise all graphs of a stream share one workspace, which the first of them to be destroyed frees under
    the others (pytorch#193402). Torch's own compiler records its graphs between the same two calls.
    """
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


class GraphedStep:
    """Takes a trainer's steps in the fastest way that passes its check.

    It keeps no reference to the trainer. A cycle would leave old graphs to the garbage collector, and
    freeing one in the middle of a later capture breaks that capture.
    """

    def __init__(self, shape: Hashable) -> None:
        """`shape` is all that decides a step's kernels, apart from the batch's rows."""
        self.kinds: dict[int, str] = {}  # By the batch's rows: eager, graph or compiled
        self._shape = shape
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._calls: Counter[int] = Counter()
        self._stream = _side_stream(torch.cuda.current_device())

    def __call__(self, trainer: Steps, batch_rows: int, flops_ahead: float) -> None:
        """`flops_ahead` is the arithmetic of all the steps still to come with that many rows."""
        self._calls[batch_rows] += 1
        if self._calls[batch_rows] <= WARM_UP_STEPS:
            # Capture needs warm libraries. These are real steps, so there is nothing to undo.
            with self._aside():
                trainer.step(batch_rows)
            return
        if batch_rows not in self.kinds:
            self.kinds[batch_rows] = "eager"
            compiles = switch("MCM_COMPILE")
            if compiles is None:
                compiles = flops_ahead >= COMPILE_FLOPS
            if self._adopt("graph", trainer, batch_rows) and compiles:
                self._adopt("compiled", trainer, batch_rows)
        if batch_rows in self._graphs:
            self._graphs[batch_rows].replay()
        else:
            trainer.step(batch_rows)

    def _adopt(self, kind: str, trainer: Steps, batch_rows: int) -> bool:
        """Use that kind of graph from now on, if it is sound and faster. Training does not advance."""
        key = (kind, self._shape, batch_rows)
        if _verdicts.get(key) is False:
            return False
        try:
            graph = self._capture(kind, trainer, batch_rows, check=key not in _verdicts)
            if key not in _verdicts:
                rival = self._graphs.get(batch_rows)
                _verdicts[key] = rival is None or _speed_up(graph, rival, trainer) >= _LEAST_SPEED_UP
        except Exception as error:  # Whatever broke, the slower way may still work.
            if not isinstance(error, torch.OutOfMemoryError):  # That says nothing about the next pack.
                _verdicts[key] = False
            if kind not in _warned:
                _warned.add(kind)
                warnings.warn(_FALLBACKS[kind].format(first_line(error)), FallbackWarning, stacklevel=2)
            return False
        if _verdicts[key]:
            self._graphs[batch_rows], self.kinds[batch_rows] = graph, kind
        return _verdicts[key]

    def _capture(self, kind: str, trainer: Steps, batch_rows: int, check: bool) -> torch.cuda.CUDAGraph:
        step = partial(trainer.step, batch_rows, compiled=kind == "compiled")
        if kind == "compiled":
            # By default torch gives up on a function at its ninth shape.
            from torch._dynamo import config

            with _undone(trainer), self._aside(), config.patch(recompile_limit=1_000):
                for _ in range(WARM_UP_STEPS):
                    step()
        if check:
            with _undone(trainer):
                for _ in range(_CHECKED_STEPS):
                    trainer.step(batch_rows)
                expected = _copies(trainer)
        graph = torch.cuda.CUDAGraph()
        with _undone(trainer) as before:
            # A capture that fails does not switch the stream back by itself.
            with (
                self._aside(),
                _own_workspace(),
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                step()
            if check:
                for _ in range(_CHECKED_STEPS):
                    graph.replay()
                for tensors in zip(trainer.state(), expected, before, strict=True):
                    if not _agrees(*tensors, tolerance=_TOLERANCES[kind]):
                        raise ArithmeticError("its numbers differ from the eager step's")
        return graph

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """On the stream that captures, in order with the work before and after."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)


def _copies(trainer: Steps) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in trainer.state()]


@contextmanager
def _undone(trainer: Steps) -> Iterator[list[Tensor]]:
    before = _copies(trainer)
    try:
        yield before
    finally:
        for tensor, saved in zip(trainer.state(), before, strict=True):
            tensor.detach().copy_(saved)


@torch.no_grad()
def _agrees(got: Tensor, expected: Tensor, before: Tensor, *, tolerance: float) -> bool:
    """Member by member, so that one that has diverged hides nothing about the others."""
    if not got.is_floating_point():
        return torch.equal(got, expected)

    def lengths(tensor: Tensor) -> Tensor:
        return tensor.reshape(len(tensor), -1).norm(dim=1)

    allowed = tolerance * (lengths(expected - before) + 0.01 * lengths(expected))
    return bool(((lengths(got - expected) <= allowed) | ~allowed.isfinite()).all())


def _speed_up(graph: torch.cuda.CUDAGraph, rival: torch.cuda.CUDAGraph, trainer: Steps) -> float:
    def seconds(timed: torch.cuda.CUDAGraph) -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(5):
            timed.replay()
        torch.cuda.synchronize()
        return time.perf_counter() - started

    with _undone(trainer):  # In turns, since another pack may share the GPU.
        ratios = sorted(seconds(rival) / seconds(graph) for _ in range(5))
    return ratios[2]
