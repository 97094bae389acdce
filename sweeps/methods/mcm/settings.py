"""What MCM's settings mean for keys, and which of them its authors used."""

import csv
from functools import cache
from importlib.resources import files

from mcm.errors import InputError
from mcm.model.config import LEARNED_MASKINGS, PART_PARAMETERS, WIDE_FEATURES, Member, has_learned_masks
from mcm.user_code import UserCode
from sweeps.methods.capabilities import PublishedSettings
from sweeps.values import Params

COLUMNS = (
    "lr", "diversity_weight", "n_masks", "epochs", "batch_size", "masking", "diversity", "structure",
    "precision",
)  # fmt: skip


def without_idle_values(params: Params) -> Params:
    """Parameters that have no effect get one fixed value, so that equal fits share a key."""
    params = dict(params)
    if params["masking"] == "none":
        params["n_masks"] = 1
    if not has_learned_masks(params["masking"]) or params["n_masks"] == 1:
        params["diversity_weight"] = 0.0
    if params["extra_loss"] == "none" or params["extra_weight"] == 0:
        params["extra_loss"], params["extra_weight"] = "none", Member.extra_weight
    return params


def has_bf16_masks(masking: str, precision: str, n_features: int) -> bool:
    return masking in LEARNED_MASKINGS and precision == "bf16" and n_features >= WIDE_FEATURES


def key_marks(params: Params, n_features: int) -> tuple[str, ...]:
    marks = []
    if has_bf16_masks(params["masking"], params["precision"], n_features):
        marks.append("bf16-masks")
    for name in PART_PARAMETERS:
        if isinstance(params[name], UserCode):
            marks.append(f"{name}@{params[name].version}")
    return tuple(marks)


class AuthorsSettings(PublishedSettings):
    tuning_study = "tuning"

    def published_setting(self, dataset: str) -> Params:
        if dataset not in _published_settings():
            raise InputError(f"{dataset} has no published settings. Drop --published-settings to tune it.")
        return _published_settings()[dataset]


@cache
def _published_settings() -> dict[str, Params]:
    lines = files(__package__).joinpath("published-settings.csv").read_text("utf-8").splitlines()
    settings = {}
    for row in csv.DictReader(lines):
        dataset = row.pop("dataset")
        settings[dataset] = {name: float(text) for name, text in row.items()}
    return settings
