"""Lets pickles find classes under the names that they had when they were pickled."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_MOVED = {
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


def _find(old_module: str, name: str) -> Any:
    if name not in _MOVED[old_module]:
        raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
    module, _, new_name = _MOVED[old_module][name].rpartition(".")
    return getattr(import_module(module), new_name)


def register() -> None:
    """The stand-in modules import nothing until a class is asked for."""
    for old_module in _MOVED:
        stand_in = sys.modules[old_module] = ModuleType(old_module)
        vars(stand_in)["__getattr__"] = partial(_find, old_module)
