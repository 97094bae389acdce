"""The versions that are stored with results."""

import platform
from functools import cache
from importlib.metadata import distributions

import mcm

_LIBRARIES = ("torch", "numpy", "scikit-learn", "pyod", "ray")


@cache
def versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    return {"mcm-sweeps": mcm.__version__, "python": platform.python_version(), **installed}
