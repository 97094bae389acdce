"""A user's masking, diversity loss or extra loss, written for one member and called for a pack.

Axes: P members, K masks, B rows, D features.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor, nn

from mcm.errors import InputError
from mcm.model.config import Recipe
from mcm.model.randomness import seeded
from mcm.model.rehearsal import Verdict, count_draws, example_inputs, rehearse
from mcm.model.stacking import Template, described
from mcm.user_code import UserCode
from mcm.user_code.guard import built_ins_protected

MASK_ROUNDING = 1e-6  # How near a mask in float32 can come to 0 or 1 and still have a sound logit
_REHEARSED_ROWS = 64
_SEEDS = 2**24  # As many as a uniform number in float32 can tell apart


class UserPart:
    """The code that `parameter` names: masking, diversity or extra_loss."""

    def __init__(self, parameter: str, code: UserCode, n_masks: int, n_features: int) -> None:
        self.parameter, self.code = parameter, code
        self._n_masks, self._n_features = n_masks, n_features
        self._loaded = code.load()
        with built_ins_protected():
            if parameter == "masking":
                self.template = Template(self._build_masking, self._masks)
            else:
                self.template = Template(nn.Module, self._loss)  # A function has no tensors of its own.

    @cached_property
    def verdict(self) -> Verdict:
        examples = self._examples(_REHEARSED_ROWS)
        with built_ins_protected():
            verdict = rehearse(self.template, examples)
        if verdict.has_own_state:
            raise InputError(
                f"{self.code} cannot be a part of MCM: {verdict.obstacle}. Keep whatever it draws or "
                "changes in a parameter, a buffer (register_buffer) or a local variable."
            )
        if self.parameter == "masking":  # Before any time goes into training
            with seeded(0), torch.no_grad():
                self._require_shares(self._masks(self.template.built(0), *examples))
        return verdict

    def n_draws(self, batch_rows: int) -> int:
        """How many uniform numbers a member needs for a training step."""
        if self.verdict.obstacle is not None:
            return 1  # From which it gets a seed
        return count_draws(self.template, self._examples(batch_rows), training=batch_rows > 1)

    def __call__(self, tensors: Sequence[Tensor], inputs: Sequence[Tensor], uniform: Tensor | None) -> Tensor:
        """Each member's output (P, ...). `uniform` (P, n) is a training step's; scoring has none."""
        if uniform is None:
            outputs = self.template.in_turn(tensors, inputs, [0] * len(inputs[0]), training=False)
            if self.parameter == "masking":  # A training step may not wait for such a check.
                self._require_shares(outputs.detach())
            return outputs
        training = inputs[0].shape[-2] > 1  # Batch norm refuses to train on one row.
        if self.verdict.obstacle is None:
            return self.template.packed(tensors, inputs, uniform, training=training)
        seeds = (uniform[:, 0] * _SEEDS).long().tolist()
        return self.template.in_turn(tensors, inputs, seeds, training=training)

    def _examples(self, n_rows: int) -> list[Tensor]:
        rows = (n_rows, self._n_features)
        views = (self._n_masks, *rows)
        shapes: dict[str, list[tuple[int, ...]]] = {
            "masking": [rows],
            "diversity": [views],
            "extra_loss": [rows, views, views],
        }
        return example_inputs(*shapes[self.parameter])

    def _build_masking(self) -> nn.Module:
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
