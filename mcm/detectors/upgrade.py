"""Turns models of older formats into current ones as they are read. No other module knows those formats.

- Format 1 had its classes in other modules, no held-out scores, and other rules for reading cells.
- Format 2 described every kind of column with one class, and had no penalty for blanks. It dropped UTC
  offsets, took mW for MW, did not look for mixed percentages, and tried ISO 8601 before a stated date format.

`import mcm` loads this module, so it imports nothing large until an old model is met.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

FORMAT_VERSION = 3  # Of model files and of pickled detectors

Json = dict[str, Any]

_MOVED_CLASSES = {
    "mcm.config": {"Recipe": "mcm.model.config.Recipe"},
    "mcm.network": {"Network": "mcm.model.network.Network"},
    "mcm.scaling": {"Scaler": "mcm.detectors.scaling.Scaler"},
    "mcm.explain": {"Explanation": "mcm.detectors.explanations.Explanation"},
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


def current_facts(facts: Json, version: int) -> Json:
    """The description in a model file of that format, as the current format has it."""
    if version == FORMAT_VERSION:
        return facts
    facts = dict(facts)
    facts["params"] = _params_of_old_models(facts["class"]) | facts["params"]
    columns, notation = facts.pop("columns"), facts.pop("notation", None)
    facts["blank_penalty"] = 0.0
    facts["encoder"] = None
    if columns is not None:
        if notation is None:  # A file of format 1 remembers these two flags among its extras.
            notation = {name: facts["extras"].get(name) for name in ("decimal", "date_format")}
        facts["encoder"] = _current_encoder(columns, notation)
    return facts


def current_state(state: Json, class_name: str) -> Json:
    """The attributes of a pickled detector of any format, as the current format has them.

    Args:
        state: What the pickle holds. From format 3 on, `format_version` is among it.
        class_name: `MCM` or `AutoMCM`, also for a user's subclass of one.
    """
    state = dict(state)
    if state.pop("format_version", None) == FORMAT_VERSION:
        return state
    state = _params_of_old_models(class_name) | state
    if "ensemble_" not in state:  # It was not fitted.
        return state
    state.setdefault("_held_out_scores", None)
    state["_blank_penalty"] = 0.0
    if state["encoder_"] is not None:
        from mcm.tables.encoding import TableEncoder

        # pickle has put the old fields on objects of the classes that now have those names.
        old = vars(state["encoder_"])
        columns = [vars(column) for column in old["columns"]]
        notation = vars(old["notation"]) if "notation" in old else {}
        state["encoder_"] = TableEncoder.from_json(_current_encoder(columns, notation))
    return state


def _params_of_old_models(class_name: str) -> Json:
    """The values that stand for parameters which an old model does not name."""
    params: Json = {"calibration": "training"}
    if class_name == "AutoMCM":
        params |= {"members": "neighbours", "clean": True}
    else:
        params |= {"extra_loss": "none", "extra_weight": 1.0}
    return params


def _current_encoder(columns: list[Json], notation: Json) -> Json:
    notation = notation | {"unit_case_counts": False, "checks_percentages": False, "date_format_wins": False}
    # Format 2 has this field. It is true in a model of format 1 that was saved again.
    if notation.pop("format_1", True):
        notation |= {"percent_exponent": 0, "offsets": "converted", "errors_are_blank": False}
    else:
        notation |= {"offsets": "dropped"}
    return {"columns": [_current_column(column) for column in columns], "notation": notation}


def _current_column(old: Json) -> Json:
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
    return {"categories": old["categories"], "pooled": [], "unseen": unseen, "merges_codes": False}
