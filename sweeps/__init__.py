"""Runs studies of anomaly detectors, stores every fit, and reports on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sweeps.logbook import log

if TYPE_CHECKING:
    from sweeps.api.reading import compare, load, load_scores, report, results
    from sweeps.api.running import reference, refit, run

__all__ = ["compare", "load", "load_scores", "log", "reference", "refit", "report", "results", "run"]

_RUNNING = ("run", "refit", "reference")  # These import torch, which reading a store does not need.


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `mcm --help` imports no numerical library.
    if name in __all__:
        module = "sweeps.api.running" if name in _RUNNING else "sweeps.api.reading"
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
