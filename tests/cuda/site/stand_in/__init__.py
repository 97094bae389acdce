"""A GPU for machines that have none: CPU tensors that follow CUDA's rules.

It refuses mixed devices, rounds as TF32 does, records and replays graphs, and knows when cuBLAS's workspaces
are freed. Nothing runs concurrently on it, it compiles nothing, and its timings mean nothing.
"""

import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch

from stand_in import context, graphs, placement
from stand_in.context import visible
from stand_in.placement import on_gpu

NAME = "CUDA stand-in"
_MEMORY = 4 * 2**30


def _synchronize(device=None):
    graphs.refuse_while_capturing("synchronize")
    context.require_working()


def _memory(device=None):
    context.require_visible()
    context.require_working()
    return _MEMORY, _MEMORY


def _needing_gpu(value):
    def answer(*arguments, **options):
        context.require_visible()
        return value

    return answer


_CUDA = {
    "is_available": visible,
    "device_count": lambda: int(visible()),
    "is_bf16_supported": lambda including_emulation=True: visible(),
    "current_device": _needing_gpu(0),
    "get_device_name": _needing_gpu(NAME),
    "get_device_capability": _needing_gpu((9, 0)),
    "get_arch_list": lambda: ["sm_90"],
    "mem_get_info": _memory,
    "empty_cache": _synchronize,
    # Device tensors draw from the CPU's generator.
    "get_rng_state": lambda device="cuda": torch.get_rng_state(),
    "set_rng_state": lambda state, device="cuda": torch.set_rng_state(state),
    "Stream": context.Stream,
    "current_stream": context.current_stream,
    "stream": context.on_stream,
    "synchronize": _synchronize,
    "is_current_stream_capturing": graphs.capturing,
    "CUDAGraph": graphs.Graph,
    "graph": graphs.capture,
}
_TENSOR = {
    "is_cuda": property(on_gpu),
    "is_cpu": property(lambda tensor: tensor.device.type == "cpu"),
    "device": property(placement.device_of),
}


def _start_with_rules(thread, start=threading.Thread.start):
    """Torch's modes hold for one thread, and Ray Tune trains in a thread of its own."""
    thread.run = placement.rules()(thread.run)
    start(thread)


@contextmanager
def installed():
    with ExitStack() as stack:
        stack.callback(context.restart)
        stack.enter_context(
            mock.patch.object(
                torch._C, "_cuda_clearCublasWorkspaces", context.release_all_workspaces, create=True
            )
        )
        stack.enter_context(mock.patch.multiple(torch.cuda, **_CUDA))
        stack.enter_context(mock.patch.multiple(torch.Tensor, **_TENSOR))
        stack.enter_context(mock.patch.object(torch, "compile", lambda function, **options: function))
        stack.enter_context(mock.patch.object(threading.Thread, "start", _start_with_rules))
        stack.enter_context(placement.rules())
        yield
