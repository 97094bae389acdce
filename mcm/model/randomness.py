"""Random numbers for a user's code that are its member's own, whatever else is in the pack.

Under `vmap`, torch would draw all members' numbers from one generator, so a member's share would depend
on its neighbours. Instead, each member brings uniform numbers, and torch's random functions are answered
from those. A function that is not answered here makes `vmap` raise, and its model is then not packed.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

_HALF_STEP = 2**-24  # Keeps 2u − 1 off −1, for a uniform u in float32


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch. The caller gets its own states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_gpu = device == "cuda"
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class SuppliedRandomness(TorchFunctionMode):
    """Within it, torch's random functions use up `uniform`: one member's numbers (n,), from 0 up to 1."""

    def __init__(self, uniform: Tensor) -> None:
        super().__init__()
        self.uniform = uniform
        self.n_used = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _DRAWING_INSIDE:
            with self:
                return redispatch_function(function, types, args, kwargs)
        if function in _ANSWERS and kwargs.get("generator") is None:
            return _ANSWERS[function](self, *args, **kwargs)
        return function(*args, **kwargs)

    def take(self, shape: Sequence[int]) -> Tensor:
        start, self.n_used = self.n_used, self.n_used + math.prod(shape)
        if self.n_used > len(self.uniform):
            raise RuntimeError("The model draws more random numbers than it did for its first full batch.")
        return self.uniform[start : self.n_used].reshape(tuple(shape))

    def normal(self, shape: Sequence[int]) -> Tensor:
        return (2 * self.take(shape) - 1 + _HALF_STEP).erfinv() * math.sqrt(2)


class CountedRandomness(SuppliedRandomness):
    """Finds how many numbers a call uses, and keeps them so that the call can be repeated."""

    def __init__(self) -> None:
        super().__init__(torch.empty(0))

    def take(self, shape: Sequence[int]) -> Tensor:
        self.uniform = torch.cat([self.uniform, torch.rand(math.prod(shape))])
        return super().take(shape)


# Each answer has the arguments of the torch function that it stands for. Its result lies where the
# supplied numbers do, so it ignores `device` and the like.
Source = SuppliedRandomness


def _shape(sizes: tuple[Any, ...], size: Sequence[int] | None) -> Sequence[int]:
    """Torch takes `rand(2, 3)`, `rand((2, 3))` and `rand(size=(2, 3))`."""
    if size is not None:
        return size
    return sizes[0] if isinstance(sizes[0], Sequence) else sizes


def _empty(source: Source, *sizes: Any, size: Any = None, dtype: Any = None, **_: Any) -> Tensor:
    # It has to be the member's own, or `normal_` and the like could not fill it.
    return source.uniform.new_empty(_shape(sizes, size), dtype=dtype)


def _rand(source: Source, *sizes: Any, size: Any = None, dtype: Any = None, **_: Any) -> Tensor:
    return source.take(_shape(sizes, size)).to(dtype, copy=True)


def _randn(source: Source, *sizes: Any, size: Any = None, dtype: Any = None, **_: Any) -> Tensor:
    return source.normal(_shape(sizes, size)).to(dtype)


def _like(answer: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def answer_like(source: Source, input: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        return answer(source, *args, size=input.shape, dtype=dtype or input.dtype, **kwargs)

    return answer_like


def _randint(source: Source, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
    bounds = list(args)
    size = kwargs["size"] if "size" in kwargs else bounds.pop()
    high = kwargs["high"] if "high" in kwargs else bounds.pop()
    low = bounds.pop() if bounds else kwargs.get("low", 0)
    drawn = low + (source.take(size).double() * (high - low)).long()
    return drawn.to(dtype)


def _randperm(source: Source, n: int, dtype: Any = None, **_: Any) -> Tensor:
    return source.take([n]).argsort(stable=True).to(dtype)


def _bernoulli(source: Source, input: Tensor, p: float | Tensor | None = None, **_: Any) -> Tensor:
    chances = input if p is None else p
    return (source.take(input.shape) < chances).to(input.dtype)


def _normal(source: Source, mean: Any = 0.0, std: Any = 1.0, size: Any = None, **_: Any) -> Tensor:
    if size is None:
        size = torch.broadcast_shapes(*(value.shape for value in (mean, std) if isinstance(value, Tensor)))
    return (mean + std * source.normal(size)).detach()


def _fill_normal(source: Source, tensor: Tensor, mean: float = 0, std: float = 1, **_: Any) -> Tensor:
    return tensor.copy_(mean + std * source.normal(tensor.shape))


def _fill_uniform(source: Source, tensor: Tensor, low: float = 0, to: float = 1, **kwargs: Any) -> Tensor:
    low = kwargs.get("from", low)
    return tensor.copy_(low + (to - low) * source.take(tensor.shape))


def _fill_bernoulli(source: Source, tensor: Tensor, p: float | Tensor = 0.5, **_: Any) -> Tensor:
    return tensor.copy_(source.take(tensor.shape) < p)


def _fill_exponential(source: Source, tensor: Tensor, lambd: float = 1, **_: Any) -> Tensor:
    return tensor.copy_(-source.take(tensor.shape).clamp_min(_HALF_STEP).log() / lambd)


def _dropout(
    source: Source, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    if not training or p == 0:
        return input
    scale = 1 / (1 - p) if p < 1 else 0.0
    # Rounding up gives 1 where the number is above p and else 0, much faster than comparing does.
    factors = (source.take(input.shape) - p).ceil_().mul_(scale).to(input.dtype)
    return input.mul_(factors) if inplace else input * factors


def _assign(source: Source, tensor: Tensor, index: Any, value: Any) -> None:
    """`rows[chosen] = 0` for a Boolean `chosen`, which `vmap` refuses once that is each member's own."""
    is_mask = isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == tensor.shape
    if is_mask and isinstance(value, int | float):
        tensor.masked_fill_(index, value)
    else:
        tensor[index] = value


def _attention(
    source: Source,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    **_: Any,
) -> Tensor:
    """Written out, since the fused kernel draws its dropout itself."""
    logits = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(logits.shape[-2:], dtype=torch.bool, device=logits.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        logits = logits.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        logits = logits + attn_mask
    return _dropout(source, logits.softmax(dim=-1), dropout_p) @ value


_DRAWING_INSIDE = (functional.gumbel_softmax, functional.multi_head_attention_forward)
_ANSWERS: dict[Any, Callable[..., Any]] = {
    torch.empty: _empty,
    torch.empty_like: _like(_empty),
    torch.rand: _rand,
    torch.rand_like: _like(_rand),
    torch.randn: _randn,
    torch.randn_like: _like(_randn),
    torch.randint: _randint,
    torch.randint_like: _like(_randint),
    torch.randperm: _randperm,
    torch.bernoulli: _bernoulli,
    Tensor.bernoulli: _bernoulli,
    torch.normal: _normal,
    Tensor.normal_: _fill_normal,
    Tensor.uniform_: _fill_uniform,
    Tensor.bernoulli_: _fill_bernoulli,
    Tensor.exponential_: _fill_exponential,
    Tensor.__setitem__: _assign,
    functional.dropout: _dropout,
    functional.scaled_dot_product_attention: _attention,
}
