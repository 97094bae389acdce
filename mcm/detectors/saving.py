"""The saved-model format: one safetensors file, with JSON in its header and no pickle."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mcm.detectors.bulk import Bulk, DoubtedBulk
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import RankScaler, Scaler
from mcm.detectors.upgrade import FORMAT_VERSION, current_facts
from mcm.errors import InputError
from mcm.model.config import Recipe
from mcm.model.network import Network
from mcm.writing import replacing


@dataclass
class SavedModel:
    facts: dict[str, Any]  # The estimator's own, as JSON
    ensemble: Ensemble
    training_scores: np.ndarray
    held_out_scores: np.ndarray | None


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def write_model(path: Path, model: SavedModel) -> None:
    arrays = {"training_scores": model.training_scores}
    if model.held_out_scores is not None:
        arrays["held_out_scores"] = model.held_out_scores
    for prefix, members in (("neighbours", model.ensemble.neighbours), ("bulk", model.ensemble.bulk)):
        if members is not None:
            arrays |= {f"{prefix}.{name}": values for name, values in members.arrays.items()}
    for index, part in enumerate(model.ensemble.to("cpu").parts):
        for name, values in vars(part.scaler).items():
            if values is not None:
                arrays[f"{index}.scaler.{name}"] = values
        for group, tensors in (("mask", part.network.mask_tensors), ("layer", part.network.layers)):
            arrays |= {f"{index}.{group}.{at}": tensor.numpy() for at, tensor in enumerate(tensors)}
    arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    parts = [
        {"recipe": part.network.recipe.to_json(), "typical_score": part.typical_score}
        for part in model.ensemble.parts
    ]
    description = json.dumps({**model.facts, "parts": parts})
    header = {
        "mcm_format": str(FORMAT_VERSION),
        "description": description,
        "sha256": _checksum(description, arrays),
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, header))


def read_model(path: Path, masking: str | None = None) -> SavedModel:
    """The model, on the CPU. `masking` is the `file.py:Name` of a user's masking that it was trained with."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `mcm fit TABLE -o {path}`.")
    damaged = InputError(f"{path} is damaged or is not an MCM model. Copy it again, or fit a new one.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            version = int(header["mcm_format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade mcm-sweeps."
        )
    if header.get("sha256") != _checksum(header.get("description", ""), arrays):
        raise damaged

    def group(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): arrays[name] for name in sorted(arrays) if name.startswith(prefix)}

    def numbered(prefix: str) -> list[torch.Tensor]:
        return [torch.tensor(arrays[f"{prefix}{at}"]) for at in range(len(group(prefix)))]

    facts = current_facts(json.loads(header["description"]), version)
    parts = []
    for index, part in enumerate(facts.pop("parts")):
        recipe = Recipe.from_json(part["recipe"], masking)
        network = Network(recipe, numbered(f"{index}.mask."), numbered(f"{index}.layer."))
        fields = group(f"{index}.scaler.")
        scaler = RankScaler(**fields) if "ordered" in fields else Scaler(**fields)
        parts.append(NetworkScorer(scaler, network, part["typical_score"]))
    neighbours = Neighbours(**group("neighbours.")) if "neighbours.rows" in arrays else None
    bulk_class = DoubtedBulk if "bulk.reliance" in arrays else Bulk
    bulk = bulk_class(**group("bulk.")) if "bulk.rows" in arrays else None
    ensemble = Ensemble(parts, neighbours, bulk)
    return SavedModel(facts, ensemble, arrays["training_scores"], arrays.get("held_out_scores"))
