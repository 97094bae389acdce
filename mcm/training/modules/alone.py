"""The ordinary loop, for a user's network that cannot be packed."""

import numpy as np
import torch
from torch import Tensor, nn

from mcm.hardware import denormals_flushed
from mcm.model.randomness import seeded
from mcm.model.stacking import Build, named_tensors
from mcm.training.modules.common import (
    Member,
    Progress,
    Schedule,
    load_tensors,
    mean_loss,
    moved,
    shuffled_order,
)


def train_alone(
    build: Build,
    schedule: Schedule,
    member: Member,
    epochs: int,
    table: np.ndarray,
    held_out: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[nn.Module, list[float]]:
    """The module trained on `table` (N, D), ready to score, and its loss curve.

    `held_out` rows are needed if the schedule stops early.
    """
    rows = torch.tensor(table, dtype=torch.float32).to(device)
    sizes = schedule.batch_sizes(len(rows))
    progress = Progress()
    with seeded(member.seed, device), denormals_flushed(), torch.enable_grad():
        module = moved(build(), device)
        optimizer = torch.optim.Adam(module.parameters(), lr=member.lr, weight_decay=member.weight_decay)
        for epoch in range(epochs):
            order = shuffled_order(member.seed, epoch, len(rows))[: sum(sizes)]
            total = rows.new_zeros(())
            module.train()
            for positions in torch.from_numpy(order).to(device).split(sizes):
                loss = mean_loss(module, rows[positions])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.detach() * len(positions)
                if not progress.losses:
                    progress.losses.append(loss.item())
            progress.losses.append(total.item() / sum(sizes))
            if schedule.patience:
                held_out_loss = _held_out_loss(module, held_out, schedule, member.seed, device)
                progress.judge(held_out_loss, named_tensors(module).values(), schedule.patience)
            if progress.has_stopped:
                break
    if progress.best_tensors is not None:
        load_tensors(module, progress.best_tensors)
    return module.eval(), progress.curve


def _held_out_loss(
    module: nn.Module, held_out: np.ndarray | None, schedule: Schedule, seed: int, device: str
) -> float:
    rows: Tensor = torch.tensor(held_out, dtype=torch.float32).to(device)
    module.eval()
    # The same random numbers after each epoch, so that the losses can be compared. Gradients stay on,
    # since a loss that cannot be packed may take some itself.
    with seeded(seed, device):
        totals = [
            mean_loss(module, batch.clone()).item() * len(batch) for batch in rows.split(schedule.batch_size)
        ]
    return sum(totals) / len(rows)
