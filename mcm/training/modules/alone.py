"""The ordinary loop over one module, which defines what a fit of a user's network is."""

import numpy as np
import torch
from torch import Tensor, nn

from mcm.errors import InputError
from mcm.hardware import denormals_flushed
from mcm.model.packing.template import Build, Template, copy_into, named_tensors
from mcm.model.randomness import seed_torch, seeded, step_seed
from mcm.training.modules.common import (
    Member,
    MemberState,
    Progress,
    Schedule,
    mean_loss,
    shuffled_order,
    stopping_step,
)
from mcm.training.own_adam import ModuleAdam


class Loop:
    """Trains one member on `table` (N, D). `stopping` rows are needed if the schedule stops early."""

    def __init__(
        self,
        build: Build,
        schedule: Schedule,
        member: Member,
        table: np.ndarray,
        stopping: np.ndarray | None = None,
        device: str = "cpu",
    ) -> None:
        self.module = Template(build, mean_loss).built(member.seed, device)
        self.progress = Progress()
        self.epochs_done = 0
        self._schedule, self._member, self._device = schedule, member, device
        self._rows = torch.tensor(table, dtype=torch.float32).to(device)
        self._stopping = stopping
        self._batch_sizes = schedule.batch_sizes(len(table))
        self._optimizer = ModuleAdam(self.module, member.weight_decay)

    def resume(self, state: MemberState) -> None:
        copy_into(named_tensors(self.module).values(), state.tensors)
        self._optimizer.resume(state.moments)
        self.epochs_done, self.progress = state.epochs_done, state.progress.copy()

    def member_state(self) -> MemberState:
        tensors = [tensor.detach().to("cpu", copy=True) for tensor in named_tensors(self.module).values()]
        return MemberState(tensors, self._optimizer.moments(), self.epochs_done, self.progress.copy())

    def train_to(self, epoch: int) -> None:
        # Python's and NumPy's generators start elsewhere than they did for the constructor.
        with seeded(step_seed(self._member.seed, 0), self._device), denormals_flushed(), torch.enable_grad():
            while self.epochs_done < epoch:
                if not self.progress.has_stopped:
                    self._train_epoch()
                self.epochs_done += 1

    def _train_epoch(self) -> None:
        seed, sizes, rate = self._member.seed, self._batch_sizes, self._member.rate(self.epochs_done)
        order = shuffled_order(seed, self.epochs_done, len(self._rows))[: sum(sizes)]
        batches = torch.from_numpy(order).to(self._device).split(sizes)
        total = self._rows.new_zeros(())
        self.module.train()
        for step, positions in enumerate(batches, self.epochs_done * len(sizes)):
            seed_torch(step_seed(seed, step), self._device)
            loss = mean_loss(self.module, self._rows.index_select(0, positions))
            if not loss.requires_grad:
                name = type(self.module).__name__
                raise InputError(f"{name}.loss depends on no parameter, so there is nothing to train.")
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step(rate)
            total.add_(loss.detach(), alpha=len(positions))
            if step == 0:
                self.progress.losses.append(total.item() / len(positions))
        self.progress.losses.append(total.item() / sum(sizes))
        if self._schedule.patience:
            stopping_loss = self._stopping_loss()
            self.progress.judge(stopping_loss, named_tensors(self.module).values(), self._schedule.patience)

    def _stopping_loss(self) -> float:
        rows: Tensor = torch.tensor(self._stopping, dtype=torch.float32).to(self._device)
        self.module.eval()
        total = 0.0
        for number, batch in enumerate(rows.split(self._schedule.batch_size)):
            # Gradients stay on, since a loss may take some itself.
            with seeded(step_seed(self._member.seed, stopping_step(number)), self._device):
                total += mean_loss(self.module, batch.clone()).item() * len(batch)
        return total / len(rows)


def train_alone(
    build: Build,
    schedule: Schedule,
    member: Member,
    epochs: int,
    table: np.ndarray,
    stopping: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[nn.Module, list[float]]:
    """The very module that was trained, whatever it keeps, ready to score; and its loss curve."""
    loop = Loop(build, schedule, member, table, stopping, device)
    loop.train_to(epochs)
    if loop.progress.best_tensors is not None:
        copy_into(named_tensors(loop.module).values(), loop.progress.best_tensors)
    return loop.module.eval(), loop.progress.curve
