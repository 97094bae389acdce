"""CUDA graphs: a capture executes nothing, and a replay runs none of the step's Python."""

import math
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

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
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def _written_by(operation, arguments, options):
    names = [parameter.name for parameter in operation._schema.arguments]
    given = dict(zip(names, arguments, strict=False)) | options
    return tensors_in([given.get(p.name) for p in operation._schema.arguments if p.is_write])


class Graph:
    def __init__(self):
        self._kernels = []
        self._overwritten = {}  # Each storage that the capture wrote to, and what it held before

    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for kernel, arguments, options, outputs in self._kernels:
                for output, result in zip(outputs, tensors_in(kernel(*arguments, **options)), strict=True):
                    output.copy_(result)


def run(operation, kernel, arguments, options, on_gpu):
    """Run one of the device's operations, and record it if a capture is open."""
    if not _open or operation.is_view or torch.Tag.inplace_view in operation.tags:
        return kernel(*arguments, **options)
    graph = _open[0]
    for tensor in _written_by(operation, arguments, options):
        if (storage := tensor.untyped_storage()) not in graph._overwritten:
            graph._overwritten[storage] = storage.clone()
    result = kernel(*arguments, **options)
    # A graph holds addresses on the device, and the values that the host had at the time.
    held = tree_map_only(torch.Tensor, lambda t: t.detach() if on_gpu(t) else t.clone(), (arguments, options))
    graph._kernels.append((kernel, *held, [tensor.detach() for tensor in tensors_in(result)]))
    return result


@contextmanager
def capture(graph, **options):
    refuse_while_capturing("a second capture")
    _open.append(graph)
    try:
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
