"""What is the same whether a user's network trains in a pack or alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mcm.errors import InputError
from mcm.hardware import denormals_flushed
from mcm.model.packing.template import described
from mcm.model.randomness import seeded
from mcm.training.own_adam import Moments

_SCORED_ROWS = 1_024  # In one call


@dataclass(frozen=True)
class Schedule:
    """What the members of a pack share.

    With `patience` above 0, a member stops after that many epochs without a new lowest loss on its
    stopping rows, and is given back as it was at the lowest.
    """

    batch_size: int = 128
    patience: int = 0

    def batch_sizes(self, n_rows: int) -> list[int]:
        """Of an epoch's batches. A last batch of one row is left out, since batch norm refuses it."""
        n_full, rest = divmod(n_rows, self.batch_size)
        sizes = [self.batch_size] * n_full
        if rest > 1 or not sizes:
            sizes.append(rest)
        return sizes


@dataclass(frozen=True)
class Member:
    """One fit. `table` says which of the pack's tables it learns from."""

    seed: int = 0
    lr: float = 1e-3
    weight_decay: float = 0.0
    table: int = 0
    lr_decay: float = 1.0

    def rate(self, epoch: int) -> float:
        """In that epoch, counted from 0."""
        return self.lr * self.lr_decay**epoch


@dataclass
class Progress:
    """One member's loss curve, and its best epoch on the stopping rows."""

    losses: list[float] = field(default_factory=list)  # Of the first batch untrained, then of each epoch
    best_loss: float = math.inf
    best_epoch: int = 0
    best_tensors: list[Tensor] | None = None
    has_stopped: bool = False

    def judge(self, stopping_loss: float, tensors: Iterable[Tensor], patience: int) -> None:
        """After an epoch: copy the member's tensors if they are its best, or else use up patience."""
        epoch = len(self.losses) - 1
        if stopping_loss < self.best_loss:
            self.best_loss, self.best_epoch = stopping_loss, epoch
            self.best_tensors = [tensor.detach().to("cpu", copy=True) for tensor in tensors]
        self.has_stopped = epoch - self.best_epoch >= patience

    @property
    def curve(self) -> list[float]:
        """The losses up to the epoch that is given back."""
        return self.losses[: self.best_epoch + 1] if self.best_tensors is not None else self.losses[:]

    def copy(self) -> Self:
        return replace(self, losses=list(self.losses))


@dataclass(frozen=True)
class MemberState:
    """All that a member needs to carry on, if its network can be packed: a copy, on the CPU."""

    tensors: list[Tensor]
    moments: dict[int, Moments]  # By the position of their tensor
    epochs_done: int
    progress: Progress

    @property
    def n_bytes(self) -> int:
        of_moments = sum(own.mean.nbytes + own.square.nbytes for own in self.moments.values())
        return of_moments + sum(t.nbytes for t in [*self.tensors, *(self.progress.best_tensors or [])])


def stopping_step(batch_number: int) -> int:
    """What seeds a batch of stopping rows. It is the same in each epoch, so that losses compare."""
    return -2 - batch_number


def shuffled_order(seed: int, epoch: int, n_rows: int) -> np.ndarray:
    return np.random.default_rng([seed, 2, epoch]).permutation(n_rows)  # 0 and 1 are the splits' streams.


def mean_loss(module: Any, rows: Tensor) -> Tensor:
    """(B, D) -> a scalar."""
    loss = module.loss(rows)
    if not isinstance(loss, Tensor) or loss.shape not in ((), (1,), (len(rows),), (len(rows), 1)):
        raise InputError(
            f"{type(module).__name__}.loss must give a tensor that is a scalar or has one value per row, "
            f"but gave {described(loss)} for {len(rows)} rows."
        )
    return loss.mean() if loss.dim() else loss


def scores_of(module: Any, rows: np.ndarray, seed: int, device: str) -> np.ndarray:
    """(N, D) -> (N,), from a trained module on `device`. Its random numbers come from `seed`."""
    scores = []
    with seeded(seed, device), denormals_flushed(), torch.no_grad():
        for start in range(0, len(rows), _SCORED_ROWS):
            block = torch.tensor(rows[start : start + _SCORED_ROWS], dtype=torch.float32).to(device)
            score = module.score(block)
            if isinstance(score, np.ndarray):
                score = torch.from_numpy(score)
            if not isinstance(score, Tensor) or score.shape not in ((len(block),), (len(block), 1)):
                raise InputError(
                    f"{type(module).__name__}.score must give one value per row, "
                    f"but gave {described(score)} for {len(block)} rows."
                )
            scores.append(score.detach().double().flatten().cpu().numpy())
    return np.concatenate(scores)
