"""Adam for users' modules, alone or packed. Both round as `torch.optim.Adam` does on a CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor, nn

from mcm.training.optimiser import BETAS, EPSILON, per_member


@dataclass
class Moments:
    """Of one weight."""

    mean: Tensor
    square: Tensor
    steps_taken: int = 0

    def copy(self, device: str | torch.device) -> Self:
        return type(self)(
            self.mean.to(device, copy=True), self.square.to(device, copy=True), self.steps_taken
        )


@lru_cache(maxsize=16)
def _scalar(value: float, dtype: torch.dtype) -> Tensor:
    """Torch takes longer to convert a Python number than to multiply a small weight by it."""
    return torch.tensor(value, dtype=dtype, device="cpu")


def _take_in(gradient: Tensor, mean: Tensor, square: Tensor) -> None:
    mean.lerp_(gradient, 1 - BETAS[0])
    square.mul_(_scalar(BETAS[1], square.dtype)).addcmul_(gradient, gradient, value=1 - BETAS[1])


class ModuleAdam:
    """For one module. Torch's optimiser spends as long on its own bookkeeping as on a small network."""

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self._weights: list[Tensor] = list(module.parameters())
        self._weight_decay = weight_decay
        self._moments: dict[int, Moments] = {}  # By the position of a weight, from its first gradient on

    def moments(self) -> dict[int, Moments]:
        return {position: moments.copy("cpu") for position, moments in self._moments.items()}

    def resume(self, moments: Mapping[int, Moments]) -> None:
        self._moments = {at: own.copy(self._weights[at].device) for at, own in moments.items()}

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for position, weight in enumerate(self._weights):
            if weight.grad is None:
                continue
            values, gradient = weight, weight.grad
            if gradient.is_sparse:
                gradient = gradient.to_dense()
            if weight.is_complex():
                values, gradient = torch.view_as_real(values), torch.view_as_real(gradient.resolve_conj())
            if self._weight_decay:
                gradient = gradient.add(values, alpha=self._weight_decay)
            if position not in self._moments:
                self._moments[position] = Moments(torch.zeros_like(values), torch.zeros_like(values))
            own = self._moments[position]
            own.steps_taken += 1
            _take_in(gradient, own.mean, own.square)
            root_correction = _scalar((1 - BETAS[1] ** own.steps_taken) ** 0.5, values.dtype)
            spread = own.square.sqrt().div_(root_correction).add_(_scalar(EPSILON, values.dtype))
            values.addcdiv_(own.mean, spread, value=-rate / (1 - BETAS[0] ** own.steps_taken))


class PackAdam:
    """For weights (P, ...). All state is on the device, so a graph can replay it."""

    def __init__(self, weights: Sequence[Tensor], weight_decays: Sequence[float]) -> None:
        device = weights[0].device
        self.weights = [weight.requires_grad_() for weight in weights]
        self.rates = torch.zeros(len(weight_decays), dtype=torch.float64, device=device)  # (P,)
        self.steps_taken = torch.zeros((), dtype=torch.int64, device=device)
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self._decays = torch.tensor(weight_decays, dtype=torch.float64, device=device)
        self._has_decay = any(weight_decays)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self.steps_taken += 1
        steps = self.steps_taken.double()
        root_correction = (1 - BETAS[1] ** steps).sqrt()
        step_sizes = -self.rates / (1 - BETAS[0] ** steps)
        for weight, gradient, mean, square in zip(
            self.weights, gradients, self.means, self.squares, strict=True
        ):
            if self._has_decay:
                gradient = gradient.addcmul(weight, per_member(self._decays.to(weight.dtype), weight))
            _take_in(gradient, mean, square)
            spread = square.sqrt().div_(root_correction).add_(_scalar(EPSILON, weight.dtype))
            weight.addcdiv_(mean * per_member(step_sizes.to(weight.dtype), weight), spread)
