"""Finds out whether a user's module can be packed, by holding a pack against the modules themselves.

The seeds and the inputs are fixed, so the verdict is the same for every member and every pack.
"""

import random
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mcm.hardware import first_line
from mcm.model.randomness import CountedRandomness, seeded
from mcm.model.stacking import Template, named_tensors, stack

_SEEDS = (1, 2)  # Not the template's own, which would hide what it fails to take from a member
_TOLERANCE = 1e-3
_TORCHS_OWN = frozenset(vars(nn.Module()))
_HIDDEN_STATE = "its result depends on something besides its parameters, buffers and input"


@dataclass(frozen=True)
class Verdict:
    trained: tuple[int, ...] = ()  # The positions of the tensors that get a gradient
    obstacle: str | None = None  # Why it cannot be packed
    has_own_state: bool = False  # Whether members cannot even take turns with one instance


def example_inputs(*shapes: tuple[int, ...]) -> list[Tensor]:
    """Numbers between 0 and 1, which suit masks, logarithms and cross-entropies."""
    generator = torch.Generator().manual_seed(0)
    return [torch.empty(shape).uniform_(0.05, 0.95, generator=generator) for shape in shapes]


def count_draws(template: Template, inputs: Sequence[Tensor], *, training: bool = True) -> int:
    """How many random numbers a member uses on inputs of these shapes."""
    module = template.built(0).train(training)
    with seeded(0), CountedRandomness() as randomness:
        template.call(module, *(tensor.clone() for tensor in inputs))
    return randomness.n_used


@torch.enable_grad()
def rehearse(template: Template, inputs: Sequence[Tensor], *, training: bool = True) -> Verdict:
    """Judge the call on one member's `inputs`. An error of the module's own is raised."""
    with warnings.catch_warnings(action="ignore"):  # Real training gives them.
        module = template.built(_SEEDS[0]).train(training)
        if cause := _state_outside_tensors(template, module, inputs):
            return Verdict(obstacle=cause, has_own_state=True)
        tensors = named_tensors(module).values()
        trained = tuple(at for at, tensor in enumerate(tensors) if tensor.is_leaf and tensor.grad is not None)
        comparison = _Comparison(template, inputs, trained, training)
        obstacle = comparison.obstacle_to_packing()
        if obstacle is not None and not comparison.can_take_turns():
            return Verdict(trained, _HIDDEN_STATE, has_own_state=True)
        return Verdict(trained, obstacle)


def _state_outside_tensors(template: Template, module: nn.Module, inputs: Sequence[Tensor]) -> str | None:
    """Calls the module, and leaves its gradients in it."""
    tensors = named_tensors(module)
    for name, tensor in tensors.items():
        if nn.parameter.is_lazy(tensor):
            return f"self.{name} gets its shape only at the first call"
        if tensor.requires_grad and not isinstance(tensor, nn.Parameter):
            return f"self.{name} needs gradients but is not a parameter"
    addresses = [tensor.data_ptr() for tensor in tensors.values() if tensor.numel() > 0]
    if len(set(addresses)) < len(addresses):
        return "two of its tensors share their memory"

    before = _attributes(module)
    with seeded(0):
        output = template.call(module, *(tensor.clone() for tensor in inputs))
    if output.requires_grad:
        output.sum().backward()
    after = _attributes(module)
    for name in [*before, *after]:
        if before.get(name) != after.get(name):
            return f"it changes self.{name}, which is not a buffer of one shape"
    return None


def _attributes(module: nn.Module) -> dict[str, str]:
    """Each tensor's shape, and the text of every other attribute."""
    found = {}
    for path, submodule in module.named_modules():
        for name, value in vars(submodule).items():
            if name not in _TORCHS_OWN and not isinstance(value, Tensor):
                found[f"{path}.{name}" if path else name] = repr(value)
    return found | {name: str(tensor.shape) for name, tensor in named_tensors(module).items()}


@dataclass
class _Comparison:
    """Of outputs, gradients and updated buffers, between a stack and its members' own modules."""

    template: Template
    inputs: Sequence[Tensor]
    trained: tuple[int, ...]
    training: bool

    def obstacle_to_packing(self) -> str | None:
        expected, uniforms = [], []
        for seed in _SEEDS:
            module = self.template.built(seed)
            with seeded(seed):
                states = _generator_states()
                with CountedRandomness() as randomness:
                    expected.append(self._of_module(module))
                if _generator_states() != states:
                    return "it draws random numbers from Python or NumPy, and not from torch"
            uniforms.append(randomness.uniform)
        try:
            packed = partial(self.template.packed, uniform=torch.stack(uniforms))
            agrees = _agree(self._of_stack(packed), expected)
        except Exception as error:  # Whatever `vmap` cannot do
            return _in_plain_words(error)
        return None if agrees else "it gives other numbers under torch.vmap"

    def can_take_turns(self) -> bool:
        expected = []
        for seed in _SEEDS:
            module = self.template.built(seed)
            with seeded(seed):
                expected.append(self._of_module(module))
        try:
            return _agree(self._of_stack(partial(self.template.in_turn, seeds=_SEEDS)), expected)
        except Exception:  # The modules themselves have just worked.
            return False

    def _of_module(self, module: nn.Module) -> list[Tensor]:
        output = self.template.call(module.train(self.training), *(t.clone() for t in self.inputs))
        return self._results(output, list(named_tensors(module).values()), n_members=1)

    def _of_stack(self, call: Callable[..., Tensor]) -> list[Tensor]:
        tensors = stack([list(named_tensors(self.template.built(seed)).values()) for seed in _SEEDS])
        for position in self.trained:
            tensors[position].requires_grad_()
        output = call(tensors, stack([self.inputs] * len(_SEEDS)), training=self.training)
        return self._results(output, tensors, len(_SEEDS))

    def _results(self, output: Tensor, tensors: list[Tensor], n_members: int) -> list[Tensor]:
        """Each is (members, values)."""
        results = [tensor.reshape(n_members, -1) for tensor in [output, *tensors] if tensor.numel() > 0]
        if self.trained:
            weights = [tensors[position] for position in self.trained]
            # Squared, since an output such as a softmax has a constant sum.
            gradients = torch.autograd.grad(output.square().sum(), weights, materialize_grads=True)
            # As one vector, since a gradient that is zero but for rounding has no scale of its own.
            results.append(torch.cat([gradient.reshape(n_members, -1) for gradient in gradients], dim=1))
        return results


@torch.no_grad()
def _agree(stacked: list[Tensor], by_member: list[list[Tensor]]) -> bool:
    for got, *own in zip(stacked, *by_member, strict=True):
        got = got.float().nan_to_num(0, 0, 0)
        expected = torch.cat(own).float().nan_to_num(0, 0, 0)
        if (got - expected).norm() > _TOLERANCE * expected.norm():
            return False
    return True


def _generator_states() -> tuple[object, ...]:
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position


def _in_plain_words(error: Exception) -> str:
    message = first_line(error)
    if "data-dependent control flow" in message or ".item()" in message:
        return "it reads a tensor's value in Python, as `if tensor` and `.item()` do"
    if "random operation" in message:
        return "it uses a random function that packs do not supply"
    if "dynamic shape" in message:
        return "a shape depends on values, as in `rows[rows > 0]`, which torch.where would avoid"
    return f"torch.vmap cannot run it ({message.partition('. ')[0].rstrip('.')})"
