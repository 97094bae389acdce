"""Trains a pack of members in lockstep. Member losses are summed, so gradients never mix."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mcm.hardware import denormals_flushed, keep_freed_memory
from mcm.model.config import Member, Recipe
from mcm.model.masking import Randomness
from mcm.model.network import Network
from mcm.model.stack_rounding import same_in_any_stack
from mcm.training.graphs import GraphedStep, compiled_form, switch
from mcm.training.memory import flops_per_row, members_in_cache
from mcm.training.noise import NoisePool
from mcm.training.optimiser import StackedAdam
from mcm.training.own_adam import Moments
from mcm.training.parts import PartsInTraining

_NOISE_SPREAD = 0.8  # The standard deviation of the logarithm of a row's noise strength


@dataclass(frozen=True)
class MemberState:
    """All that one member needs to carry on training in any pack: a copy, on the CPU."""

    network: Network
    moments: list[Tensor]  # Adam's means, then its squares, each (1, ...)
    steps_taken: int
    rate: float  # As decayed so far
    epochs_done: int
    history: list[float]
    masking_moments: dict[int, Moments]  # Of a user's masking that is not packed

    @property
    def n_bytes(self) -> int:
        return sum(t.nbytes for t in [*self.network.mask_tensors, *self.network.layers, *self.moments])


class Trainer:
    """Trains `members` on `tables`, which all have one shape (N, D). Batches come in row order.

    They start from their seeds' weights, or from those of `network`, which is then trained in place.
    On a CPU, a member's bits do not depend on its company, unless `always_together` waives that for speed.
    """

    def __init__(
        self,
        recipe: Recipe,
        members: Sequence[Member],
        tables: Sequence[np.ndarray],
        device: str = "cpu",
        network: Network | None = None,
        *,
        always_together: bool = False,
    ) -> None:
        keep_freed_memory()
        used = sorted({member.table for member in members})
        stacked = torch.from_numpy(np.stack([tables[index] for index in used], dtype=np.float32))
        positions = [used.index(member.table) for member in members]
        seeds = [member.seed for member in members]
        self.recipe = recipe
        self.network = network or Network.draw(recipe, seeds, [stacked[at] for at in positions], device)
        self.losses = torch.zeros(len(members), device=device)  # Of the latest step
        self.epochs_done = 0
        # Reconstruction losses (P,): of the untrained members, then each epoch's mean.
        self.history: list[Tensor] = []
        self._epoch_total = torch.zeros(len(members), device=device)

        def on_device(values: Sequence[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        self._tables = stacked.to(device)  # (T, N, D)
        self._table_of_member = torch.tensor(positions, device=device)
        self._diversity_weights = on_device([member.diversity_weight for member in members])
        self._extra_weights = on_device([member.extra_weight for member in members])
        self._noise_levels = on_device([member.noise for member in members]).view(-1, 1, 1)

        _, n_rows, n_features = stacked.shape
        batch_rows = min(recipe.batch_size, n_rows)
        batch_sizes = sorted({batch_rows, n_rows % recipe.batch_size} - {0}, reverse=True)
        self._parts = PartsInTraining(self.network, seeds, batch_sizes, device)
        weights = [*self._parts.packed_weights, *self.network.trainable]
        self._optimizer = StackedAdam(weights, [member.lr for member in members], recipe.weight_decay)
        self._next_rows = torch.arange(batch_rows, device=device)
        self._uniform = self._normal = None
        if self.network.masking.stochastic:
            window = recipe.n_masks * batch_rows * n_features
            self._uniform = NoisePool(seeds, window, device, normal=False)
        if any(member.noise for member in members):
            self._normal = NoisePool(seeds, batch_rows * (n_features + 1), device, normal=True)
        could_be_stacked = device == "cpu" and members_in_cache(recipe, n_rows, n_features) > 1
        self._rounds_alike = could_be_stacked and not always_together
        self._has_user_parts = bool(recipe.user_code)
        self._flops_per_row = 3 * len(members) * flops_per_row(recipe, n_features)
        self._graphed = None
        if self._parts.are_packed and device == "cuda" and switch("MCM_CUDA_GRAPHS") is not False:
            shape = (replace(recipe, epochs=1), len(members), n_features, self._normal is None)
            self._graphed = GraphedStep(shape)

    @classmethod
    def resume(
        cls,
        recipe: Recipe,
        members: Sequence[Member],
        tables: Sequence[np.ndarray],
        states: Sequence[MemberState],
        device: str = "cpu",
    ) -> Self:
        """Carry on from one state per member. They may come from different packs, but from one epoch."""
        reached = {(state.epochs_done, state.steps_taken) for state in states}
        if len(states) != len(members) or len(reached) != 1:
            raise ValueError(
                f"{len(members)} members need as many states from one epoch, "
                f"but got {len(states)} from these (epoch, step): {sorted(reached)}"
            )
        network = Network.stacked([state.network for state in states], recipe, device)
        trainer = cls(recipe, members, tables, device, network)
        optimizer = trainer._optimizer
        for position, moment in enumerate(optimizer.moments):
            moment.copy_(torch.cat([state.moments[position] for state in states]))
        optimizer.rates.copy_(torch.tensor([state.rate for state in states], dtype=torch.float64))
        optimizer.steps_taken.fill_(states[0].steps_taken)
        trainer._parts.resume([state.masking_moments for state in states])
        trainer.epochs_done = states[0].epochs_done
        trainer.history = list(torch.tensor([state.history for state in states], device=device).T)
        return trainer

    def member_state(self, index: int) -> MemberState:
        """One member as it stands between two epochs."""
        optimizer = self._optimizer
        return MemberState(
            network=self.network.member(index, "cpu"),
            moments=[moment[index : index + 1].to("cpu", copy=True) for moment in optimizer.moments],
            steps_taken=int(optimizer.steps_taken),
            rate=float(optimizer.rates[index]),
            epochs_done=self.epochs_done,
            history=torch.stack(self.history)[:, index].tolist() if self.history else [],
            masking_moments=self._parts.moments(index),
        )

    @property
    def step_kind(self) -> str:
        """How a full batch's step runs at present: eager, graph or compiled."""
        return self._graphed.kinds.get(len(self._next_rows), "eager") if self._graphed else "eager"

    def steps(self) -> Iterator[None]:
        """Run one epoch, pausing after each step."""
        n_rows = self._tables.shape[1]
        starts = range(0, n_rows, self.recipe.batch_size)
        for step, start in enumerate(starts, self.epochs_done * len(starts)):
            batch_rows = min(self.recipe.batch_size, n_rows - start)
            self._parts.prepare(step, batch_rows)
            if self._graphed is None:
                with same_in_any_stack(len(self.network)) if self._rounds_alike else nullcontext():
                    self.step(batch_rows)
            else:
                self._graphed(self, batch_rows, self._flops_ahead(batch_rows))
            if not self.history:
                self.history.append(self._epoch_total / batch_rows)
            yield
        self.history.append(self._epoch_total / n_rows)
        self._epoch_total.zero_()
        self._optimizer.rates *= self.recipe.lr_decay
        self.epochs_done += 1

    def _flops_ahead(self, batch_rows: int) -> float:
        """Of all the steps still to come with that many rows."""
        is_full = batch_rows == self.recipe.batch_size
        per_epoch = self._tables.shape[1] // batch_rows if is_full else 1
        return (self.recipe.epochs - self.epochs_done) * per_epoch * batch_rows * self._flops_per_row

    def train_to(self, epoch: int) -> Network:
        """Carry on to the end of that epoch. Stopping on the way changes nothing."""
        with denormals_flushed(), torch.enable_grad():
            while self.epochs_done < epoch:
                for _ in self.steps():
                    pass
        self._parts.require_unchanged()
        return self.network

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        optimizer = self._optimizer
        counters = [optimizer.steps_taken, self._next_rows]
        weights = optimizer.weights
        if self._has_user_parts:  # A user's masking may update its buffers.
            weights = [*self.network.mask_tensors, *self.network.layers]
        return [*weights, *optimizer.moments, *counters, self.losses, self._epoch_total]

    def step(self, batch_rows: int, compiled: bool = False) -> None:
        """One step on the next rows. A graph must be able to replay it: all in place, and no waiting."""
        rows = self._tables[self._table_of_member[:, None], self._next_rows[:batch_rows]]  # (P, B, D)
        self._next_rows.add_(batch_rows).remainder_(self._tables.shape[1])
        n_features = rows.shape[-1]
        step = self._optimizer.steps_taken
        noisy = fresh = None
        if self._normal is not None:
            normal = self._normal.window(step, batch_rows, n_features + 1)
            # Each row has its own strength, so that one model learns to undo near and far slips.
            strength = self._noise_levels * (_NOISE_SPREAD * normal[..., :1]).exp()
            noisy = rows.addcmul(strength, normal[..., 1:])
        if self._uniform is not None:
            uniform = self._uniform.window(step, self.recipe.n_masks, batch_rows, n_features)
            fresh = Randomness(uniform, self._tables, self._table_of_member)

        if self._has_user_parts:  # A user's code is never compiled.
            compiled = False
        losses_of = compiled_form(Network.losses) if compiled else Network.losses
        update = compiled_form(StackedAdam.step) if compiled else StackedAdam.step
        reconstruction, diversity, extra = losses_of(self.network, rows, noisy, fresh, self._parts.calls)
        losses = reconstruction + self._diversity_weights * diversity
        if "extra_loss" in self._parts.calls:
            losses = losses + self._extra_weights * extra
        gradients = self._parts.backward(losses.sum(), self._optimizer.weights, self._optimizer.rates)
        update(self._optimizer, gradients)
        self.losses.copy_(losses.detach())
        self._epoch_total.add_(reconstruction.detach(), alpha=batch_rows)
