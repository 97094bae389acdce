"""A user's module for a stack of P members, as one computation under `vmap`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import vmap

from mcm.model.packing.obstacles import errors_as_obstacles
from mcm.model.packing.script import Performer, Script
from mcm.model.packing.template import Lender, copy_into
from mcm.model.randomness import seed_torch, step_seed


class Scene(NamedTuple):
    """A kind of call, which has a script of its own."""

    n_rows: int
    training: bool


class Pack:
    """Raises `CannotPack` in any call that departs from its script."""

    def __init__(
        self,
        lender: Lender,
        scripts: Mapping[Scene, Script],
        seeds: Sequence[int],
        device: str,
        *,
        round_as_alone: bool,
    ) -> None:
        self._lender, self._scripts, self._device = lender, scripts, device
        self._round_as_alone = round_as_alone
        self._seeds = sorted(set(seeds))  # Members of one seed draw the same numbers.
        self._seed_of_member = torch.tensor([self._seeds.index(seed) for seed in seeds], device=device)
        self._drawn: dict[Scene, list[Tensor]] = {}  # Each (seeds, ...), and filled in place for a graph

    def draw(self, scene: Scene, step: int) -> None:
        """Before each call, outside any CUDA graph: draw what each member would in that step by itself."""
        draws = self._scripts[scene].draws
        if not draws:
            return
        by_seed = []
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if self._device == "cuda" else []):
            for seed in self._seeds:
                seed_torch(step_seed(seed, step), self._device)
                by_seed.append([draw() for draw in draws])
        drawn = [torch.stack(alike).to(self._device) for alike in zip(*by_seed, strict=True)]
        if scene in self._drawn:
            copy_into(self._drawn[scene], drawn)
        else:
            self._drawn[scene] = drawn

    def __call__(self, tensors: Sequence[Tensor], inputs: Sequence[Tensor], scene: Scene) -> Tensor:
        """Everything is (P, ...). Buffers are updated in place."""
        lender = self._lender

        def one_member(
            own: list[Tensor], own_inputs: list[Tensor], own_drawn: list[Tensor]
        ) -> tuple[Tensor, list[Tensor]]:
            script, foreign = self._scripts[scene], lender.own_tensors
            performer = Performer(
                script, own_drawn, own_inputs[0], foreign, round_as_alone=self._round_as_alone
            )
            called = lender(own, own_inputs, training=scene.training, around=performer)
            performer.require_no_obstacle()
            return called

        drawn = [by_seed.index_select(0, self._seed_of_member) for by_seed in self._drawn.get(scene, [])]
        with errors_as_obstacles():
            outputs, buffers = vmap(one_member)(list(tensors), list(inputs), drawn)
        copy_into([tensors[position] for position in lender.buffers], buffers)
        return outputs
