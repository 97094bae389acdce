"""Finds out whether a user's module can be packed, from one call of each kind that training will make.

Agreeing numbers would show too little, since a hook or a schedule may act only later or on other rows. So it
also rules out each way in which a later step could differ from this one.
"""

import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from mcm.model.packing.obstacles import CannotPack, DiffersBySeed, HiddenState, errors_as_obstacles
from mcm.model.packing.pack import Pack, Scene
from mcm.model.packing.python_state import State, first_difference
from mcm.model.packing.script import HookWatch, Recorder, Script
from mcm.model.packing.template import Lender, Template, named_tensors, stack
from mcm.model.randomness import seeded, step_seed

_TOLERANCE = 1e-3
_CALLED_BY_A_LOOP = ("train", "eval", "parameters")


class _Results(NamedTuple):
    """Of one call of the module by itself."""

    tensors: list[Tensor]  # Its output, and its own tensors afterwards
    trained: list[int]  # The positions of its tensors that got a gradient
    gradients: list[Tensor]  # Theirs, and those of the inputs that need one


class Rehearsal:
    """Of members with these `seeds`. `examples` holds one member's inputs for each scene, on the device.

    Making one raises `HiddenState`, or an error of the module's own.
    """

    def __init__(
        self,
        template: Template,
        seeds: Sequence[int],
        examples: Mapping[Scene, Sequence[Tensor]],
        device: str,
    ) -> None:
        self.trained: list[int] = []  # Once it is packed: the positions of the tensors that get a gradient
        self._template, self._seeds, self._examples, self._device = template, seeds, examples, device
        self._watch = HookWatch()
        with self._watch:
            self._lender = Lender(template, seeds[0])
        _require_plain_tensors(self._lender.module)
        self._state = template.state(self._lender.module)
        self._state_with_weights = template.state(self._lender.module, with_weights=True)
        self.require_unchanged()  # Building it may leave a trace already.
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():  # Real training gives them.
            self._expected = {scene: self._by_itself(scene) for scene in examples}
        for seed in set(seeds[1:]) - {seeds[0]}:
            with self._watch:
                other = template.built(seed)
            if path := first_difference(self._state, template.state(other)):
                raise DiffersBySeed(f"{path} differs between seeds, and is not a buffer")

    def require_unchanged(self, *modules: nn.Module) -> None:
        """Raises `HiddenState` if the user's code has left a trace, in these instances or anywhere else."""
        for module in (self._lender.module, *modules):
            _require_same(self._state, self._template.state(module))
        rebuilt = self._template.built(self._seeds[0])
        if set(rebuilt.parameters()) & set(self._lender.module.parameters()):
            raise HiddenState("its instances share a parameter")
        _require_same(self._state_with_weights, self._template.state(rebuilt, with_weights=True))

    def pack(self, *, round_as_alone: bool) -> Pack:
        """Raises `CannotPack`."""
        self._watch.require_no_obstacle()
        _require_stock_module(self._lender.module)
        with warnings.catch_warnings(action="ignore"), torch.enable_grad(), errors_as_obstacles():
            scripts = {scene: self._script(scene) for scene in self._examples}
            trained = [results.trained for scene, results in self._expected.items() if scene.training]
            if any(positions != trained[0] for positions in trained):
                raise CannotPack("a shorter batch trains other parameters")
            pair = Pack(self._lender, scripts, [self._seeds[0]] * 2, self._device, round_as_alone=False)
            for scene in scripts:
                self._compare(pair, scene)
        self.trained = next(iter(self._expected.values())).trained
        return Pack(self._lender, scripts, self._seeds, self._device, round_as_alone=round_as_alone)

    def _module(self, scene: Scene) -> nn.Module:
        return self._template.built(self._seeds[0], self._device).train(scene.training)

    def _by_itself(self, scene: Scene) -> _Results:
        module = self._module(scene)
        before = self._template.state(module)
        inputs = [tensor.detach().requires_grad_(tensor.requires_grad) for tensor in self._examples[scene]]
        with seeded(step_seed(self._seeds[0], 0), self._device):
            output = self._template.call(module, *(tensor.clone() for tensor in inputs))
            if output.requires_grad:
                _to_differentiate(output).backward()
        _require_same(before, self._template.state(module))
        _require_plain_tensors(module)
        tensors = list(named_tensors(module).values())
        trained = [position for position, tensor in enumerate(tensors) if tensor.grad is not None]
        gradients = [tensor.grad for tensor in tensors if tensor.grad is not None]
        for tensor in inputs:
            if tensor.requires_grad:
                gradients.append(torch.zeros_like(tensor) if tensor.grad is None else tensor.grad)
        return _Results([output.detach(), *tensors], trained, gradients)

    def _script(self, scene: Scene) -> Script:
        module, inputs = self._module(scene), [tensor.clone() for tensor in self._examples[scene]]
        with seeded(0, self._device):
            generators = _generator_states()
            with Recorder() as recorder:
                output = self._template.call(module, *inputs)
            if _generator_states() != generators:
                raise CannotPack("it draws random numbers from Python or NumPy, and not from torch")
        recorder.require_no_obstacle()
        if any(isinstance(node, BackwardCFunction) for node in _nodes_behind(output)):
            raise CannotPack("it has a backward pass of its own, in a hook or a torch.autograd.Function")
        return recorder.script

    def _compare(self, pair: Pack, scene: Scene) -> None:
        """Holds the first of two members against the module itself."""
        expected, examples = self._expected[scene], self._examples[scene]
        tensors = stack([self._lender.own_tensors] * 2, self._device)
        inputs = stack([examples] * 2, self._device)
        leaves = [tensors[position] for position in expected.trained]
        leaves += [tensor for tensor, example in zip(inputs, examples, strict=True) if example.requires_grad]
        for leaf in leaves:
            leaf[1] *= 0.5  # A neighbour with other values shows whatever crosses between members.
            leaf.requires_grad_()
        pair.draw(scene, 0)
        output = pair(tensors, inputs, scene)
        comparisons = [
            ([stacked[0]], [own]) for stacked, own in zip([output, *tensors], expected.tensors, strict=True)
        ]
        if output.requires_grad:
            gradients = torch.autograd.grad(_to_differentiate(output), leaves, materialize_grads=True)
            # As one vector, since a gradient that is zero but for rounding has no scale of its own.
            comparisons.append(([gradient[0] for gradient in gradients], expected.gradients))
        if not all(_agree(*comparison) for comparison in comparisons):
            raise CannotPack("it gives other numbers under torch.vmap")


def _to_differentiate(output: Tensor) -> Tensor:
    return output.square().sum()  # Squared, since an output such as a softmax has a constant sum.


def _require_same(before: State, after: State) -> None:
    if path := first_difference(before, after):
        raise HiddenState(f"it changes {path}, which is not a buffer of one shape")


def _require_plain_tensors(module: nn.Module) -> None:
    tensors = named_tensors(module)
    for name, tensor in tensors.items():
        if nn.parameter.is_lazy(tensor):
            raise HiddenState(f"self.{name} gets its shape only at the first call")
        if tensor.requires_grad and not isinstance(tensor, nn.Parameter):
            raise HiddenState(f"self.{name} needs gradients but is not a parameter")
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors.values() if tensor.numel() > 0]
    if len(set(addresses)) < len(addresses):
        raise HiddenState("two of its tensors share their memory")


def _require_stock_module(module: nn.Module) -> None:
    for submodule in module.modules():
        for name in _CALLED_BY_A_LOOP:
            if getattr(type(submodule), name) is not getattr(nn.Module, name):
                raise CannotPack(f"{type(submodule).__name__} has a {name}() of its own")
    for name, weight in module.named_parameters():
        if type(weight) is not nn.Parameter or weight.dtype not in (torch.float32, torch.float64):
            raise CannotPack(f"self.{name} is not an ordinary parameter in float32 or float64")


def _nodes_behind(output: Tensor) -> Iterator[Any]:
    """Of the backward pass."""
    pending, seen = [output.grad_fn], {None, output.grad_fn}
    while pending and (node := pending.pop()) is not None:
        yield node
        earlier = {function for function, _ in node.next_functions} - seen
        seen |= earlier
        pending += earlier


@torch.no_grad()
def _agree(got: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    def as_vector(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([tensor.flatten().double() for tensor in tensors])

    ours, theirs = as_vector(got), as_vector(expected)
    is_same = (ours == theirs).all()  # A buffer may hold infinities, which have no distance.
    return bool(is_same or (ours - theirs).norm() <= _TOLERANCE * theirs.norm())


def _generator_states() -> tuple[object, ...]:
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position
