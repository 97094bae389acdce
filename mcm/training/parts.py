"""A user's masking and losses while MCM trains: packed where that gives the same result, and else in turn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from mcm.errors import InputError
from mcm.hardware import FallbackWarning
from mcm.model.config import PART_PARAMETERS
from mcm.model.network import Network
from mcm.model.packing.obstacles import CannotPack
from mcm.model.packing.pack import Scene
from mcm.model.packing.rehearsal import Rehearsal
from mcm.model.packing.template import copy_into, named_tensors
from mcm.model.randomness import seeded, step_seed
from mcm.model.user_parts import PartCall, UserPart, user_parts
from mcm.training.own_adam import ModuleAdam, Moments
from mcm.user_code.guard import built_ins_protected


def _scene(batch_rows: int) -> Scene:
    return Scene(batch_rows, training=batch_rows > 1)  # Batch norm refuses to train on one row.


class _Part:
    """If it cannot be packed, each member has a module of its own, as in a plain loop, hooks and all."""

    def __init__(
        self, part: UserPart, network: Network, seeds: Sequence[int], batch_sizes: Sequence[int], device: str
    ) -> None:
        if part.refusal is not None:
            raise InputError(part.refusal)
        self._part, self._seeds, self._device = part, seeds, device
        self._step = 0
        self.tensors = network.mask_tensors if part.parameter == "masking" else []
        scenes = [*map(_scene, batch_sizes)]
        examples = {scene: part.examples(scene.n_rows, device) for scene in scenes}
        with self._refusing(), built_ins_protected():
            # Seed 0 lends its code to every member when they are scored.
            scoring = Scene(scenes[0].n_rows, training=False)
            Rehearsal(part.template, [0, *seeds], {scoring: examples[scenes[0]]}, device)
            self._rehearsal = Rehearsal(part.template, seeds, examples, device)
            if part.parameter == "masking":  # Which checks its values, before any time goes into training
                part([tensor[:1].detach() for tensor in self.tensors], [examples[scenes[0]][0][None]])
        self.modules: list[nn.Module] = []
        try:
            self._pack = self._rehearsal.pack(round_as_alone=device == "cpu")
        except CannotPack as obstacle:
            message = f"{part.code} runs for one member at a time, which is slower: {obstacle}."
            warnings.warn(message, FallbackWarning, stacklevel=1)
            self.modules = [part.template.built(seed, device) for seed in seeds]
            for index, module in enumerate(self.modules):
                copy_into(named_tensors(module).values(), [tensor[index] for tensor in self.tensors])
        self.optimizers = [ModuleAdam(module, network.recipe.weight_decay) for module in self.modules]
        self.packed_weights = [self.tensors[position] for position in self._rehearsal.trained]

    def prepare(self, step: int, batch_rows: int) -> None:
        # So that two parts do not draw the same numbers
        self._step = step * len(PART_PARAMETERS) + PART_PARAMETERS.index(self._part.parameter)
        if not self.modules:
            self._pack.draw(_scene(batch_rows), self._step)

    def __call__(self, tensors: Sequence[Tensor], inputs: Sequence[Tensor]) -> Tensor:
        scene = _scene(inputs[0].shape[-2])
        if not self.modules:
            with self._refusing():
                return self._pack(tensors, inputs, scene)
        outputs = []
        for module, seed, *own in zip(self.modules, self._seeds, *inputs, strict=True):
            with seeded(step_seed(seed, self._step), self._device):
                module.train(scene.training)
                outputs.append(self._part.template.call(module, *(tensor.clone() for tensor in own)))
        return torch.stack(outputs)

    def step_own_modules(self, rates: Sequence[float]) -> None:
        for index, module in enumerate(self.modules):
            self.optimizers[index].step(rates[index])
            copy_into([tensor[index] for tensor in self.tensors], named_tensors(module).values())

    def require_unchanged(self) -> None:
        with self._refusing():
            self._rehearsal.require_unchanged(*self.modules)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """A trained MCM is its tensors, so a part with any other state could be neither scored nor saved."""
        try:
            yield
        except CannotPack as obstacle:
            self._part.refusal = (
                f"{self._part.code} cannot be a part of MCM: {obstacle}. Keep whatever it draws or "
                "changes in a parameter, a buffer (register_buffer) or a local variable."
            )
            raise InputError(self._part.refusal) from obstacle


class PartsInTraining:
    """All of a user's parts in a network. Built-in MCM has none."""

    def __init__(
        self, network: Network, seeds: Sequence[int], batch_sizes: Sequence[int], device: str
    ) -> None:
        self._parts = {
            parameter: _Part(part, network, seeds, batch_sizes, device)
            for parameter, part in user_parts(network.recipe, network.n_features).items()
        }
        self.calls: dict[str, PartCall] = dict(self._parts)
        self.are_packed = not any(part.modules for part in self._parts.values())
        masking = self._parts.get("masking")
        self.packed_weights = masking.packed_weights if masking else []  # For the network's optimiser
        self._optimizers = masking.optimizers if masking else []

    def prepare(self, step: int, batch_rows: int) -> None:
        """Before each step, outside any CUDA graph."""
        for part in self._parts.values():
            part.prepare(step, batch_rows)

    def backward(self, loss: Tensor, weights: Sequence[Tensor], rates: Tensor) -> Sequence[Tensor]:
        """The gradients of the stacked `weights`. Members' own modules take their step here."""
        if self.are_packed:
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            # Adam overwrites the gradients, and those of a user's code may share memory.
            return [gradient.clone() for gradient in gradients] if self._parts else gradients
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        for optimizer in self._optimizers:
            optimizer.zero_grad()
        loss.backward()  # Some hooks run only when gradients are stored.
        for part in self._parts.values():
            part.step_own_modules(rates.tolist())
        return [weight.grad for weight in weights if weight.grad is not None]

    def moments(self, index: int) -> dict[int, Moments]:
        return self._optimizers[index].moments() if self._optimizers else {}

    def resume(self, moments: Sequence[dict[int, Moments]]) -> None:
        for index, optimizer in enumerate(self._optimizers):
            optimizer.resume(moments[index])

    def require_unchanged(self) -> None:
        """Raises `InputError` if training has changed anything in a part but its tensors."""
        for part in self._parts.values():
            part.require_unchanged()
