"""Runs studies of anomaly detectors, stores every fit, and reports on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.api import load, load_scores, report, run

__all__ = ["load", "load_scores", "report", "run"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `mcm --help` imports no numerical library.
    if name in __all__:
        return getattr(import_module("sweeps.api"), name)
    raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
