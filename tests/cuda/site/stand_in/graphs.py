"""CUDA graphs: a capture executes nothing, and a replay runs none of the step's Python."""

import math
from contextlib import contextmanager
from functools import cache

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from stand_in import context

aten = torch.ops.aten
_CUBLAS_KERNELS = (aten.mm, aten.bmm, aten.addmm, aten.addmm_, aten.baddbmm, aten.baddbmm_)
_open = []  # The graph being captured, if any


def capturing():
    return bool(_open)


def refuse_while_capturing(what):
    if _open:
        raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({what})")


def tensors_in(value):
    """Several times as fast as torch's `tree_leaves`, and it runs for every kernel."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, (list, tuple)):
        return []
    return [tensor for part in value for tensor in tensors_in(part)]


def _written_by(operation, arguments, options):
    names = [parameter.name for parameter in operation._schema.arguments]
    given = dict(zip(names, arguments, strict=False)) | options
    return tensors_in([given.get(p.name) for p in operation._schema.arguments if p.is_write])


class Graph:
    def __init__(self):
        self._kernels = []
        self._overwritten = {}  # Each storage that the capture wrote to, and what it held before
        self._workspaces = set()
        self._stream = None

    def __del__(self):
        """As `CUDAGraph::reset` does, even if other graphs of that stream live on (pytorch#193402)."""
        context.release_workspace(self._stream)

    def replay(self):
        context.require_working()
        context.fail_if_replays_are_faulty()
        if not all(workspace.is_mapped for workspace in self._workspaces):
            context.illegal_access()
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for kernel, arguments, options, outputs in self._kernels:
                for output, result in zip(outputs, tensors_in(kernel(*arguments, **options)), strict=True):
                    output.copy_(result)


def run(operation, kernel, arguments, options, on_gpu):
    """Run one of the device's operations, and record it if a capture is open."""
    if operation.is_view or torch.Tag.inplace_view in operation.tags:
        return kernel(*arguments, **options)
    context.require_working()
    graph = _open[0] if _open else None
    if operation.overloadpacket in _CUBLAS_KERNELS:
        workspace = context.workspace(graph)
        if graph is not None:
            graph._workspaces.add(workspace)
    if graph is None:
        return kernel(*arguments, **options)
    for tensor in _written_by(operation, arguments, options):
        if (storage := tensor.untyped_storage()) not in graph._overwritten:
            graph._overwritten[storage] = storage.clone()
    result = kernel(*arguments, **options)
    # A graph holds addresses on the device, and the values that the host had at the time.
    held = tree_map_only(torch.Tensor, lambda t: t.detach() if on_gpu(t) else t.clone(), (arguments, options))
    graph._kernels.append((kernel, *held, [tensor.detach() for tensor in tensors_in(result)]))
    return result


@cache
def _default_capture_stream():
    return context.Stream()


@contextmanager
def capture(graph, stream=None, **options):
    refuse_while_capturing("a second capture")
    graph._stream = stream or _default_capture_stream()
    _open.append(graph)
    try:
        with context.on_stream(graph._stream):
            yield
    finally:
        _open.clear()
        with _disable_current_modes():
            read = set()
            for _, arguments, options, outputs in graph._kernels:
                read |= {tensor.untyped_storage() for tensor in tensors_in((arguments, options))}
                for output in outputs:
                    if output.untyped_storage() not in read and output.is_floating_point():
                        output.fill_(math.nan)  # New memory that no kernel has filled yet
            for storage, before in graph._overwritten.items():
                storage.copy_(before)
