"""The ways to mask a row.

Axes: P members, K masks, B rows, D features. To add a way, write a subclass of `Masking` and name
it in `MASKING_CLASSES` and in `config.MASKINGS`.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mcm.hardware import on_cpu
from mcm.model.products import aligned, trained_product

DROP_PROBABILITY = 0.4


class Views(NamedTuple):
    """K masked views of each row. Each tensor broadcasts to (P, K, B, D)."""

    inputs: Tensor
    masks: Tensor
    logits: Tensor | None = None


class Randomness(NamedTuple):
    """What a training step offers to the maskings that draw afresh. Scoring offers none."""

    uniform: Tensor  # (P, K, B, D)
    tables: Tensor  # (T, N, D): the pack's training tables
    table_of_member: Tensor  # (P,)


def linear_weight(n_out: int, n_in: int, generator: torch.Generator) -> Tensor:
    """The numbers that `torch.nn.Linear(n_in, n_out, bias=False)` would start from."""
    bound = n_in**-0.5
    return torch.empty(n_out, n_in).uniform_(-bound, bound, generator=generator)


class Masking:
    """No mask: a plain autoencoder. Subclasses keep no tensors; the network holds them."""

    trainable = False
    stochastic = False

    def __init__(self, arithmetic: str = "fp32") -> None:
        self.arithmetic = arithmetic  # Of the mask networks' products: fp32, tf32 or bf16

    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        """One member's tensors, given its training table (N, D)."""
        return [torch.ones(n_masks, 1, table.shape[1])]

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        """Mask rows (P, 1, B, D), given the members' tensors stacked on a leading axis."""
        (masks,) = tensors
        return Views(masks * rows, masks)


class Matrix(Masking):
    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        return [torch.rand(n_masks, 1, table.shape[1], generator=generator)]


class Zero(Matrix):
    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        (uniform,) = super().draw(n_masks, table, generator)
        return [(uniform >= DROP_PROBABILITY).float()]


class Shuffle(Zero):
    stochastic = True

    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        masks = super().draw(n_masks, table, generator)
        donors = torch.randint(len(table), (n_masks, table.shape[1]), generator=generator)
        # Scoring uses these fixed stand-ins, so that a row's score does not depend on its batch.
        return [*masks, table.gather(0, donors)[:, None]]

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        masks, stand_ins = tensors
        if fresh is not None:
            _, n_rows, n_features = fresh.tables.shape
            donors = (fresh.uniform * n_rows).long().clamp_(max=n_rows - 1)
            columns = torch.arange(n_features, device=rows.device)
            stand_ins = fresh.tables[fresh.table_of_member.view(-1, 1, 1, 1), donors, columns]
        return Views(torch.where(masks > 0, rows, stand_ins), masks)


class Transformation(Masking):
    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        n_features = table.shape[1]
        return [torch.randn(n_masks, n_features, n_features, generator=generator)]

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        inputs = rows @ tensors[0]
        return Views(inputs, inputs.new_zeros(*inputs.shape[:2], 1, 1))  # No cell stays visible.


class Learned(Masking):
    trainable = True

    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        n_features = table.shape[1]
        layers = [torch.empty(n_masks, n_features, n_features) for _ in range(3)]
        for mask in range(n_masks):  # Network by network, the order of the authors' draws.
            for layer in layers:
                layer[mask] = linear_weight(n_features, n_features, generator)
        return layers

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        logits = self._logits(tensors, rows[:, 0])
        masks = self.squash(logits, fresh)
        return Views(masks * rows, masks, logits)

    def _logits(self, layers: list[Tensor], rows: Tensor) -> Tensor:
        """Three layers (P, K, D, D) and rows (P, B, D) -> (P, K, B, D)."""
        _, n_rows, n_features = rows.shape
        if self.arithmetic == "bf16":
            rows, *layers = (tensor.bfloat16() for tensor in (rows, *layers))
        if self.arithmetic != "fp32" and not on_cpu(rows):
            rows, *layers = (aligned(tensor, -2, -1) for tensor in (rows, *layers))
        multiply = partial(trained_product, tf32=self.arithmetic == "tf32")
        first, second, third = layers
        # All K first layers see the same rows, so they are one product.
        hidden = multiply(first.flatten(1, 2), rows.mT, relu=True).view(-1, *rows.mT.shape[1:])  # (P·K, D, B)
        hidden = multiply(second.flatten(0, 1), hidden, relu=True)
        logits = multiply(hidden.mT, third.flatten(0, 1).mT).unflatten(0, first.shape[:2])
        if logits.shape[2:] != (n_rows, n_features):
            logits = logits[..., :n_rows, :n_features]
        return logits.float()

    def squash(self, logits: Tensor, fresh: Randomness | None) -> Tensor:
        return logits.sigmoid()


class Gumbel(Learned):
    stochastic = True

    def squash(self, logits: Tensor, fresh: Randomness | None) -> Tensor:
        if fresh is not None:
            # With two classes, the difference of two Gumbel draws is one logistic draw.
            logits = logits + fresh.uniform.logit(eps=1e-7)
        soft = logits.sigmoid()
        return (logits > 0).float() + (soft - soft.detach())


MASKING_CLASSES: dict[str, type[Masking]] = {
    "learned": Learned,
    "none": Masking,
    "matrix": Matrix,
    "zero": Zero,
    "transformation": Transformation,
    "shuffle": Shuffle,
    "gumbel": Gumbel,
}
