"""Trains many copies of a user's network in lockstep. Their losses are summed, so gradients never mix.

Axes: P members, T tables, N rows of a table, B rows of a batch, D features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from mcm.errors import InputError
from mcm.hardware import denormals_flushed
from mcm.model.rehearsal import Verdict, count_draws, example_inputs, rehearse
from mcm.model.stacking import Build, Template, named_tensors, stack
from mcm.training.graphs import GraphedStep, switch
from mcm.training.modules.common import (
    Member,
    Progress,
    Schedule,
    load_tensors,
    mean_loss,
    moved,
    shuffled_order,
)
from mcm.training.noise import NoisePool
from mcm.training.optimiser import StackedAdam, per_member


class Blueprint:
    """A user's network for tables of one shape, and whether it can be packed.

    `build` makes the untrained module, drawing from the global generators.
    """

    def __init__(self, build: Build, schedule: Schedule, n_rows: int, n_features: int) -> None:
        self.schedule = schedule
        self.trained: tuple[int, ...] = ()  # The positions of the tensors that get a gradient
        self.n_draws = 0  # The most random numbers that a member uses on a batch
        self.obstacle: str | None = None  # Why it has to train alone
        batch = example_inputs((min(schedule.batch_size, n_rows), n_features))
        try:
            self.template = Template(build, mean_loss)
            verdict = self._rehearse(batch)
        except InputError:
            raise
        except Exception as error:  # If the fault is not in the example rows, training alone will show it.
            verdict = Verdict(obstacle=f"it fails on example rows between 0 and 1 ({type(error).__name__})")
        self.trained, self.obstacle = verdict.trained, verdict.obstacle
        if self.obstacle is None and not self.trained:
            name = type(self.template.built(0)).__name__
            raise InputError(f"{name}.loss depends on no parameter, so there is nothing to train.")

    def _rehearse(self, batch: list[Tensor]) -> Verdict:
        verdict = rehearse(self.template, batch)
        if verdict.obstacle is not None:
            return verdict
        self.n_draws = count_draws(self.template, batch)
        if not self.schedule.patience:
            return verdict
        self.n_draws = max(self.n_draws, count_draws(self.template, batch, training=False))
        return replace(verdict, obstacle=rehearse(self.template, batch, training=False).obstacle)


@dataclass(frozen=True)
class MemberState:
    """All that one member needs to carry on training in any pack: a copy, on the CPU."""

    tensors: list[Tensor]
    moments: list[Tensor]  # Adam's means, then its squares
    epochs_done: int
    progress: Progress

    @property
    def n_bytes(self) -> int:
        return sum(t.nbytes for t in [*self.tensors, *self.moments, *(self.progress.best_tensors or [])])


class ModuleTrainer:
    """Trains `members` with Adam on `tables`, each (N, D). Every epoch has its own order of rows.

    The blueprint must have no obstacle. If its schedule stops early, `held_out` has rows for each table.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        members: Sequence[Member],
        tables: Sequence[np.ndarray],
        held_out: Sequence[np.ndarray] = (),
        device: str = "cpu",
    ) -> None:
        def on_device(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(arrays, dtype=np.float32)).to(device)

        self.epochs_done = 0
        self.progress = [Progress() for _ in members]
        self._template = blueprint.template
        self._schedule = blueprint.schedule
        self._device = device
        self._seeds = [member.seed for member in members]
        self._rows = on_device(tables).flatten(0, 1)  # (T·N, D)
        self._held_out = on_device(held_out) if self._schedule.patience else None
        self._table_of_member = torch.tensor([member.table for member in members], device=device)

        untrained = {
            seed: list(named_tensors(self._template.built(seed)).values()) for seed in set(self._seeds)
        }
        self._tensors = stack([untrained[seed] for seed in self._seeds], device)
        weights = [self._tensors[position] for position in blueprint.trained]
        # Never fused: a user's network may be sensitive enough to show a difference in rounding.
        self._optimizer = StackedAdam(weights, [member.lr for member in members], 0.0, may_fuse=False)
        self._decays = torch.tensor([member.weight_decay for member in members], device=device)

        n_rows = len(tables[0])
        self._batch_sizes = self._schedule.batch_sizes(n_rows)
        # Each member's positions in `_rows`, in the order of this epoch
        self._order = torch.zeros(len(members), n_rows, dtype=torch.int64, device=device)
        self._next_places = torch.arange(self._batch_sizes[0], device=device)  # In that order
        self._epoch_total = torch.zeros(len(members), device=device)
        self._n_draws = blueprint.n_draws
        self._pool = NoisePool(self._seeds, self._n_draws, device, normal=False) if self._n_draws else None
        self._graphed = None
        if device == "cuda" and switch("MCM_CUDA_GRAPHS") is not False:
            # A shape like no other, since nothing short of the check says that two networks are alike.
            self._graphed = GraphedStep(object())

    def resume(self, states: Sequence[MemberState]) -> None:
        """Carry on from one state per member. They may come from different packs, but from one epoch."""
        epochs = {state.epochs_done for state in states}
        if len(states) != len(self._seeds) or len(epochs) != 1:
            raise ValueError(
                f"Each member needs a state from one epoch, but got {len(states)} from {epochs}."
            )
        saved = stack([[*state.tensors, *state.moments] for state in states], self._device)
        for tensor, values in zip([*self._tensors, *self._optimizer.moments], saved, strict=True):
            tensor.detach().copy_(values)
        self.epochs_done = states[0].epochs_done
        self._optimizer.steps_taken.fill_(self.epochs_done * len(self._batch_sizes))
        self.progress = [_copy_of(state.progress) for state in states]

    def member_state(self, index: int) -> MemberState:
        def own(tensors: list[Tensor]) -> list[Tensor]:
            return [tensor[index].detach().to("cpu", copy=True) for tensor in tensors]

        progress = _copy_of(self.progress[index])
        return MemberState(own(self._tensors), own(self._optimizer.moments), self.epochs_done, progress)

    def module(self, index: int) -> nn.Module:
        """A copy of one member as an ordinary module, on the device and ready to score."""
        module = moved(self._template.built(self._seeds[index]), self._device)
        best = self.progress[index].best_tensors
        load_tensors(module, [tensor[index] for tensor in self._tensors] if best is None else best)
        return module.eval()

    @property
    def step_kind(self) -> str:
        """How a full batch's step runs at present: eager or graph."""
        return self._graphed.kinds.get(self._batch_sizes[0], "eager") if self._graphed else "eager"

    def train_to(self, epoch: int) -> None:
        """Carry on to the end of that epoch. Pausing on the way changes nothing."""
        with denormals_flushed(), torch.enable_grad():
            while self.epochs_done < epoch:
                if not all(progress.has_stopped for progress in self.progress):
                    self._train_epoch()
                self.epochs_done += 1

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        counters = [self._optimizer.steps_taken, self._next_places]
        return [*self._tensors, *self._optimizer.moments, *counters, self._epoch_total]

    def step(self, batch_rows: int, compiled: bool = False) -> None:
        """One step on the next rows. A graph must be able to replay it. A user's code is never compiled."""
        # A graph's check takes a few steps in a row, which may run past the end of the order.
        places = self._next_places[:batch_rows] % self._order.shape[1]
        self._next_places.add_(batch_rows)
        positions = self._order.index_select(1, places)
        rows = self._rows.index_select(0, positions.flatten()).unflatten(0, positions.shape)  # (P, B, D)
        uniform = self._uniform(self._optimizer.steps_taken)
        losses = self._template.packed(self._tensors, [rows], uniform, training=True)
        weights = self._optimizer.weights
        gradients = torch.autograd.grad(losses.sum(), weights, materialize_grads=True)
        with torch.no_grad():
            # New tensors, laid out as the weights are: Adam overwrites them, and autograd's may share memory.
            decayed = [weight * per_member(self._decays, weight) for weight in weights]
            self._optimizer.step(
                [own.add_(gradient) for own, gradient in zip(decayed, gradients, strict=True)]
            )
            self._epoch_total.add_(losses, alpha=batch_rows)

    def _train_epoch(self) -> None:
        n_rows = self._order.shape[1]
        orders = {seed: shuffled_order(seed, self.epochs_done, n_rows) for seed in set(self._seeds)}
        self._order.copy_(torch.from_numpy(np.stack([orders[seed] for seed in self._seeds])))
        self._order += n_rows * self._table_of_member[:, None]
        self._next_places.copy_(torch.arange(len(self._next_places), device=self._device))
        self._epoch_total.zero_()
        for position, batch_rows in enumerate(self._batch_sizes):
            if self._graphed is None:
                self.step(batch_rows)
            else:
                self._graphed(self, batch_rows, 0)
            if self.epochs_done == 0 and position == 0:
                self._record(self._epoch_total / batch_rows)
        self._record(self._epoch_total / sum(self._batch_sizes))
        if self._held_out is not None:
            self._judge(self._held_out)

    def _record(self, losses: Tensor) -> None:
        # A member that has stopped still takes the pack's steps, but nothing more of it is kept.
        for progress, loss in zip(self.progress, losses.tolist(), strict=True):
            if not progress.has_stopped:
                progress.losses.append(loss)

    @torch.no_grad()
    def _judge(self, held_out: Tensor) -> None:
        totals = torch.zeros_like(self._epoch_total)
        for number, batch in enumerate(held_out.split(self._batch_sizes[0], dim=1)):
            # The same random numbers after each epoch, so that the losses can be compared.
            uniform = self._uniform(torch.tensor(number, device=self._device))
            rows = batch[self._table_of_member]
            totals += batch.shape[1] * self._template.packed(self._tensors, [rows], uniform, training=False)
        for index, loss in enumerate((totals / held_out.shape[1]).tolist()):
            if not self.progress[index].has_stopped:
                own = (tensor[index] for tensor in self._tensors)
                self.progress[index].judge(loss, own, self._schedule.patience)

    def _uniform(self, step: Tensor) -> Tensor:
        if self._pool is None:
            return self._epoch_total.new_empty(len(self._seeds), 0)
        return self._pool.window(step, self._n_draws)


def _copy_of(progress: Progress) -> Progress:
    return replace(progress, losses=list(progress.losses))
