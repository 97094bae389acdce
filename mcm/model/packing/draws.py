"""Torch's random functions, each as a draw that needs no tensor's values and some arithmetic on that draw.

Under `vmap`, torch would take all members' numbers from one generator, so that a member's share would depend
on its neighbours. Instead, the draws are made before the step, by torch's own functions from each member's
seed. A random function that is not answered here makes `vmap` raise.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# `draw(function, *args, **kwargs)` gives a member's result of that call, with ones for a tensor in `args`.
Draw = Callable[..., Tensor]


def _whole(function: Callable[..., Tensor], draw: Draw, *args: Any, **kwargs: Any) -> Tensor:
    """For a function that takes only the shape of its first argument, if that is a tensor at all."""
    if any(isinstance(value, Tensor) for value in [*args[1:], *kwargs.values()]):
        return function(*args, **kwargs)
    return draw(function, *args, **kwargs)


def _sized(function: Callable[..., Tensor], draw: Draw, *args: Any, **kwargs: Any) -> Tensor:
    if args and isinstance(args[0], Tensor):  # A size or a bound, whose value matters
        return function(*args, **kwargs)
    return _whole(function, draw, *args, **kwargs)


def _fill(function: Callable[..., Tensor], draw: Draw, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return tensor.copy_(_whole(function, draw, tensor, *args, **kwargs))


def _dropout(
    function: Callable[..., Tensor],
    draw: Draw,
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
) -> Tensor:
    if not training or p == 0:
        return input
    factors = _whole(function, draw, input, p)
    return input.mul_(factors) if inplace else input * factors


def _bernoulli(draw: Draw, input: Tensor, p: float | None = None) -> Tensor:
    if p is not None:
        return _whole(torch.bernoulli, draw, input, p)
    return (draw(torch.rand, input.shape, dtype=input.dtype, device=input.device) < input).to(input.dtype)


def _normal(draw: Draw, mean: Any, std: Any = 1.0, *args: Any, **kwargs: Any) -> Tensor:
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    if not tensors:
        return draw(torch.normal, mean, std, *args, **kwargs)
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
    place: dict[str, Any] = {"dtype": tensors[0].dtype, "device": tensors[0].device}
    if isinstance(std, Tensor):
        return (draw(torch.randn, shape, **place) * std + mean).detach()
    return (draw(torch.normal, 0.0, std, shape, **place) + mean).detach()


def _attention(
    draw: Draw,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Written out, since the fused kernel draws its dropout itself."""
    logits = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(logits.shape[-2:], dtype=torch.bool, device=logits.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        logits = logits.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        logits = logits + attn_mask
    sees_nothing = logits.isneginf().all(dim=-1, keepdim=True)  # Torch gives such a query zeros.
    weights = logits.masked_fill(sees_nothing, 0).softmax(dim=-1).masked_fill(sees_nothing, 0)
    return _dropout(functional.dropout, draw, weights, dropout_p) @ value


def _by(answer: Callable[..., Tensor], *functions: Any) -> dict[Any, Callable[..., Tensor]]:
    return {function: partial(answer, function) for function in functions}


# Each takes a `Draw`, and then the arguments of the function that it stands for.
ANSWERS: dict[Any, Callable[..., Tensor]] = {
    **_by(_sized, torch.rand, torch.randn, torch.randint, torch.randperm),
    **_by(_whole, torch.rand_like, torch.randn_like, torch.randint_like),
    **_by(_fill, Tensor.normal_, Tensor.uniform_, Tensor.bernoulli_, Tensor.exponential_),
    **_by(_dropout, functional.dropout, functional.dropout1d),
    torch.bernoulli: _bernoulli,
    Tensor.bernoulli: _bernoulli,
    torch.normal: _normal,
    functional.scaled_dot_product_attention: _attention,
}
# Written in Python, where they call the functions above
DRAWING_INSIDE = (functional.gumbel_softmax, functional.multi_head_attention_forward)
