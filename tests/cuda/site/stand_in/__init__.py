"""A GPU for machines that have none: CPU tensors that follow CUDA's rules.

It refuses mixed devices, rounds as TF32 does, and records and replays graphs. It has no real streams,
no allocator and no cuBLAS, it compiles nothing, and its timings mean nothing.
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch

from stand_in import graphs, placement
from stand_in.placement import on_gpu, visible

NAME = "CUDA stand-in"
_MEMORY = 4 * 2**30


class Stream:
    def wait_stream(self, other):
        """Nothing is queued: every operation has finished when it returns."""


def _needing_gpu(value):
    def answer(*arguments, **options):
        placement.require_visible()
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
    "mem_get_info": _needing_gpu((_MEMORY, _MEMORY)),
    # Device tensors draw from the CPU's generator.
    "get_rng_state": lambda device="cuda": torch.get_rng_state(),
    "set_rng_state": lambda state, device="cuda": torch.set_rng_state(state),
    "Stream": _needing_gpu(Stream()),
    "current_stream": _needing_gpu(Stream()),
    "stream": nullcontext,
    "synchronize": lambda device=None: graphs.refuse_while_capturing("synchronize"),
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
        stack.enter_context(mock.patch.multiple(torch.cuda, **_CUDA))
        stack.enter_context(mock.patch.multiple(torch.Tensor, **_TENSOR))
        stack.enter_context(mock.patch.object(torch, "compile", lambda function, **options: function))
        stack.enter_context(mock.patch.object(threading.Thread, "start", _start_with_rules))
        stack.enter_context(placement.rules())
        yield
