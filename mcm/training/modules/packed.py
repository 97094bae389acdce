"""Trains many copies of a user's network in lockstep. Their losses are summed, so gradients never mix.

Axes: P members, T tables, N rows of a table, B rows of a batch, D features.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mcm.hardware import denormals_flushed, keep_freed_memory
from mcm.model.packing.obstacles import CannotPack, errors_as_obstacles
from mcm.model.packing.pack import Scene
from mcm.model.packing.rehearsal import Rehearsal
from mcm.model.packing.template import Build, Template, copy_into, named_tensors, stack
from mcm.training.graphs import GraphedStep, switch
from mcm.training.modules.alone import Loop
from mcm.training.modules.common import (
    Member,
    MemberState,
    Progress,
    Schedule,
    mean_loss,
    shuffled_order,
    stopping_step,
)
from mcm.training.own_adam import Moments, PackAdam

LEAST_CPU_PACK = 5  # Fewer members do not repay a step's overhead under `vmap`, and take turns in the loop.


class ModuleTrainer:
    """Gives each of `members` what `train_alone` would on its one of `tables`, each (N, D), but faster.

    Where it cannot be sure of that, any of its methods raises `CannotPack`. If the schedule stops early,
    `stopping` has rows for each table.
    """

    def __init__(
        self,
        build: Build,
        schedule: Schedule,
        members: Sequence[Member],
        tables: Sequence[np.ndarray],
        stopping: Sequence[np.ndarray] = (),
        device: str = "cpu",
    ) -> None:
        def on_device(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(arrays, dtype=np.float32)).to(device)

        keep_freed_memory()
        self.epochs_done = 0
        self.progress = [Progress() for _ in members]
        self._template = Template(build, mean_loss)
        self._schedule, self._members, self._device = schedule, members, device
        self._seeds = [member.seed for member in members]
        self._rows = on_device(tables).flatten(0, 1)  # (T·N, D)
        self._stopping = on_device(stopping).split(schedule.batch_size, dim=1) if schedule.patience else ()
        self._table_of_member = torch.tensor([member.table for member in members], device=device)
        n_rows = len(tables[0])
        self._batch_sizes = schedule.batch_sizes(n_rows)

        examples = {Scene(size, training=True): [self._rows[:size]] for size in self._batch_sizes}
        examples |= {Scene(batch.shape[1], training=False): [batch[0]] for batch in self._stopping}
        with errors_as_obstacles():
            self._rehearsal = Rehearsal(self._template, self._seeds, examples, device)
        self._pack = self._rehearsal.pack(round_as_alone=device == "cpu")
        if not self._rehearsal.trained:
            raise CannotPack("its loss depends on no parameter")

        untrained = {
            seed: list(named_tensors(self._template.built(seed)).values()) for seed in set(self._seeds)
        }
        self._tensors = stack([untrained[seed] for seed in self._seeds], device)
        weights = [self._tensors[position] for position in self._rehearsal.trained]
        self._optimizer = PackAdam(weights, [member.weight_decay for member in members])
        # Each member's positions in `_rows`, in the order of this epoch
        self._order = torch.zeros(len(members), n_rows, dtype=torch.int64, device=device)
        self._next_places = torch.arange(self._batch_sizes[0], device=device)  # In that order
        self._epoch_total = torch.zeros(len(members), device=device)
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
        self._load(states)

    def _load(self, states: Sequence[MemberState]) -> None:
        moments = [[state.moments[position] for position in self._rehearsal.trained] for state in states]
        copy_into(self._tensors, stack([state.tensors for state in states]))
        copy_into(self._optimizer.means, stack([[own.mean for own in member] for member in moments]))
        copy_into(self._optimizer.squares, stack([[own.square for own in member] for member in moments]))
        self.epochs_done = states[0].epochs_done
        self._optimizer.steps_taken.fill_(self.epochs_done * len(self._batch_sizes))
        self.progress = [state.progress.copy() for state in states]

    def member_state(self, index: int) -> MemberState:
        optimizer = self._optimizer
        steps = self.epochs_done * len(self._batch_sizes)
        moments = {
            position: Moments(mean[index], square[index], steps).copy("cpu")
            for position, mean, square in zip(
                self._rehearsal.trained, optimizer.means, optimizer.squares, strict=True
            )
        }
        tensors = [tensor[index].detach().to("cpu", copy=True) for tensor in self._tensors]
        return MemberState(tensors, moments, self.epochs_done, self.progress[index].copy())

    def module(self, index: int) -> nn.Module:
        """A copy of one member as an ordinary module, on the device and ready to score."""
        module = self._template.built(self._seeds[index], self._device)
        best = self.progress[index].best_tensors
        latest = [tensor[index] for tensor in self._tensors]
        copy_into(named_tensors(module).values(), latest if best is None else best)
        return module.eval()

    def require_independence(self) -> None:
        """After training and scoring: no member may have left a trace in the code that all of them share."""
        with errors_as_obstacles():
            self._rehearsal.require_unchanged()

    @property
    def step_kind(self) -> str:
        """How a full batch's step runs at present: eager or graph."""
        return self._graphed.kinds.get(self._batch_sizes[0], "eager") if self._graphed else "eager"

    def train_to(self, epoch: int) -> None:
        """Carry on to the end of that epoch. Pausing on the way changes nothing."""
        if self._device == "cpu" and len(self._members) < LEAST_CPU_PACK:
            self._load([self._looped_to(epoch, index) for index in range(len(self._members))])
        with denormals_flushed(), torch.enable_grad(), errors_as_obstacles():
            while self.epochs_done < epoch:
                if not all(progress.has_stopped for progress in self.progress):
                    self._train_epoch()
                self.epochs_done += 1

    def _looped_to(self, epoch: int, index: int) -> MemberState:
        member = self._members[index]
        table = self._rows.unflatten(0, (-1, self._order.shape[1]))[member.table].numpy()
        stopping = torch.cat(self._stopping, dim=1)[member.table].numpy() if self._stopping else None
        loop = Loop(self._template.build, self._schedule, member, table, stopping)
        loop.resume(self.member_state(index))
        loop.train_to(epoch)
        self._rehearsal.require_unchanged(loop.module)
        return loop.member_state()

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        optimizer = self._optimizer
        counters = [optimizer.steps_taken, self._next_places]
        return [*self._tensors, *optimizer.means, *optimizer.squares, *counters, self._epoch_total]

    def step(self, batch_rows: int, compiled: bool = False) -> None:
        """One step on the next rows. A graph must be able to replay it. A user's code is never compiled."""
        # A graph's check takes a few steps in a row, which may run past the end of the order.
        places = self._next_places[:batch_rows] % self._order.shape[1]
        self._next_places.add_(batch_rows)
        positions = self._order.index_select(1, places)
        rows = self._rows.index_select(0, positions.flatten()).unflatten(0, positions.shape)  # (P, B, D)
        losses = self._pack(self._tensors, [rows], Scene(batch_rows, training=True))
        self._optimizer.step(torch.autograd.grad(losses.sum(), self._optimizer.weights))
        self._epoch_total.add_(losses.detach(), alpha=batch_rows)

    def _train_epoch(self) -> None:
        n_rows, sizes = self._order.shape[1], self._batch_sizes
        orders = {seed: shuffled_order(seed, self.epochs_done, n_rows) for seed in set(self._seeds)}
        self._order.copy_(torch.from_numpy(np.stack([orders[seed] for seed in self._seeds])))
        self._order += n_rows * self._table_of_member[:, None]
        self._next_places.copy_(torch.arange(len(self._next_places), device=self._device))
        rates = [member.rate(self.epochs_done) for member in self._members]
        self._optimizer.rates.copy_(torch.tensor(rates, dtype=torch.float64))
        self._epoch_total.zero_()
        for step, batch_rows in enumerate(sizes, self.epochs_done * len(sizes)):
            self._pack.draw(Scene(batch_rows, training=True), step)
            if self._graphed is None:
                self.step(batch_rows)
            else:
                self._graphed(self, batch_rows, 0)
            if step == 0:
                self._record(batch_rows)
        self._record(sum(sizes))
        if self._stopping:
            self._judge()

    def _record(self, n_rows: int) -> None:
        # A member that has stopped still takes the pack's steps, but nothing more of it is kept.
        for progress, total in zip(self.progress, self._epoch_total.tolist(), strict=True):
            if not progress.has_stopped:
                progress.losses.append(total / n_rows)

    def _judge(self) -> None:
        totals = torch.zeros_like(self._epoch_total, dtype=torch.float64)
        for number, batch in enumerate(self._stopping):
            scene = Scene(batch.shape[1], training=False)
            self._pack.draw(scene, stopping_step(number))
            losses = self._pack(self._tensors, [batch[self._table_of_member]], scene)
            totals += losses.detach().double() * scene.n_rows
        n_rows = sum(batch.shape[1] for batch in self._stopping)
        for index, total in enumerate(totals.tolist()):
            if not self.progress[index].has_stopped:
                own = (tensor[index] for tensor in self._tensors)
                self.progress[index].judge(total / n_rows, own, self._schedule.patience)
