"""The stacked autoencoder, where nearly all of the arithmetic is.

Axes: P members, R rows (every masked view is a row), D features. Weights are (P, out, in).
The backward pass is written out, so that a CPU can take a block of rows forward and back while
its activations are still in the cache. Hidden activations are (P, width, R): then the left factor
of every large product is contiguous, which spares bf16 on a CPU a slow transposition.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mcm.hardware import on_cpu
from mcm.model.products import SLOPE, aligned, product, trained_product
from mcm.model.stack_rounding import may_round_freely

CPU_BLOCK_CELLS = 2**18  # Per layer's activations: 1 MiB in fp32.
_TILE_ROWS = 64  # CPU products are fastest on a whole number of these.
_CODE_LAYER = 2  # It has no activation, and nor has the output layer.


def rebuild(inputs: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The reconstructions, without gradients: (P, R, in) -> (P, R, D)."""
    for layer, weight in enumerate(weights):
        inputs = product(inputs, weight.mT, activate=layer not in (_CODE_LAYER, len(weights) - 1))
    return inputs


def rebuild_with_gradients(inputs: Tensor, weights: Sequence[Tensor], precision: str) -> Tensor:
    """As `rebuild`, for a loss that needs the reconstructions themselves. It is slower than `mean_error`."""
    dtype = _dtype_of(precision)
    values = inputs.to(dtype)
    for layer, weight in enumerate(weights):
        values = trained_product(values, weight.to(dtype).mT, tf32=False)
        if layer not in (_CODE_LAYER, len(weights) - 1):
            values = functional.leaky_relu(values, SLOPE)
    return values.float()


def _dtype_of(precision: str) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" else torch.float32


class _SummedError(torch.autograd.Function):
    """Finds the gradients during the forward pass; `backward` only scales them."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        targets: Tensor,
        emphasis: Tensor | None,
        dtype: torch.dtype,
        linear_layer: int | None,
        *weights: Tensor,
    ) -> Tensor:
        n_members, n_rows, _ = inputs.shape
        width = max(weight.shape[1] for weight in weights[:-1])
        n_blocks = max(1, round(n_members * n_rows * width / CPU_BLOCK_CELLS)) if on_cpu(inputs) else 1
        block_rows = math.ceil(n_rows / n_blocks / _TILE_ROWS) * _TILE_ROWS

        layers = [weight.to(dtype) for weight in weights]
        hidden_layers, output_layer = layers[:-1], layers[-1]
        # Copied once for all blocks, where a product would otherwise do so in each.
        transposed = [layer.mT.contiguous() if n_blocks > 1 else layer.mT for layer in layers[1:]]
        total = inputs.new_zeros(n_members)
        input_gradient = torch.empty_like(inputs)
        emphasis_gradient = None if emphasis is None else torch.empty_like(emphasis)
        weight_gradients: list[Tensor] = []
        for start in range(0, n_rows, block_rows):
            block = (slice(None), slice(start, start + block_rows))
            values = [inputs[block].to(dtype).mT]
            for layer, weight in enumerate(hidden_layers):
                values.append(product(weight, values[-1], activate=layer != linear_layer))
            # (P, R, D), and fp32 from here to the gradient
            residual = product(values[-1].mT, output_layer.mT).float().sub_(targets[block])
            weighted = residual if emphasis is None else residual * emphasis[block]
            errors = torch.linalg.vector_norm(weighted, dim=-1, keepdim=True)
            total += errors.sum(dim=(1, 2))
            gradient = weighted.div_(errors.clamp_min_(1e-30))  # A perfect row has gradient zero.
            if emphasis is not None and emphasis_gradient is not None:
                emphasis_gradient[block] = gradient * residual
                gradient *= emphasis[block]

            gradient = gradient.to(dtype).mT
            shares = []  # This block's part of each weight's gradient, from the last layer to the first
            for layer in reversed(range(len(hidden_layers))):
                activation = values.pop()
                shares.append(product(gradient, activation.mT))
                gradient = product(transposed[layer], gradient)
                if layer != linear_layer:
                    torch.ops.aten.leaky_relu_backward.grad_input(
                        gradient, activation, SLOPE, True, grad_input=gradient
                    )
            shares.append(product(gradient, values.pop().mT))
            input_gradient[block] = product(gradient.mT, layers[0])
            if weight_gradients:
                for summed, share in zip(weight_gradients, shares, strict=True):
                    summed += share
            else:
                weight_gradients = [share.float() for share in shares]

        ctx.save_for_backward(input_gradient, emphasis_gradient, *reversed(weight_gradients))
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        scale = upstream.view(-1, 1, 1)
        inputs, emphasis, *weights = (None if saved is None else saved * scale for saved in ctx.saved_tensors)
        return inputs, None, emphasis, None, None, *weights


def _folding_pays(code: Tensor, after: Tensor, n_rows: int) -> bool:
    _, latent, n_in = code.shape
    n_out = after.shape[1]
    return n_in * n_out <= latent * (n_in + n_out) and n_rows >= 8 * n_in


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

    `align` pads rows and features with zeros, which changes no result, to what tensor cores take.
    """
    weights, n_rows = list(weights), inputs.shape[1]
    code, after = weights[_CODE_LAYER : _CODE_LAYER + 2]
    folded = _folding_pays(code, after, n_rows)
    if folded:
        # The code is linear, so its two layers are one matrix, and no row's code need be written out.
        both = torch.bmm(after, code) if may_round_freely(code) else trained_product(after, code, tf32=False)
        weights[_CODE_LAYER : _CODE_LAYER + 2] = [both]
    if align:
        inputs, targets = aligned(inputs, -2, -1), aligned(targets, -2, -1)
        emphasis = None if emphasis is None else aligned(emphasis, -2, -1)
        weights[0], weights[-1] = aligned(weights[0], -1), aligned(weights[-1], -2)
    dtype = _dtype_of(precision)
    linear_layer = None if folded else _CODE_LAYER
    return _SummedError.apply(inputs, targets, emphasis, dtype, linear_layer, *weights) / n_rows
