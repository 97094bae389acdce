"""What the deep baselines share. Rows stay on the device, and no step waits for the host."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from mcm.hardware import denormals_flushed
from sweeps.methods.base import Scorer
from sweeps.methods.single import SingleMethod

# Their test labels chose the scalings of DAGMM and ICL, and ICL's steps. None is one of the paper's.
DEVELOPMENT_SETS = frozenset({
    "annthyroid", "cover", "hepatitis", "magic-gamma", "stamps",
    "AtomicProperties", "BatteryDeviceAnomaly", "BlablacarTrips", "BusTracking", "CodeSurvival",
})  # fmt: skip


class DeepMethod(SingleMethod):
    uses_gpu = True
    dtype = np.float32

    def prepare(self) -> None:
        torch.optim.Adam([torch.zeros(1)])  # The first optimizer imports much of torch.


def perceptron(widths: Sequence[int], activation: Callable[[], nn.Module], *, bias: bool) -> nn.Sequential:
    """Linear layers with the activation between them, and none after the last."""
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths):
        layers += [nn.Linear(n_in, n_out, bias=bias), activation()]
    return nn.Sequential(*layers[:-1])


def leaky() -> nn.Module:
    return nn.LeakyReLU(0.2, inplace=True)


def shuffled_batches(rows: Tensor, batch_size: int) -> list[Tensor]:
    return list(rows[torch.randperm(len(rows), device=rows.device)].split(batch_size))


def train_epoch(
    batches: Iterable[Tensor],
    loss_of: Callable[[Tensor], Tensor],
    optimizer: torch.optim.Optimizer,
    clip_norm: float | None = None,
) -> Tensor:
    """One step per batch. Returns the mean batch loss, still on the device."""
    losses = []
    with denormals_flushed(), torch.enable_grad():
        for batch in batches:
            loss = loss_of(batch)
            optimizer.zero_grad()
            loss.backward()
            if clip_norm is not None:
                nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip_norm)
            optimizer.step()
            losses.append(loss.detach())
    return torch.stack(losses).mean()


def block_scorer(score: Callable[[Tensor], Tensor], device: str, block_rows: int = 1_024) -> Scorer:
    @torch.no_grad()
    def scorer(rows: np.ndarray) -> np.ndarray:
        blocks = torch.from_numpy(rows).split(block_rows)
        return torch.cat([score(block.to(device)) for block in blocks]).cpu().numpy()

    return scorer
