"""Stacked matrix products in fp32, TF32 and bf16, by the fastest route that the device has."""

import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mcm.hardware import FallbackWarning, device_name, first_line, has_bf16
from mcm.model.stack_rounding import bmm, may_round_freely

SLOPE = 0.2
_TENSOR_CORE_WIDTH = 8


def aligned(tensor: Tensor, *axes: int) -> Tensor:
    """Padded with zeros along those negative axes, to lengths that a GPU's tensor cores take."""
    padding = []  # Before and after each axis, from the last one back
    for axis in range(-1, min(axes) - 1, -1):
        missing = -tensor.shape[axis] % _TENSOR_CORE_WIDTH
        padding += [0, missing if axis in axes else 0]
    return functional.pad(tensor, padding) if any(padding) else tensor


def product(left: Tensor, right: Tensor, *, activate: bool = False) -> Tensor:
    """(P, M, K), (P, K, N) -> (P, M, N), through LeakyReLU if `activate`."""
    if may_round_freely(left) and _suits_onednn(left, right):
        return _onednn_product(left, right, activate)
    return _public_product(left, right, activate)


def _public_product(left: Tensor, right: Tensor, activate: bool) -> Tensor:
    # `has_bf16` cannot be traced. Where that makes a compiled step slow, its own check drops it.
    if left.dtype == torch.bfloat16 and not (torch.compiler.is_compiling() or has_bf16(left.device.type)):
        # The same numbers as bf16 hardware gives, at the speed of fp32.
        out = bmm(left.float(), right.float()).bfloat16()
    else:
        out = bmm(left, right)
    return functional.leaky_relu_(out, SLOPE) if activate else out


def _onednn_product(left: Tensor, right: Tensor, activate: bool) -> Tensor:
    activation = ("leaky_relu", [SLOPE]) if activate else ("none", [])
    return torch.ops.mkldnn._linear_pointwise(left, right[0].T, None, *activation, "")


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    # It would copy any other layout. In bf16, the public product runs on oneDNN as it is.
    dense = left.is_contiguous() and (right.is_contiguous() or right.mT.is_contiguous())
    return left.dtype == torch.float32 and dense and min(right.shape[1:]) > 1 and onednn_works()


@cache
def onednn_works() -> bool:
    """Whether torch's private oneDNN call, which fuses the activation, is worth having here, and sound."""
    if "Intel" in device_name("cpu") and torch.backends.mkl.is_available():
        return False  # MKL, behind the public product, keeps its fastest kernels for those processors.
    if not (torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()):
        return False
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.randn(1, rows, 40, generator=generator, dtype=torch.float32) for rows in (24, 40))
    try:
        for arguments in [(left, right, True), (left, right, False), (left, right.mT, True)]:
            ours, public = _onednn_product(*arguments), _public_product(*arguments)
            if ours.shape != public.shape or not torch.allclose(ours, public, atol=1e-4):
                raise ArithmeticError("its products are wrong")
    except Exception as error:  # A private call may change in any way.
        warnings.warn(
            f"The oneDNN call of PyTorch {torch.__version__} failed its check ({first_line(error)}). "
            "Using torch.bmm, which is a little slower.",
            FallbackWarning,
            stacklevel=2,
        )
        return False
    return True


# An operator of its own, because torch.compile cannot trace the switch, which is global.
@torch.library.custom_op("mcm::tf32_product", mutates_args=())
def _tf32_product(left: Tensor, right: Tensor) -> Tensor:
    settings = torch.backends.cuda.matmul
    before = settings.fp32_precision
    settings.fp32_precision = "tf32"
    try:
        return torch.bmm(left, right)
    finally:
        settings.fp32_precision = before


_tf32_product.register_fake(torch.bmm)


class _TrainedProduct(torch.autograd.Function):
    """Each gradient comes out in its operand's own layout, so that no later pass has to transpose."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, tf32: bool, relu: bool) -> Tensor:
        multiply = _tf32_product if tf32 else product
        out = multiply(left, right)
        if relu:
            out.relu_()
        ctx.save_for_backward(left, right, out if relu else None)
        ctx.tf32 = tf32
        ctx.transposed = (left.stride(-1) != 1, right.stride(-1) != 1)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        left, right, rectified = ctx.saved_tensors
        if rectified is not None:
            upstream = torch.ops.aten.threshold_backward(upstream, rectified, 0)
        multiply = _tf32_product if ctx.tf32 else product

        def gradient(operand: int, first: Tensor, second: Tensor) -> Tensor | None:
            if not ctx.needs_input_grad[operand]:
                return None
            if ctx.transposed[operand]:
                return multiply(second.mT, first.mT).mT
            return multiply(first, second)

        return gradient(0, upstream, right.mT), gradient(1, left.mT, upstream), None, None


def trained_product(left: Tensor, right: Tensor, *, tf32: bool, relu: bool = False) -> Tensor:
    """`product` with gradients. With `tf32`, a GPU rounds the factors of all three products to 11 bits."""
    return _TrainedProduct.apply(left, right, tf32, relu)
