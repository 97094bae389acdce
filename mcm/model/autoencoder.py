"""The stacked autoencoder, where nearly all of the arithmetic is.

Axes: P members, R rows (every masked view is a row), D features. Weights are (P, out, in).
The backward pass is written out, so that a CPU can take a block of rows forward and back while
its activations are still in the cache.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mcm.hardware import has_bf16

SLOPE = 0.2
CPU_BLOCK_CELLS = 2**18  # Per layer's activations: 1 MiB in fp32.
_TENSOR_CORE_WIDTH = 8
# On AMD processors oneDNN outruns torch's default BLAS, and it fuses the activation.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()


def _product(left: Tensor, right: Tensor) -> Tensor:
    if left.dtype == torch.bfloat16 and not has_bf16(left.device.type):
        # The same numbers as bf16 hardware gives, at the speed of fp32.
        return torch.bmm(left.float(), right.float()).bfloat16()
    return torch.bmm(left, right)


def _layer(rows: Tensor, weight: Tensor, activate: bool) -> Tensor:
    """(P, R, in), (P, out, in) -> (P, R, out)."""
    native = rows.dtype == torch.float32 or has_bf16(rows.device.type)
    if _HAS_ONEDNN and rows.is_cpu and len(rows) == 1 and native and min(weight.shape[1:]) > 1:
        activation = ("leaky_relu", [SLOPE]) if activate else ("none", [])
        return torch.ops.mkldnn._linear_pointwise(rows, weight[0], None, *activation, "")
    out = _product(rows, weight.mT)
    return functional.leaky_relu_(out, SLOPE) if activate else out


def _is_activated(layer: int, n_layers: int) -> bool:
    return layer not in (2, n_layers - 1)  # The code and the output are linear.


def _activations(inputs: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    values = [inputs]
    for layer, weight in enumerate(weights):
        values.append(_layer(values[-1], weight, _is_activated(layer, len(weights))))
    return values


def rebuild(inputs: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The reconstructions, without gradients: (P, R, in) -> (P, R, D)."""
    for layer, weight in enumerate(weights):
        inputs = _layer(inputs, weight, _is_activated(layer, len(weights)))
    return inputs


class _MeanError(torch.autograd.Function):
    """Finds the gradients during the forward pass; `backward` only scales them."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        targets: Tensor,
        emphasis: Tensor | None,
        dtype: torch.dtype,
        *weights: Tensor,
    ) -> Tensor:
        n_members, n_rows, _ = inputs.shape
        width = max(weight.shape[1] for weight in weights[:-1])
        n_blocks = max(1, round(n_members * n_rows * width / CPU_BLOCK_CELLS)) if inputs.is_cpu else 1
        block_rows = -(-n_rows // n_blocks)

        compute_weights = [weight.to(dtype) for weight in weights]
        total = inputs.new_zeros(n_members)
        input_gradient = torch.empty_like(inputs)
        emphasis_gradient = None if emphasis is None else torch.empty_like(emphasis)
        weight_gradients: dict[int, Tensor] = {}
        for start in range(0, n_rows, block_rows):
            block = (slice(None), slice(start, start + block_rows))
            values = _activations(inputs[block].to(dtype), compute_weights)
            residual = values.pop() - targets[block]  # fp32 from here to the gradient
            weighted = residual if emphasis is None else residual * emphasis[block]
            errors = weighted.norm(dim=-1, keepdim=True)
            total += errors.sum(dim=(1, 2))
            gradient = weighted / errors.clamp_min_(1e-30)  # A perfect row has gradient zero.
            if emphasis is not None and emphasis_gradient is not None:
                emphasis_gradient[block] = gradient * residual
                gradient *= emphasis[block]

            gradient = gradient.to(dtype)
            for layer in reversed(range(len(weights))):
                below = values.pop()
                share = _product(gradient.mT, below)
                if layer in weight_gradients:
                    weight_gradients[layer] += share
                else:
                    weight_gradients[layer] = share.float()
                gradient = _layer(gradient, compute_weights[layer].mT, activate=False)
                if layer > 0 and _is_activated(layer - 1, len(weights)):
                    torch.ops.aten.leaky_relu_backward.grad_input(
                        gradient, below, SLOPE, True, grad_input=gradient
                    )
            input_gradient[block] = gradient

        by_layer = [weight_gradients[layer] for layer in range(len(weights))]
        ctx.gradients = (input_gradient, None, emphasis_gradient, None, *by_layer)
        ctx.n_rows = n_rows
        return total / n_rows

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        scale = upstream.view(-1, 1, 1) / ctx.n_rows
        gradients, ctx.gradients = ctx.gradients, None
        return tuple(None if gradient is None else gradient.mul_(scale) for gradient in gradients)


def mean_error(
    inputs: Tensor,
    targets: Tensor,
    emphasis: Tensor | None,
    weights: Sequence[Tensor],
    *,
    precision: str,
    align: bool = False,
) -> Tensor:
    """Each member's mean of ‖emphasis ⊙ (rebuilt − target)‖ over rows: (P, R, D) -> (P,).

    `align` pads the outer layers with zeros, which changes no result, to widths that tensor cores take.
    """
    weights = list(weights)
    if align:
        pad_in, pad_out = (-rows.shape[-1] % _TENSOR_CORE_WIDTH for rows in (inputs, targets))
        inputs = functional.pad(inputs, (0, pad_in))
        targets = functional.pad(targets, (0, pad_out))
        emphasis = None if emphasis is None else functional.pad(emphasis, (0, pad_out))
        weights[0] = functional.pad(weights[0], (0, pad_in))
        weights[-1] = functional.pad(weights[-1], (0, 0, 0, pad_out))
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    return _MeanError.apply(inputs, targets, emphasis, dtype, *weights)
