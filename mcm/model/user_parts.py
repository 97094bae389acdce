"""A user's masking, diversity loss or extra loss, written for one member and called for a pack.

Axes: P members, K masks, B rows, D features.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor, nn

from mcm.errors import InputError
from mcm.model.config import Recipe
from mcm.model.packing.template import Lender, Template, described, named_tensors
from mcm.model.randomness import seeded
from mcm.user_code import UserCode
from mcm.user_code.guard import built_ins_protected

MASK_ROUNDING = 1e-6  # How near a mask in float32 can come to 0 or 1 and still have a sound logit

# Takes the members' tensors and their inputs, each (P, ...), and gives their outputs (P, ...).
PartCall = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]


class UserPart:
    """The code that `parameter` names: masking, diversity or extra_loss."""

    def __init__(self, parameter: str, code: UserCode, n_masks: int, n_features: int) -> None:
        self.parameter, self.code = parameter, code
        self._n_masks, self._n_features = n_masks, n_features
        self._loaded = code.load()
        self.refusal: str | None = None  # Kept, since finding it may have changed the code's state
        if parameter == "masking":
            self.template = Template(self._build_masking, self._masks)
        else:  # A function has no tensors of its own.
            self.template = Template(nn.Module, self._loss, {code.name: self._loaded})

    def __call__(self, tensors: Sequence[Tensor], inputs: Sequence[Tensor]) -> Tensor:
        """Each member's output (P, ...), in evaluation mode."""
        outputs = []
        for index in range(len(inputs[0])):
            own, own_inputs = [tensor[index] for tensor in tensors], [tensor[index] for tensor in inputs]
            with seeded(0, inputs[0].device.type):
                outputs.append(self._lender(own, own_inputs, training=False)[0])
        if self.parameter == "masking":  # A training step may not wait for such a check.
            self._require_shares(torch.stack(outputs).detach())
        return torch.stack(outputs)

    @cached_property
    def _lender(self) -> Lender:
        return Lender(self.template, seed=0)

    @property
    def n_values(self) -> int:
        tensors = named_tensors(self.template.built(0)).values()
        return sum(tensor.numel() for tensor in tensors if not nn.parameter.is_lazy(tensor))

    def examples(self, n_rows: int, device: str) -> list[Tensor]:
        """One member's inputs: numbers between 0 and 1, which suit masks, logarithms and cross-entropies."""
        generator = torch.Generator().manual_seed(0)

        def numbers(*shape: int) -> Tensor:
            return torch.empty(shape).uniform_(0.05, 0.95, generator=generator).to(device)

        rows = numbers(n_rows, self._n_features)
        masks, rebuilt = (numbers(self._n_masks, *rows.shape).requires_grad_() for _ in range(2))
        inputs = {"masking": [rows], "diversity": [masks], "extra_loss": [rows, masks, rebuilt]}
        return inputs[self.parameter]

    def _build_masking(self) -> nn.Module:
        with built_ins_protected():
            module = self._loaded(self._n_features, self._n_masks)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"The masking {self.code} must be a torch.nn.Module, but is {described(module)}."
            )
        return module

    def _masks(self, module: nn.Module, rows: Tensor) -> Tensor:
        masks, wanted = module(rows), (self._n_masks, *rows.shape)
        if not isinstance(masks, Tensor) or masks.shape != wanted:
            raise InputError(
                f"The masking {self.code} must give a tensor of the shape (masks, rows, features), "
                f"here {wanted}, but gave {described(masks)}."
            )
        return masks.float()

    def _require_shares(self, masks: Tensor) -> None:
        low, high = float(masks.min()), float(masks.max())
        if low < -MASK_ROUNDING or high > 1 + MASK_ROUNDING:
            raise InputError(
                f"The masking {self.code} must give values between 0 and 1, but gave {low:.3g} to "
                f"{high:.3g}. End it with a sigmoid."
            )

    def _loss(self, _: nn.Module, *inputs: Tensor) -> Tensor:
        loss = self._loaded(*inputs)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(
                f"The {self.parameter} {self.code} must give a scalar tensor, but gave {described(loss)}. "
                "Take the mean."
            )
        return loss.reshape(()).to(torch.float32)


_cached_part = lru_cache(maxsize=16)(UserPart)


def user_parts(recipe: Recipe, n_features: int) -> dict[str, UserPart]:
    """By the parameter that names each. Built-in MCM has none."""
    return {
        parameter: _cached_part(parameter, code, recipe.n_masks, n_features)
        for parameter, code in recipe.user_code.items()
    }
