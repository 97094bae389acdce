"""Users' detectors: `file.py:Class`, or a class by its import path."""

import hashlib
import inspect
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mcm.errors import InputError, unknown_name
from mcm.parameters import Parameter
from sweeps.fits import Params
from sweeps.methods.base import SHARED_PARAMETERS, Cost, Fitted, Shape, SingleMethod

_SUPPLIED = ("random_state", "seed", "n_features", "device")
_REQUIRED = "<required>"
_CLASS_DEFAULT = "<default>"  # Stands for a default that JSON cannot hold.


class CustomMethod(SingleMethod):
    """Holds a file's text rather than its class, so that it travels to workers by itself."""

    description = "Your own detector"

    def __init__(self, reference: str) -> None:
        home, _, self.class_name = reference.rpartition(":" if ":" in reference else ".")
        self.source: bytes | None = None
        if home.endswith(".py"):
            if not Path(home).is_file():
                raise InputError(f"There is no file {home}. Name a detector as path/to/file.py:Class.")
            self.source = Path(home).read_bytes()
            self.home, self.name = Path(home).name, f"{Path(home).name}:{self.class_name}"
            self.version = hashlib.sha256(self.source).hexdigest()[:16]
        else:
            self.home, self.name = home, f"{home}.{self.class_name}"
        detector_class = self._load()
        if self.source is None:
            self.version = str(getattr(sys.modules[home.split(".")[0]], "__version__", ""))
            if code := inspect.getsourcefile(detector_class):
                self.version += "-" + hashlib.sha256(Path(code).read_bytes()).hexdigest()[:16]

        arguments = inspect.signature(detector_class).parameters.values()
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
        for name in (argument.name for argument in named if argument.name in SHARED_PARAMETERS):
            raise InputError(
                f"{self.name} takes {name}, which the sweep keeps for itself. Rename that argument."
            )
        self._supplied = [argument.name for argument in named if argument.name in _SUPPLIED]
        self.uses_gpu = "device" in self._supplied
        self.own_parameters = {
            argument.name: Parameter(_json_default(argument.default))
            for argument in named
            if argument.name not in _SUPPLIED
        }

    def check(self, name: str, value: Any) -> Any:
        return value if self._takes_any and name not in self.parameters else super().check(name, value)

    def simplify(self, params: Params) -> Params:
        for name, value in params.items():
            if value == _REQUIRED:
                raise InputError(
                    f"{self.name} needs {name}. Give it with --set {self.class_name}.{name}=VALUE."
                )
        return params

    def cost(self, params: Params, shape: Shape) -> Cost:
        return Cost(cpu_seconds=2 + 1e-5 * shape.train_rows * shape.features)  # Unknown; grows with the table

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        supplied = {"random_state": seed, "seed": seed, "n_features": rows.shape[1], "device": device}
        own = {k: v for k, v in params.items() if k not in SHARED_PARAMETERS and v != _CLASS_DEFAULT}
        detector = self._load()(**own, **{name: supplied[name] for name in self._supplied})
        detector.fit(rows)
        # scikit-learn's own detectors give normal rows the higher score.
        sign = -1 if detector.decision_function.__module__.startswith("sklearn.") else 1
        return Fitted(lambda scored: sign * np.asarray(detector.decision_function(scored), dtype=float))

    def _load(self) -> type:
        try:
            module = import_module(self.home) if self.source is None else self._run_source(self.source)
        except Exception as error:
            raise InputError(
                f"Cannot load {self.home}: {type(error).__name__}: {error}. Correct it, "
                "or install what it imports; files beside it are not found."
            ) from error
        classes = {name: value for name, value in vars(module).items() if inspect.isclass(value)}
        if self.class_name not in classes:
            raise unknown_name(f"class in {self.home}:", self.class_name, classes)
        for needed in ("fit", "decision_function"):
            if not hasattr(classes[self.class_name], needed):
                raise InputError(
                    f"{self.name} has no {needed}(X) method. Add one; higher scores mean anomalies."
                )
        return classes[self.class_name]

    def _run_source(self, source: bytes) -> ModuleType:
        name = f"_mcm_detector_{self.version}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)  # Registered first, as dataclasses look it up.
            module.__file__ = self.home
            try:
                exec(compile(source, self.home, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _json_default(value: Any) -> Any:
    if value is inspect.Parameter.empty:
        return _REQUIRED
    return value if value is None or isinstance(value, bool | int | float | str) else _CLASS_DEFAULT
