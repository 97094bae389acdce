"""Turns a fitted model into the content of its files, and back. It decides what counts as training rows."""

from ast import literal_eval
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mcm.detectors.blended import Blended, Member
from mcm.detectors.bulk import Bulk, DoubtedBulk
from mcm.detectors.classical import CLASSICAL, Arrays, Classical
from mcm.detectors.ensemble import Ensemble, NetworkScorer
from mcm.detectors.model_files import Content, read_files, write_files
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import RankScaler, Scaler
from mcm.detectors.tails import Tail
from mcm.detectors.upgrade import current_facts
from mcm.errors import InputError
from mcm.model.config import Recipe
from mcm.model.network import Network
from mcm.writing import Readers


@dataclass
class SavedModel:
    facts: dict[str, Any]  # The estimator's own, as JSON
    ensemble: Ensemble
    training_scores: np.ndarray
    held_out_scores: np.ndarray | None
    own_attributes: dict[str, Any]  # What a user's subclass has added


def write_model(path: Path, saved: SavedModel, readers: Readers) -> list[Path]:
    """Returns the files that were written."""
    model, rows = Content(dict(saved.facts), {"training_scores": saved.training_scores}), Content()
    if saved.held_out_scores is not None:
        model.arrays["held_out_scores"] = saved.held_out_scores
    if isinstance(saved.ensemble, Blended):
        _add_blend(saved.ensemble, model, rows)
    else:
        _add_ensemble(saved.ensemble, model, rows)
    for name, value in saved.own_attributes.items():
        _add_attribute(name, value, model, rows)
    if not (rows.arrays or rows.facts):
        return write_files(path, model, None, readers)
    # It names categories and typical cells. As the model cannot do without the rows, that may go with them.
    rows.facts["encoder"] = model.facts.pop("encoder")
    return write_files(path, model, rows, readers)


def _add_ensemble(ensemble: Ensemble, model: Content, rows: Content) -> None:
    for prefix, members in (("neighbours", ensemble.neighbours), ("bulk", ensemble.bulk)):
        if members is not None:
            rows.arrays |= {f"{prefix}.{name}": values for name, values in members.arrays.items()}
    model.facts |= {"parts": [], "undoes_rounding": ensemble.undoes_rounding}
    for index, part in enumerate(ensemble.to("cpu").parts):
        _add_network(part, index, model, rows)


def _add_blend(blend: Blended, model: Content, rows: Content) -> None:
    model.facts["blend"] = []
    for index, member in enumerate(blend.members):
        own, own_rows = Content({"method": member.method, "weight": member.weight}), Content()
        if isinstance(member.model, Classical):
            table = f"table.{member.model.rows.shape[0]}"  # Samples of one size are the same sample.
            rows.arrays[table] = member.model.rows
            own.facts |= {"table": table, "params": member.model.params, "seed": member.model.seed}
            own_rows.arrays = {f"learnt.{name}": values for name, values in member.model.learnt.items()}
        else:
            _add_ensemble(member.model, own, own_rows)
        if member.tail is not None:
            own.arrays |= {f"tail.{name}": values for name, values in vars(member.tail).items()}
        model.facts["blend"].append(own.facts)
        for whole, part in ((model, own), (rows, own_rows)):
            whole.arrays |= {f"member.{index}.{name}": values for name, values in part.arrays.items()}


def _add_network(part: NetworkScorer, index: int, model: Content, rows: Content) -> None:
    scaling = {
        f"{index}.scaler.{name}": values for name, values in vars(part.scaler).items() if values is not None
    }
    (rows if part.scaler_shows_rows else model).arrays.update(scaling)
    masks = {f"{index}.mask.{at}": tensor.numpy() for at, tensor in enumerate(part.network.mask_tensors)}
    # That masking fills hidden cells with cells of the training rows.
    (rows if part.network.recipe.masking == "shuffle" else model).arrays.update(masks)
    model.arrays |= {f"{index}.layer.{at}": tensor.numpy() for at, tensor in enumerate(part.network.layers)}
    model.facts["parts"].append(
        {
            "recipe": part.network.recipe.to_json(),
            "typical_score": part.typical_score,
            "scaler_shows_rows": part.scaler_shows_rows,
        }
    )


def _add_attribute(name: str, value: Any, model: Content, rows: Content) -> None:
    """Whatever is more than a single value may hold rows."""
    if isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf":
        rows.arrays[f"own.{name}"] = value
        return
    text = repr(value.item() if isinstance(value, np.generic) else value)
    try:
        literal_eval(text)
    except (ValueError, SyntaxError):
        raise InputError(
            f"A model file cannot hold the attribute {name}, a {type(value).__name__}. It holds finite "
            "numbers, text, lists and dicts of those, and NumPy arrays of numbers. Use pickle instead."
        ) from None
    is_single = value is None or np.isscalar(value)
    (model if is_single else rows).facts[f"own.{name}"] = text


def _under(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def read_model(path: Path, masking: str | None = None) -> SavedModel:
    """The model, on the CPU. `masking` is the `file.py:Name` of a user's masking that it was trained with."""
    content, version = read_files(path)
    arrays = content.arrays
    facts = current_facts(content.facts, arrays.keys(), version)
    if "blend" in facts:
        members = [_read_member(own, index, arrays, masking) for index, own in enumerate(facts.pop("blend"))]
        ensemble: Ensemble = Blended.of(members)
    else:
        ensemble = _read_ensemble(facts, arrays, masking)
    own = {name: literal_eval(text) for name, text in _under("own.", facts).items()} | _under("own.", arrays)
    return SavedModel(facts, ensemble, arrays["training_scores"], arrays.get("held_out_scores"), own)


def _read_member(facts: dict[str, Any], index: int, arrays: Arrays, masking: str | None) -> Member:
    own, method = _under(f"member.{index}.", arrays), facts["method"]
    model: Ensemble | Classical
    if method in CLASSICAL:
        model = CLASSICAL[method](
            arrays[facts["table"]], facts["params"], facts["seed"], _under("learnt.", own)
        )
    else:
        model = _read_ensemble(facts, own, masking)
    return Member(
        method, model, facts["weight"], Tail(**_under("tail.", own)) if "tail.unit" in own else None
    )


def _read_ensemble(facts: dict[str, Any], arrays: Arrays, masking: str | None) -> Ensemble:
    def numbered(prefix: str) -> list[torch.Tensor]:
        return [torch.tensor(arrays[f"{prefix}{at}"]) for at in range(len(_under(prefix, arrays)))]

    parts = []
    for index, part in enumerate(facts.pop("parts")):
        recipe = Recipe.from_json(part["recipe"], masking)
        network = Network(recipe, numbered(f"{index}.mask."), numbered(f"{index}.layer."))
        fields = _under(f"{index}.scaler.", arrays)
        scaler = RankScaler(**fields) if "ordered" in fields else Scaler(**fields)
        parts.append(NetworkScorer(scaler, network, part["typical_score"], part["scaler_shows_rows"]))
    neighbours = Neighbours(**_under("neighbours.", arrays)) if "neighbours.rows" in arrays else None
    bulk_class = DoubtedBulk if "bulk.reliance" in arrays else Bulk
    bulk = bulk_class(**_under("bulk.", arrays)) if "bulk.rows" in arrays else None
    return Ensemble(parts, neighbours, bulk, facts["undoes_rounding"])
