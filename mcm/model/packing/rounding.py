"""Makes a pack on a CPU round as each of its members would by itself.

Training magnifies a difference in the last bit, and `vmap` computes some common layers in another order than
torch does for one module. Here they get torch's own kernels, for the whole stack where that keeps the bits,
and else for one member after another.

Axes: P members, B rows, C channels.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mcm.model.stack_rounding import VECTOR, fills_its_vectors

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


def _stacked_linear(function: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _StackedLinear.apply(input, weight, bias)


@cache
def _rule_for_linear(n_rows: int, n_in: int, n_out: int) -> _Rule | None:
    """The fastest that keeps a layer's bits with this machine's library. None stands for `vmap`'s own way."""

    def numbers(*shape: int) -> Tensor:
        return torch.arange(2.0 * math.prod(shape)).sin().view(2, *shape)  # `vmap` allows no random ones.

    rows, upstream = numbers(n_rows, n_in), numbers(n_rows, n_out)
    weight, bias = numbers(n_out, n_in), numbers(1, n_out)
    # The output, and the gradients of the rows and of the weight
    alone = [torch.addmm(bias[1], rows[1], weight[1].T), upstream[1] @ weight[1], upstream[1].T @ rows[1]]
    ways: dict[_Rule | None, list[Tensor]] = {
        None: [rows @ weight.mT + bias, upstream @ weight, (rows.mT @ upstream).mT],
        _stacked_linear: [torch.baddbmm(bias, rows, weight.mT), upstream @ weight, upstream.mT @ rows],
    }
    for rule, results in ways.items():
        if all(torch.equal(stacked[1], own) for stacked, own in zip(results, alone, strict=True)):
            return rule
    return _in_turn


def _batch_norm(function: Any, input: Tensor, *statistics: Tensor | None, **options: Any) -> Tensor:
    if input.dim() != 3 or input.shape[2] % VECTOR:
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


def _rule_for(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Rule | None:
    if function is functional.linear and len(args) > 1:
        rows, weight = args[:2]
        if rows.dim() == weight.dim() == 2:
            return _rule_for_linear(*rows.shape, len(weight))
        return _in_turn
    if function in _ROUNDED_BY_POSITION and not kwargs.get("inplace"):
        return None if fills_its_vectors(args[0]) else _in_turn
    return _RULES.get(function)


def rounded_as_alone(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of that call under `vmap`."""
    rule = _rule_for(function, args, kwargs) if args else None
    return function(*args, **kwargs) if rule is None else _by_rule(rule, function, args, kwargs)
