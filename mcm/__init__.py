"""Masked cell modelling: anomaly detectors for tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcm.detectors.upgrade import register_old_modules
from mcm.errors import InputError

if TYPE_CHECKING:
    from mcm.detectors.blend import Blend
    from mcm.detectors.estimators import MCM, AutoMCM
    from mcm.detectors.explanations import Explanation

__version__ = "0.3.0"
__all__ = ["MCM", "AutoMCM", "Blend", "Explanation", "InputError"]

_HOMES = {
    "MCM": "mcm.detectors.estimators",
    "AutoMCM": "mcm.detectors.estimators",
    "Blend": "mcm.detectors.blend",
    "Explanation": "mcm.detectors.explanations",
}
register_old_modules()


def __getattr__(name: str) -> Any:
    # Loaded on first use: the training core needs no PyOD, and `mcm --help` no torch.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'mcm' has no attribute {name!r}")
