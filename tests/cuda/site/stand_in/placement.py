"""Which tensors are on the device, and what CUDA refuses to do with them. The mark is on the storage."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from stand_in import context, graphs
from stand_in.graphs import refuse_while_capturing, tensors_in

aten = torch.ops.aten
_PRODUCTS = (aten.mm, aten.bmm)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_HOST_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_real_device = torch._C.TensorBase.device.__get__


def _storage(tensor):
    while torch._C._functorch.is_batchedtensor(tensor):  # Under vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(_storage(tensor), "on_gpu", False)


def device_of(tensor):
    with torch._C.DisableTorchFunction():
        return torch.device("cuda", 0) if on_gpu(tensor) else _real_device(tensor)


def _mark(result, gpu):
    for tensor in tensors_in(result):
        _storage(tensor).on_gpu = gpu


def _in_tf32(operation):
    def product(*factors):
        rounded = [((factor.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32) for factor in factors]
        return operation(*(torch.where(f.isfinite(), r, f) for f, r in zip(factors, rounded, strict=True)))

    return product


def _in_bf16(operation):
    """The same numbers by way of fp32. A processor without bf16 would take 40 times as long."""
    return lambda *factors: operation(*(factor.float() for factor in factors)).bfloat16()


def _kernel(operation, inputs):
    if operation.overloadpacket not in _PRODUCTS:
        return operation
    if inputs[0].dtype == torch.bfloat16:
        return _in_bf16(operation)
    if inputs[0].dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return _in_tf32(operation)
    return operation


def _check(operation, arguments, inputs):
    packet = operation.overloadpacket
    if operation.namespace == "mkldnn":
        raise NotImplementedError(f"Could not run {operation} with arguments from the 'CUDA' backend")
    indices = tensors_in(arguments[1]) if packet in _INDEXING else []
    if packet is aten.copy_:
        if not all(map(on_gpu, inputs)):
            refuse_while_capturing("a copy between host and device")
        return
    for tensor in inputs:
        if on_gpu(tensor):
            continue
        if any(tensor is index for index in indices):
            refuse_while_capturing("indices on the host")
        elif tensor.dim() > 0 or (tensor is inputs[0] and operation._schema.is_mutable):
            raise RuntimeError(f"Expected all tensors to be on the same device, cuda:0 and cpu ({operation})")
    if indices:
        waits = any(index.dtype == torch.bool for index in indices)
    else:
        waits = not _HOST_WAITS.isdisjoint(operation.tags)
    if waits:
        refuse_while_capturing(f"{operation} waits for the host")


class _Kernels(TorchDispatchMode):
    """Sees each kernel, in the backward pass too."""

    creates_on_gpu = False

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        with torch._C.DisableTorchFunction():
            inputs = tensors_in((arguments, options))
            runs_on_gpu = any(map(on_gpu, inputs)) if inputs else self.creates_on_gpu
            if not runs_on_gpu:
                return operation(*arguments, **options)
            if operation.namespace == "mcm":  # The project's own operators are Python that calls kernels.
                with self:
                    return operation.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *arguments)
            _check(operation, arguments, inputs)
            result = graphs.run(operation, _kernel(operation, inputs), arguments, options, on_gpu)
            if not operation._schema.is_mutable:
                _mark(result, True)
            return result


def _take_device(function, arguments, options):
    """Puts the CPU in the place of the device that a call names. Says if that was the GPU, or None."""
    if function in (Tensor.cpu, Tensor.cuda):
        return Tensor.to, [arguments[0]], function is Tensor.cuda
    arguments, named = list(arguments), options.get("device")
    if named is not None:
        options["device"] = "cpu"
    elif function is Tensor.to and len(arguments) > 1:
        if isinstance(arguments[1], Tensor):
            named = arguments[1].device
        elif isinstance(arguments[1], str | torch.device):
            named, arguments[1] = arguments[1], "cpu"
    return function, arguments, None if named is None else torch.device(named).type == "cuda"


class _Calls(TorchFunctionMode):
    """Sees each call from Python, before torch can object that it has no CUDA."""

    def __init__(self, kernels):
        super().__init__()
        self.kernels = kernels

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        function, arguments, to_gpu = _take_device(function, arguments, options)
        if to_gpu:
            context.require_visible()
            context.require_working()
        from_gpu = any(map(on_gpu, tensors_in((arguments, options))))
        if from_gpu and function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if from_gpu and function is Tensor.tolist:
            refuse_while_capturing("tolist waits for the host")
        if to_gpu and getattr(options.get("generator"), "device", None) == torch.device("cpu"):
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")

        # Kernels that make a tensor from nothing, deep inside a call, make it where that call works.
        self.kernels.creates_on_gpu = from_gpu if to_gpu is None else to_gpu
        try:
            result = function(*arguments, **options)
        finally:
            self.kernels.creates_on_gpu = False
        if to_gpu is not None and isinstance(result, Tensor) and on_gpu(result) != to_gpu:
            if not function.__name__.endswith("_like"):
                refuse_while_capturing("a copy between host and device")
            result = _moved(result, to_gpu, is_new=function is not Tensor.to)
        return result


def _moved(tensor, to_gpu, is_new):
    moved = tensor.detach().clone().requires_grad_(tensor.requires_grad) if is_new else tensor.clone()
    _mark(moved, to_gpu)
    return moved


@contextmanager
def rules():
    kernels = _Kernels()
    with kernels, _Calls(kernels):
        yield
