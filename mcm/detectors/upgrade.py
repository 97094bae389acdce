"""Turns models of older formats into current ones as they are read. No other module knows those formats.

- Format 1 had its classes in other modules, no held-out scores, and other rules for reading cells.
- Format 2 described every kind of column with one class, and had no penalty for blanks. It dropped UTC
  offsets, took mW for MW, did not look for mixed percentages, and tried ISO 8601 before a stated date format.
- Format 3 held the training rows in the model file, and did not name a user's subclass.

`import mcm` loads this module, so it imports nothing large until an old model is met.
"""

import sys
from collections.abc import Collection
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

FORMAT_VERSION = 4  # Of model files and of pickled detectors

Json = dict[str, Any]

_SORTED_CELLS = ("knots", "ordered")  # The fields in which scalers kept the training rows' own cells
_MOVED_CLASSES = {
    "mcm.config": {"Recipe": "mcm.model.config.Recipe"},
    "mcm.network": {"Network": "mcm.model.network.Network"},
    "mcm.scaling": {"Scaler": "mcm.detectors.scaling.Scaler"},
    "mcm.ensemble": {
        "Ensemble": "mcm.detectors.ensemble.Ensemble",
        "Part": "mcm.detectors.ensemble.NetworkScorer",
    },
    "mcm.estimator": {
        "MCM": "mcm.detectors.estimators.MCM",
        "AutoMCM": "mcm.detectors.estimators.AutoMCM",
    },
}


def register_old_modules() -> None:
    """Lets pickles of format 1 find their classes, in stand-in modules that import them when asked."""
    for old_module in _MOVED_CLASSES:
        stand_in = ModuleType(old_module)
        vars(stand_in)["__getattr__"] = partial(_moved_class, old_module)
        sys.modules[old_module] = stand_in


def _moved_class(old_module: str, name: str) -> Any:
    if name not in _MOVED_CLASSES[old_module]:
        raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
    module, _, new_name = _MOVED_CLASSES[old_module][name].rpartition(".")
    return getattr(import_module(module), new_name)


def current_facts(facts: Json, array_names: Collection[str], version: int) -> Json:
    """The description in a model file of that format, as the current format has it."""
    facts = dict(facts)
    if version < 3:
        facts["params"] = _params_of_old_models(facts["class"]) | facts["params"]
        columns, notation = facts.pop("columns"), facts.pop("notation", None)
        if notation is None:  # A file of format 1 remembers these two flags among its extras.
            notation = {name: facts["extras"].get(name) for name in ("decimal", "date_format")}
        facts["encoder"] = None if columns is None else _encoder_of_format_2(columns, notation)
        facts["blank_penalty"] = 0.0
    if version < 4:
        facts |= {"subclass": None, "undoes_rounding": False}
        if facts["encoder"] is not None:
            facts["encoder"] = _encoder_of_format_3(facts["encoder"])
        for index, part in enumerate(facts["parts"]):
            part["scaler_shows_rows"] = any(f"{index}.scaler.{name}" in array_names for name in _SORTED_CELLS)
    return facts


def current_state(state: Json, class_name: str) -> Json:
    """The attributes of a pickled detector of any format, as the current format has them.

    Args:
        state: What the pickle holds. From format 3 on, `format_version` is among it.
        class_name: `MCM` or `AutoMCM`, also for a user's subclass of one.
    """
    state = dict(state)
    version = state.pop("format_version", 2)
    if version < 3:
        state = _params_of_old_models(class_name) | state
    if version == FORMAT_VERSION or "ensemble_" not in state:  # The latter was not fitted.
        return state
    state.setdefault("_held_out_scores", None)
    state.setdefault("_blank_penalty", 0.0)
    state["ensemble_"].undoes_rounding = False
    for part in state["ensemble_"].parts:
        part.scaler_shows_rows = any(vars(part.scaler).get(name) is not None for name in _SORTED_CELLS)
    if state["encoder_"] is not None:
        from mcm.tables.encoding import TableEncoder

        encoder = _pickled_encoder(state["encoder_"], version)
        state["encoder_"] = TableEncoder.from_json(_encoder_of_format_3(encoder))
    return state


def _pickled_encoder(encoder: Any, version: int) -> Json:
    """As JSON of format 3. pickle has put the old fields on objects of today's classes of those names."""
    notation = vars(encoder.notation) if "notation" in vars(encoder) else {}
    if version < 3:
        return _encoder_of_format_2([vars(column) for column in encoder.columns], notation)
    columns = []
    for column in encoder.columns:
        fields = {"kind": getattr(column, "kind", None), **vars(column)}
        if "blanks" in fields:
            fields["blanks"] = vars(fields["blanks"])
        columns.append(fields)
    return {"columns": columns, "notation": notation}


def _encoder_of_format_3(encoder: Json) -> Json:
    """In the current format. It has learnt no zones and no styles, so it holds later tables to none."""
    old = encoder["notation"]
    notation = {name: old[name] for name in ("decimal", "date_format", "day_first", "units") if name in old}
    # A model of format 1 or 2 may have been saved again in format 3, which then noted its old rules.
    notation["former_format"] = {"converted": 1, "dropped": 2, "kept": None}[old["offsets"]]
    columns = [
        {name: value for name, value in column.items() if name != "merges_codes"}
        for column in encoder["columns"]
    ]
    return {"columns": columns, "notation": notation}


def _params_of_old_models(class_name: str) -> Json:
    """The values that stand for parameters which an old model does not name."""
    params: Json = {"calibration": "training"}
    if class_name == "AutoMCM":
        params |= {"members": "neighbours", "clean": True}
    else:
        params |= {"extra_loss": "none", "extra_weight": 1.0}
    return params


def _encoder_of_format_2(columns: list[Json], notation: Json) -> Json:
    """In format 3. It also takes format 1."""
    # Format 2 has this field. It is true in a model of format 1 that was saved again.
    notation = notation | {"offsets": "converted" if notation.get("format_1", True) else "dropped"}
    return {"columns": [_column_of_format_2(column) for column in columns], "notation": notation}


def _column_of_format_2(old: Json) -> Json:
    """Format 1 lacks the fields that are read with `get`."""
    column = {"name": old["name"], "note": old["note"], "kind": old["kind"]}
    if not old["parts"]:
        return column | {"kind": None}
    if old["kind"] == "category":
        return column | _category_fields(old)
    column["blanks"] = {
        "median": old["fill"],
        "stand_in": old.get("blank") or old["fill"],
        "were_seen": old["marks_missing"],
    }
    if old["kind"] == "date":
        return column | {"parts": old["parts"], "years": old.get("years") or [], "since": old.get("since")}
    return column | {"is_constant": old["marks_change"]}


def _category_fields(old: Json) -> Json:
    if old.get("pooled") is not None:
        return {"categories": old["categories"], "pooled": old["pooled"], "unseen": old["unseen"]}
    # Format 1 did not list the categories that it pooled, and so took any unknown one for one of them.
    unseen = 1.0 if old["pools_rare"] else 5.0
    return {"categories": old["categories"], "pooled": [], "unseen": unseen}
