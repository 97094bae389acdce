"""Runs a user's module, which is written for one member, for a stack of P members.

One instance lends its code. Each member's parameters and buffers are slices of tensors (P, ...), which
are put in the place of that instance's own for the length of a call.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from mcm.model.randomness import SuppliedRandomness, seeded

Build = Callable[[], nn.Module]
Call = Callable[..., Tensor]  # Takes the module, then one member's inputs
_Called = tuple[Tensor, list[Tensor]]  # The output, and the buffers afterwards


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


def described(value: object) -> str:
    """What a user's code gave, for an error message."""
    return f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


class _Calling(nn.Module):
    """`functional_call` calls only `forward`."""

    def __init__(self, module: nn.Module, call: Call) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.call(self.module, *inputs)


class Template:
    """`call(module, *inputs)`, for the modules that `build` makes from different seeds."""

    def __init__(self, build: Build, call: Call) -> None:
        self.build, self.call = build, call
        self._caller = _Calling(self.built(0), call)
        tensors = named_tensors(self._caller)
        self._names = list(tensors)
        self.n_values = sum(t.numel() for t in tensors.values() if not nn.parameter.is_lazy(t))
        self._buffers = [
            position
            for position, tensor in enumerate(tensors.values())
            if not isinstance(tensor, nn.Parameter)
        ]

    def built(self, seed: int) -> nn.Module:
        """On the CPU, so that a seed means the same on any device."""
        with seeded(seed):
            return self.build()

    def packed(
        self, tensors: Sequence[Tensor], inputs: Sequence[Tensor], uniform: Tensor, *, training: bool
    ) -> Tensor:
        """All members in one computation. Everything is (P, ...), and `uniform` holds their random numbers.

        In training, buffers are updated in place.
        """

        def one_member(own: list[Tensor], own_inputs: list[Tensor], own_uniform: Tensor) -> _Called:
            with SuppliedRandomness(own_uniform) if len(own_uniform) else nullcontext():
                return self._call(own, own_inputs)

        self._caller.train(training)
        outputs, buffers = vmap(one_member)(list(tensors), list(inputs), uniform)
        if training:
            self._keep(buffers, tensors)
        return outputs

    def in_turn(
        self, tensors: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[int], *, training: bool
    ) -> Tensor:
        """As `packed`, but member by member with the global generators seeded, which any code allows."""
        self._caller.train(training)
        outputs, buffers = [], []
        for index, seed in enumerate(seeds):
            with seeded(seed, inputs[0].device.type):
                output, own_buffers = self._call([t[index] for t in tensors], [t[index] for t in inputs])
            outputs.append(output)
            buffers.append(own_buffers)
        if training:
            self._keep([torch.stack(alike) for alike in zip(*buffers, strict=True)], tensors)
        return torch.stack(outputs)

    def _call(self, tensors: list[Tensor], inputs: list[Tensor]) -> _Called:
        """One member's output, and its buffers afterwards, whether changed in place or replaced."""
        by_name = dict(zip(self._names, tensors, strict=True))
        buffer_names = [self._names[position] for position in self._buffers]
        for name in buffer_names:  # Copies, since the backward pass may need them after they are updated.
            by_name[name] = by_name[name].clone()
        # The inputs are other code's too, and a module may change them in place.
        output = functional_call(self._caller, by_name, tuple(tensor.clone() for tensor in inputs))
        return output, [by_name[name] for name in buffer_names]

    @torch.no_grad()
    def _keep(self, buffers: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
        for position, buffer in zip(self._buffers, buffers, strict=True):
            tensors[position].copy_(buffer)
