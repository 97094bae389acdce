"""What the members of a pack share, and what each has of its own."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from mcm.errors import InputError
from mcm.parameters import Choice, ChoiceOrCode, Number, Parameter, Switch, count, positive
from mcm.user_code import UserCode
from mcm.user_code.reference import already_run

MASKINGS = ("learned", "none", "matrix", "zero", "transformation", "shuffle", "gumbel")
LEARNED_MASKINGS = ("learned", "gumbel")
DIVERSITIES = ("log-sum-exp", "euclidean", "cosine", "dot", "no-log")
STRUCTURES = ("mcm", "masked-only", "light-decoder")
SCALINGS = ("none", "standard", "minmax", "quantile", "ranks")
PRECISIONS = ("auto", "fp32", "bf16")
PART_PARAMETERS = ("masking", "diversity", "extra_loss")  # They may name a user's code.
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
    extra_loss: str = "none"

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        shared = {field.name: params[field.name] for field in fields(cls)}
        if shared["masking"] == "none":
            shared["n_masks"] = 1
        return cls(**shared)

    @property
    def user_code(self) -> dict[str, UserCode]:
        """The parts that are a user's, by parameter."""
        values = {name: getattr(self, name) for name in PART_PARAMETERS}
        return {name: value for name, value in values.items() if isinstance(value, UserCode)}

    def to_json(self) -> dict[str, Any]:
        """For a model file. Of a user's parts it holds the names and a digest, and never the source."""
        saved = asdict(self)
        if isinstance(self.masking, UserCode):
            saved["masking_digest"] = self.masking.digest
        return saved

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], masking: str | None = None) -> Self:
        """The recipe of a saved model, for scoring, which needs a user's masking but none of the losses.

        Only the caller can name that code, as `masking`: a model file never decides what is run.
        """
        values = dict(saved)
        digest = values.pop("masking_digest", None)
        if digest is not None:
            values["masking"] = _saved_masking(values["masking"], digest, masking)
        elif masking is not None:
            raise InputError("This model has a built-in masking. Load it without naming one.")
        return cls(**values)


def _saved_masking(saved: str, digest: str, reference: str | None) -> UserCode:
    code = already_run(saved, digest) if reference is None else UserCode.read(reference)
    if code is None:
        raise InputError(
            f"This model needs its masking {saved}, and a model file holds no code. If you trust that file, "
            f"name it: --masking {saved}, or in Python mcm.MCM.load(PATH, masking={saved!r})."
        )
    if code.digest != digest or code.name != saved.rpartition(":")[2]:
        raise InputError(
            f"{reference} is not the source of {saved} that this model was trained with. "
            "Name the file as it was then, or fit the model again."
        )
    return code


def has_learned_masks(masking: str) -> bool:
    """Whether the masks can be trained, so that a diversity loss has something to act on."""
    return masking in LEARNED_MASKINGS or isinstance(masking, UserCode)


@dataclass(frozen=True)
class Member:
    """One fit in a pack. `table` says which of the pack's training tables it learns from."""

    seed: int = 42
    lr: float = 1e-3
    diversity_weight: float = 20.0
    noise: float = 0.0
    table: int = 0
    extra_weight: float = 1.0

    @classmethod
    def from_params(cls, params: Mapping[str, Any], seed: int, table: int = 0) -> Self:
        return cls(
            seed, params["lr"], params["diversity_weight"], params["noise"], table, params["extra_weight"]
        )


PARAMETERS: dict[str, Parameter] = {
    "lr": positive(Member.lr, high=100),
    "diversity_weight": Number(Member.diversity_weight),
    "n_masks": count(Recipe.n_masks, 1_000),
    "epochs": count(Recipe.epochs),
    "batch_size": count(Recipe.batch_size),
    "masking": ChoiceOrCode(Recipe.masking, options=MASKINGS, arguments=("n_features", "n_masks")),
    "diversity": ChoiceOrCode(Recipe.diversity, options=DIVERSITIES, arguments=("masks",)),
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
    "extra_loss": ChoiceOrCode(
        Recipe.extra_loss, extension=True, options=("none",), arguments=("rows", "masks", "rebuilt")
    ),
    "extra_weight": Number(Member.extra_weight, extension=True),
}
