"""Replays a training step as a CUDA graph, which costs one launch instead of a few hundred."""

from collections import Counter
from collections.abc import Callable

import torch

_WARM_UP_STEPS = 3


class GraphedStep:
    """Calls `step(batch_rows)`, which must keep its state in tensors that it updates in place.

    It keeps no reference to `step`. A cycle with the trainer would leave old graphs to the garbage
    collector, and freeing one in the middle of a later capture breaks that capture.
    """

    def __init__(self) -> None:
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._calls: Counter[int] = Counter()
        self._stream = torch.cuda.Stream()

    def __call__(self, step: Callable[[int], None], batch_rows: int) -> None:
        self._calls[batch_rows] += 1
        if self._calls[batch_rows] <= _WARM_UP_STEPS:
            # Capture needs warm libraries. These are real steps, so there is nothing to undo.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                step(batch_rows)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if batch_rows not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream):
                step(batch_rows)
            self._graphs[batch_rows] = graph
        self._graphs[batch_rows].replay()
