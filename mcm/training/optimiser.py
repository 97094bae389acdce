"""Adam with a learning rate per member."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from mcm.model.stack_rounding import may_round_freely

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def per_member(values: Tensor, weight: Tensor) -> Tensor:
    """(P,) -> (P, 1, ..., 1), to multiply with a weight (P, ...)."""
    ones = [1] * (weight.dim() - 1)
    return values.view(-1, *ones)


class StackedAdam:
    """`torch.optim.Adam` for weights (P, ...). All state is on the device, so a graph can replay it."""

    def __init__(self, weights: Sequence[Tensor], rates: Sequence[float], weight_decay: float) -> None:
        device = weights[0].device
        self.weights = [weight.requires_grad_() for weight in weights]
        self.rates = torch.tensor(rates, dtype=torch.float64, device=device)  # (P,)
        self.steps_taken = torch.zeros((), dtype=torch.int64, device=device)
        self._weight_decay = weight_decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]

    @property
    def moments(self) -> list[Tensor]:
        return [*self.means, *self.squares]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the weights. The gradients may be overwritten."""
        self.steps_taken += 1
        if may_round_freely(self.rates):
            self._fused_step(gradients)
        else:
            self._stacked_step(gradients)

    def _fused_step(self, gradients: Sequence[Tensor]) -> None:
        """Torch's own kernel, which makes one pass over the weights, but takes only one rate."""
        adam(
            self.weights,
            [gradient.contiguous() for gradient in gradients],  # It reads them as flat memory.
            self.means,
            self.squares,
            max_exp_avg_sqs=[],
            state_steps=list((self.steps_taken - 1).float().repeat(len(self.weights))),
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=float(self.rates),
            weight_decay=self._weight_decay,
            eps=EPSILON,
            maximize=False,
        )

    def _stacked_step(self, gradients: Sequence[Tensor]) -> None:
        steps = self.steps_taken.double()
        root_correction = (1 - BETAS[1] ** steps).sqrt()
        # Both bias corrections fold into the step size and epsilon, which saves a pass per tensor.
        step_sizes = (-self.rates * root_correction / (1 - BETAS[0] ** steps)).float()
        epsilon = (EPSILON * root_correction).float()
        for weight, gradient, mean, square in zip(
            self.weights, gradients, self.means, self.squares, strict=True
        ):
            gradient.add_(weight, alpha=self._weight_decay)
            mean.lerp_(gradient, 1 - BETAS[0])
            square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
            direction = torch.div(mean, torch.sqrt(square, out=gradient).add_(epsilon), out=gradient)
            weight.addcmul_(direction, per_member(step_sizes, weight))
