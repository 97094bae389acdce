"""A user's modules and their tensors. In a pack, a member's are slices of tensors (P, ...)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from mcm.model.packing.python_state import State, python_state
from mcm.model.randomness import seeded

Build = Callable[[], nn.Module]  # It draws from the global generators.
Call = Callable[..., Tensor]  # Takes the module, then one member's inputs


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters, its buffers, and the tensors that it keeps as plain attributes."""
    tensors: dict[str, Tensor] = dict(module.named_parameters()) | dict(module.named_buffers())
    for path, submodule in module.named_modules():
        for name, value in vars(submodule).items():
            if isinstance(value, Tensor):
                tensors[f"{path}.{name}" if path else name] = value
    return tensors


def stack(by_member: Sequence[Sequence[Tensor]], device: str = "cpu") -> list[Tensor]:
    """Each member's tensors -> copies (P, ...)."""
    return [torch.stack(alike).detach().to(device) for alike in zip(*by_member, strict=True)]


@torch.no_grad()
def copy_into(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def moved(module: nn.Module, device: str) -> nn.Module:
    """`module.to(device)`, which by itself leaves the tensors that are plain attributes behind."""
    for submodule in module.modules():
        for name, value in list(vars(submodule).items()):
            if isinstance(value, Tensor):
                setattr(submodule, name, value.to(device))
    return module.to(device)


def described(value: object) -> str:
    """What a user's code gave, for an error message."""
    return f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


@dataclass(frozen=True)
class Template:
    """`call(module, *inputs)`, for the modules that `build` makes from different seeds."""

    build: Build
    call: Call
    functions: Mapping[str, Any] = field(default_factory=dict)  # The user's that `call` runs, by name

    def built(self, seed: int, device: str = "cpu") -> nn.Module:
        """It is built on the CPU, so that a seed means the same on any device."""
        with seeded(seed):
            module = self.build()
        return module if device == "cpu" else moved(module, device)

    def state(self, module: nn.Module, *, with_weights: bool = False) -> State:
        """What the module and the user's code hold. The values of its own tensors count `with_weights`."""
        own = [] if with_weights else named_tensors(module).values()
        return python_state({"self": module, **self.functions}, own)


class _Calling(nn.Module):
    """`functional_call` calls only `forward`."""

    def __init__(self, module: nn.Module, call: Call) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, around: Any, *inputs: Tensor) -> Tensor:
        with around:
            return self.call(self.module, *inputs)


class Lender:
    """One instance that lends its code. A member's tensors take the place of its own for a call."""

    def __init__(self, template: Template, seed: int) -> None:
        self.module = template.built(seed)
        self._caller = _Calling(self.module, template.call)
        tensors = named_tensors(self._caller)
        self.own_tensors = list(tensors.values())
        self.buffers = [
            at for at, tensor in enumerate(self.own_tensors) if not isinstance(tensor, nn.Parameter)
        ]
        self._names = list(tensors)
        self._is_training: bool | None = None

    def __call__(
        self, tensors: Sequence[Tensor], inputs: Sequence[Tensor], *, training: bool, around: Any = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The output, and the buffers afterwards, whether changed in place or replaced.

        `around` is a context for the user's code alone.
        """
        if self._is_training != training:
            self._caller.train(training)
            self._is_training = training
        by_name = dict(zip(self._names, tensors, strict=True))
        buffer_names = [self._names[position] for position in self.buffers]
        for name in buffer_names:  # Copies, since the backward pass may need them after they are updated.
            by_name[name] = by_name[name].clone()
        # The inputs are other code's too, and a module may change them in place.
        arguments = (around or nullcontext(), *(tensor.clone() for tensor in inputs))
        output = functional_call(self._caller, by_name, arguments)
        return output, [by_name[name] for name in buffer_names]
