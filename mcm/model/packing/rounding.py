"""Makes a pack on a CPU round as each of its members would by itself.

Training magnifies a difference in the last bit, and `vmap` computes some common layers in another order than
torch does for one module. Here they get torch's own kernels, for the whole stack where that keeps the bits,
and else for one member after another.

Axes: P members, B rows, C channels.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_VECTOR = 16  # Kernels round the values that do not fill a last vector in another way.
_LEAST_BLAS_PRODUCT = 400  # Below so many multiplications, a batched product has a kernel of its own.

# Takes a function and its arguments, in which each tensor is (P, ...), and gives the result (P, ...).
_Rule = Callable[..., Tensor]


def _in_turn(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    n_members = len(args[0])

    def by_member(value: Any) -> Any:
        return value.unbind() if isinstance(value, Tensor) else [value] * n_members

    positional = [by_member(value) for value in args]
    named = {name: by_member(value) for name, value in kwargs.items()}
    results = [
        function(*(own[member] for own in positional), **{name: own[member] for name, own in named.items()})
        for member in range(n_members)
    ]
    return torch.stack(results)


class _StackedLinear(torch.autograd.Function):
    """Rows (P, B, in), weights (P, out, in) and biases (P, out), in the products that one layer takes."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return torch.bmm(rows, weight.mT) if bias is None else torch.baddbmm(bias[:, None], rows, weight.mT)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        of_rows, of_weight, of_bias = ctx.needs_input_grad
        return (
            torch.bmm(upstream, weight) if of_rows else None,
            torch.bmm(upstream.mT, rows) if of_weight else None,
            upstream.sum(dim=1) if of_bias else None,
        )


def _linear(function: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_matrix = input.dim() == weight.dim() == 3 and min(*input.shape[1:], weight.shape[1]) > 1
    if is_matrix and input.shape[1] * weight.shape[1] * weight.shape[2] >= _LEAST_BLAS_PRODUCT:
        return _StackedLinear.apply(input, weight, bias)
    return _in_turn(function, input, weight, bias)


def _batch_norm(function: Any, input: Tensor, *statistics: Tensor | None, **options: Any) -> Tensor:
    if input.dim() != 3 or input.shape[2] % _VECTOR:
        return _in_turn(function, input, *statistics, **options)

    def flat(value: Any) -> Any:
        return value.view(-1) if isinstance(value, Tensor) else value

    side_by_side = input.transpose(0, 1).flatten(1)  # (B, P·C)
    options = {name: flat(value) for name, value in options.items()}
    normalised = function(side_by_side, *map(flat, statistics), **options)
    return normalised.unflatten(1, (len(input), -1)).transpose(0, 1).contiguous()


class _OutsideVmap(torch.autograd.Function):
    """Its `vmap` gets the whole stack's tensors, and autograd follows whatever is done with them there."""

    @staticmethod
    def forward(work: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        return work(*(tensor[None] for tensor in tensors))[0]  # They are the same for all members.

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Any, work: Callable[..., Tensor], *tensors: Tensor) -> tuple[Tensor, int]:
        stacked = [
            tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        ]
        return work(*stacked), 0


def _by_rule(rule: _Rule, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    def work(*stacked: Tensor) -> Tensor:
        remaining = iter(stacked)

        def placed(value: Any) -> Any:
            return next(remaining) if isinstance(value, Tensor) else value

        return rule(function, *map(placed, args), **{name: placed(value) for name, value in kwargs.items()})

    tensors = [value for value in [*args, *kwargs.values()] if isinstance(value, Tensor)]
    return _OutsideVmap.apply(work, *tensors)


_RULES: dict[Any, _Rule] = {
    functional.linear: _linear,
    functional.batch_norm: _batch_norm,
    functional.layer_norm: _in_turn,
    functional.group_norm: _in_turn,
}
_ROUNDED_BY_POSITION = {
    torch.sigmoid,
    Tensor.sigmoid,
    functional.silu,
    functional.elu,
    functional.selu,
    functional.softplus,
}


def rounded_as_alone(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of that call under `vmap`."""
    if args and function in _RULES:
        return _by_rule(_RULES[function], function, args, kwargs)
    if args and function in _ROUNDED_BY_POSITION and not kwargs.get("inplace"):
        fills_its_vectors = args[0].numel() % (2 * _VECTOR) == 0  # These kernels take two at a time.
        if not fills_its_vectors:
            return _by_rule(_in_turn, function, args, kwargs)
    return function(*args, **kwargs)
