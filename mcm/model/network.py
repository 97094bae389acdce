"""A stack of MCM models on a leading tensor axis. A single model is a stack of one.

Axes: P members, K masks, B rows, D features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mcm.hardware import on_cpu
from mcm.model import autoencoder
from mcm.model.config import WIDE_FEATURES, Recipe
from mcm.model.diversity import DIVERSITY_LOSSES
from mcm.model.masking import MASKING_CLASSES, Masking, Randomness, UserMasking, Views, linear_weight
from mcm.model.user_parts import PartCall, user_parts

_GPU_SCORING_CELLS = 2**26


class Reconstruction(NamedTuple):
    """Three tensors of shape (P, K, B, D)."""

    masks: Tensor
    rebuilt: Tensor
    residuals: Tensor  # Their lengths, averaged over masks, are the scores.


class Losses(NamedTuple):
    """Three tensors of shape (P,), before they are weighted."""

    reconstruction: Tensor
    diversity: Tensor
    extra: Tensor


def layer_widths(recipe: Recipe, n_features: int) -> list[int]:
    decoder = [] if recipe.structure == "light-decoder" else [recipe.hidden, recipe.hidden]
    n_inputs = n_features + 1 if recipe.bias else n_features
    encoder = [n_inputs, recipe.hidden, recipe.hidden, recipe.latent]
    return [*encoder, *decoder, n_features]


def mask_arithmetic(precision: str, n_features: int, on_gpu: bool) -> str:
    """What the mask networks' products are trained in: fp32, tf32 or bf16. Scoring is all fp32."""
    wide = n_features >= WIDE_FEATURES
    reduced = precision == "bf16"
    if wide and reduced:
        return "bf16"
    return "tf32" if on_gpu and (wide or reduced) else "fp32"


def _masking(
    recipe: Recipe, n_features: int, arithmetic: str = "fp32", in_training: PartCall | None = None
) -> Masking:
    if "masking" in recipe.user_code:
        return UserMasking(user_parts(recipe, n_features)["masking"], in_training)
    return MASKING_CLASSES[recipe.masking](arithmetic)


@dataclass
class Network:
    recipe: Recipe
    mask_tensors: list[Tensor]  # Each (P, ...)
    layers: list[Tensor]  # Each (P, out, in): the encoder's, then the decoder's

    @classmethod
    def draw(cls, recipe: Recipe, seeds: Sequence[int], tables: Sequence[Tensor], device: str) -> Self:
        """Untrained members. They are drawn on the CPU, so a seed means the same on any device."""
        masking = _masking(recipe, tables[0].shape[1])
        shapes = list(pairwise(layer_widths(recipe, tables[0].shape[1])))
        members = []
        for seed, table in zip(seeds, tables, strict=True):
            generator = torch.Generator().manual_seed(seed)
            masks = [tensor[None] for tensor in masking.draw(recipe.n_masks, table, generator)]
            layers = [linear_weight(n_out, n_in, generator)[None] for n_in, n_out in shapes]
            members.append(cls(recipe, masks, layers))
        return cls.stacked(members, recipe, device)

    @classmethod
    def stacked(cls, networks: Sequence["Network"], recipe: Recipe, device: str) -> Self:
        """A copy of the networks' members, in one stack."""

        def join(by_network: list[list[Tensor]]) -> list[Tensor]:
            return [torch.cat(tensors).to(device) for tensors in zip(*by_network, strict=True)]

        masks = join([network.mask_tensors for network in networks])
        return cls(recipe, masks, join([network.layers for network in networks]))

    def __len__(self) -> int:
        return len(self.layers[0])

    @property
    def n_features(self) -> int:
        return self.layers[-1].shape[1]

    @property
    def masking(self) -> Masking:
        return _masking(self.recipe, self.n_features)

    @property
    def trainable(self) -> list[Tensor]:
        return [*self.masking.trained(self.mask_tensors), *self.layers]

    def member(self, index: int, device: str | None = None) -> "Network":
        """A copy of one member, as a stack of one."""

        def pick(tensors: list[Tensor]) -> list[Tensor]:
            return [stack[index : index + 1].detach().to(device, copy=True) for stack in tensors]

        return Network(self.recipe, pick(self.mask_tensors), pick(self.layers))

    def with_flat_masks(self) -> "Network":
        """The same encoder and decoder behind masks that are 0.5 everywhere. One stands for all K."""
        flat = self.layers[-1].new_full((len(self), 1, 1, self.n_features), 0.5)
        return Network(replace(self.recipe, masking="matrix", n_masks=1), [flat], self.layers)

    def losses(
        self,
        rows: Tensor,
        noisy: Tensor | None = None,
        fresh: Randomness | None = None,
        parts: Mapping[str, PartCall] | None = None,
    ) -> Losses:
        """The losses on rows (P, B, D).

        Args:
            rows: What the model has to rebuild.
            noisy: What it sees in their place, if given.
            fresh: A training step's random numbers for the masking.
            parts: A user's parts as they run in training, by parameter.
        """
        parts = parts or user_parts(self.recipe, rows.shape[-1])
        arithmetic = mask_arithmetic(self.recipe.precision, rows.shape[-1], on_gpu=not on_cpu(rows))
        masking = _masking(self.recipe, self.n_features, arithmetic, parts.get("masking"))
        views = masking.apply(self.mask_tensors, (rows if noisy is None else noisy)[:, None], fresh)
        if "extra_loss" in parts:
            reconstruction, rebuilt = self._error_and_rebuilt(rows, views)
            inputs = [rows, views.masks.expand_as(rebuilt), rebuilt]
            extra = parts["extra_loss"]([], inputs)
        else:
            reconstruction = self._error(rows, views)
            extra = torch.zeros_like(reconstruction)

        if views.logits is None or self.recipe.n_masks == 1:
            diversity = torch.zeros_like(reconstruction)
        elif "diversity" in parts:
            diversity = parts["diversity"]([], [views.masks])
        else:
            masks, logits = views.masks.transpose(1, 2), views.logits.transpose(1, 2)  # (P, B, K, D)
            by_row = DIVERSITY_LOSSES[self.recipe.diversity](masks, logits, self.recipe.temperature)
            diversity = by_row.mean(dim=1)
        return Losses(reconstruction, diversity, extra)

    def _error(self, rows: Tensor, views: Views) -> Tensor:
        shape = views.inputs.shape
        emphasis = self._emphasis(views)
        return autoencoder.mean_error(
            self._encoder_inputs(views),
            rows[:, None].expand(shape).flatten(1, 2),
            None if emphasis is None else emphasis.expand(shape).flatten(1, 2),
            self.layers,
            precision=self.recipe.precision,
            align=not on_cpu(rows),
        )

    def _error_and_rebuilt(self, rows: Tensor, views: Views) -> tuple[Tensor, Tensor]:
        """(P,) and (P, K, B, D)."""
        inputs = self._encoder_inputs(views)
        rebuilt = autoencoder.rebuild_with_gradients(inputs, self.layers, self.recipe.precision)
        rebuilt = rebuilt.reshape(views.inputs.shape)
        return self._residuals(rebuilt, rows[:, None], views).norm(dim=-1).mean(dim=(1, 2)), rebuilt

    def _residuals(self, rebuilt: Tensor, rows: Tensor, views: Views) -> Tensor:
        residuals = rebuilt - rows
        emphasis = self._emphasis(views)
        return residuals if emphasis is None else residuals * emphasis

    @torch.no_grad()
    def reconstruct(self, rows: np.ndarray) -> Reconstruction:
        """Mask and rebuild rows (B, D), in fp32."""
        batch = torch.tensor(rows, dtype=torch.float32).to(self.layers[0].device)
        views = self.masking.apply(self.mask_tensors, batch.expand(len(self), 1, -1, -1), None)
        rebuilt = autoencoder.rebuild(self._encoder_inputs(views), self.layers).view_as(views.inputs)
        return Reconstruction(views.masks.expand_as(rebuilt), rebuilt, self._residuals(rebuilt, batch, views))

    def blocks(self, n_rows: int) -> list[slice]:
        """Row ranges that bound the working memory of scoring."""
        cells = 2 * autoencoder.CPU_BLOCK_CELLS if on_cpu(self.layers[0]) else _GPU_SCORING_CELLS
        per_row = len(self) * self.recipe.n_masks * max(self.recipe.hidden, self.n_features)
        # Wide mask networks need enough rows to repay reading their weights.
        size = max(cells // per_row, min(self.n_features, 256))
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def score(self, rows: np.ndarray) -> np.ndarray:
        """Anomaly scores: (B, D) -> (P, B)."""
        scores = torch.empty(len(self), len(rows), device=self.layers[0].device)
        for block in self.blocks(len(rows)):
            scores[:, block] = self.reconstruct(rows[block]).residuals.norm(dim=-1).mean(dim=1)
        return scores.cpu().numpy()

    def _encoder_inputs(self, views: Views) -> Tensor:
        inputs = views.inputs.flatten(1, 2)  # (P, K·B, D)
        # An unmasked column of ones gives the first layer a bias, which later layers can pass on.
        return functional.pad(inputs, (0, 1), value=1.0) if self.recipe.bias else inputs

    def _emphasis(self, views: Views) -> Tensor | None:
        return 1 - views.masks if self.recipe.structure == "masked-only" else None
