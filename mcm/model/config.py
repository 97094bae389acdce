"""What the members of a pack share, and what each has of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from mcm.parameters import Choice, Number, Parameter, Switch, count, positive

MASKINGS = ("learned", "none", "matrix", "zero", "transformation", "shuffle", "gumbel")
LEARNED_MASKINGS = ("learned", "gumbel")
DIVERSITIES = ("log-sum-exp", "euclidean", "cosine", "dot", "no-log")
STRUCTURES = ("mcm", "masked-only", "light-decoder")
SCALINGS = ("none", "standard", "minmax", "quantile")
PRECISIONS = ("auto", "fp32", "bf16")
WIDE_FEATURES = 128  # From here up the mask networks cost so much that bf16 covers them too.


@dataclass(frozen=True)
class Recipe:
    """The shape and schedule that all members of a pack share. The defaults are the paper's."""

    n_masks: int = 15
    hidden: int = 256
    latent: int = 128
    bias: bool = False
    masking: str = "learned"
    diversity: str = "log-sum-exp"
    structure: str = "mcm"
    temperature: float = 0.1
    epochs: int = 200
    batch_size: int = 512
    lr_decay: float = 0.98
    weight_decay: float = 1e-5
    precision: str = "fp32"

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        shared = {field.name: params[field.name] for field in fields(cls)}
        if shared["masking"] == "none":
            shared["n_masks"] = 1
        return cls(**shared)


@dataclass(frozen=True)
class Member:
    """One fit in a pack. `table` says which of the pack's training tables it learns from."""

    seed: int = 42
    lr: float = 1e-3
    diversity_weight: float = 20.0
    noise: float = 0.0
    table: int = 0

    @classmethod
    def from_params(cls, params: Mapping[str, Any], seed: int, table: int = 0) -> Self:
        return cls(seed, params["lr"], params["diversity_weight"], params["noise"], table)


PARAMETERS: dict[str, Parameter] = {
    "lr": positive(Member.lr, high=100),
    "diversity_weight": Number(Member.diversity_weight),
    "n_masks": count(Recipe.n_masks, 1_000),
    "epochs": count(Recipe.epochs),
    "batch_size": count(Recipe.batch_size),
    "masking": Choice(Recipe.masking, options=MASKINGS),
    "diversity": Choice(Recipe.diversity, options=DIVERSITIES),
    "structure": Choice(Recipe.structure, options=STRUCTURES),
    "precision": Choice("auto", options=PRECISIONS),
    "scaling": Choice("standard", options=SCALINGS),
    "hidden": count(Recipe.hidden, 16_384),
    "latent": count(Recipe.latent, 16_384),
    "temperature": positive(Recipe.temperature),
    "lr_decay": positive(Recipe.lr_decay, high=1),
    "weight_decay": Number(Recipe.weight_decay),
    "noise": Number(Member.noise, extension=True),
    "bias": Switch(Recipe.bias, extension=True),
}
