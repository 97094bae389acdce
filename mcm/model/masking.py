"""The ways to mask a row.

Axes: P members, K masks, B rows, D features.

To add a way, subclass `Masking`, and name it in `MASKING_CLASSES` and in config.py's `MASKINGS`. If it
learns, return its weights from `trained` and its logits from `apply`, add it to `LEARNED_MASKINGS`, and
count its weights in `mask_weights`. Tests expect its formula in tests/model/test_variants.py, and a column in
sweeps/studies/masking.yaml.
"""

from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from mcm.hardware import on_cpu
from mcm.model.packing.template import named_tensors
from mcm.model.products import aligned, trained_product
from mcm.model.randomness import seeded
from mcm.model.stack_rounding import bmm, elementwise
from mcm.model.user_parts import MASK_ROUNDING, PartCall, UserPart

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

    stochastic = False  # Whether it needs fresh random numbers in each step

    def __init__(self, arithmetic: str = "fp32") -> None:
        self.arithmetic = arithmetic  # Of the mask networks' products: fp32, tf32 or bf16

    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        """One member's tensors, given its training table (N, D)."""
        return [torch.ones(n_masks, 1, table.shape[1])]

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        """Mask rows (P, 1, B, D), given the members' tensors stacked on a leading axis."""
        (masks,) = tensors
        return Views(masks * rows, masks)

    def trained(self, tensors: list[Tensor]) -> list[Tensor]:
        """Those of its tensors that training changes by their gradients. A user's are rehearsed instead."""
        return []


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
        (matrices,) = tensors  # (P, K, D, D)
        copies = rows.expand(-1, matrices.shape[1], -1, -1).contiguous()
        inputs = bmm(copies.flatten(0, 1), matrices.flatten(0, 1)).view_as(copies)
        return Views(inputs, inputs.new_zeros(*inputs.shape[:2], 1, 1))  # No cell stays visible.


class Learned(Masking):
    def trained(self, tensors: list[Tensor]) -> list[Tensor]:
        return tensors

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
            rows = rows.bfloat16()
            layers = [layer.bfloat16() for layer in layers]
        if self.arithmetic != "fp32" and not on_cpu(rows):
            rows = aligned(rows, -2, -1)
            layers = [aligned(layer, -2, -1) for layer in layers]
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
        return elementwise(torch.sigmoid, logits)


class Gumbel(Learned):
    stochastic = True

    def squash(self, logits: Tensor, fresh: Randomness | None) -> Tensor:
        if fresh is not None:
            # With two classes, the difference of two Gumbel draws is one logistic draw.
            logits = logits + elementwise(partial(torch.logit, eps=1e-7), fresh.uniform)
        soft = elementwise(torch.sigmoid, logits)
        return (logits > 0).float() + (soft - soft.detach())


class UserMasking(Masking):
    """A user's module, always in fp32. The built-in diversity losses get the logits of its masks."""

    def __init__(self, part: UserPart, in_training: PartCall | None) -> None:
        super().__init__()
        self._part, self._call = part, in_training or part

    def draw(self, n_masks: int, table: Tensor, generator: torch.Generator) -> list[Tensor]:
        with seeded(generator.initial_seed()):
            module = self._part.template.build()
            generator.set_state(torch.get_rng_state())  # The autoencoder's weights are the next numbers.
        return [tensor.detach().contiguous() for tensor in named_tensors(module).values()]

    def apply(self, tensors: list[Tensor], rows: Tensor, fresh: Randomness | None) -> Views:
        masks = self._call(tensors, [rows[:, 0]])
        return Views(masks * rows, masks, elementwise(partial(torch.logit, eps=MASK_ROUNDING), masks))


# Read-only, since results are stored under these names.
MASKING_CLASSES: Mapping[str, type[Masking]] = MappingProxyType(
    {
        "learned": Learned,
        "none": Masking,
        "matrix": Matrix,
        "zero": Zero,
        "transformation": Transformation,
        "shuffle": Shuffle,
        "gumbel": Gumbel,
    }
)
