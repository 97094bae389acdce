"""Users' detectors: `file.py:Class`, or a class by its import path."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mcm.errors import InputError, unknown_name
from mcm.parameters import Choice
from sweeps.fits import Params, Setting, type_mark
from sweeps.methods.base import SHARED_PARAMETERS, Shape
from sweeps.methods.custom.arguments import CLASS_DEFAULT, REQUIRED, Argument, parameter_for
from sweeps.methods.custom.bundle import Bundle
from sweeps.methods.custom.gathering import gather, installed_version, is_installed
from sweeps.methods.custom.sign import scores_normal_rows_higher, sign_once_misjudged
from sweeps.methods.single import Fitted, SingleMethod

_SUPPLIED = ("random_state", "seed", "n_features", "device")
_HIGHER_IS = Choice("auto", extension=True, options=("auto", "anomalous", "normal"))
_RESERVED = (*SHARED_PARAMETERS, "higher_is")


def _copies_of_mutable_defaults(maker: Callable[..., Any]) -> Params:
    """With a default such as `layers=[8, 4]`, all fits in a process would otherwise edit one list."""
    return {
        name: deepcopy(argument.default)
        for name, argument in inspect.signature(maker).parameters.items()
        if isinstance(argument.default, list | dict | set)
    }


class CustomMethod(SingleMethod):
    """Holds source text rather than a class, so that it travels to workers by itself."""

    description = "Your own detector"

    def __init__(self, reference: str) -> None:
        self._home, _, self._class_name = reference.rpartition(":" if ":" in reference else ".")
        self._bundle: Bundle | None = None
        if self._home.endswith(".py"):
            path = Path(self._home)
            if not path.is_file():
                raise InputError(f"There is no file {path}. Name a detector as path/to/file.py:Class.")
            with self._loading():
                self._bundle = gather(path)
            self.name, self.version = f"{path.name}:{self._class_name}", self._bundle.digest
            self.reference = f"{path.absolute()}:{self._class_name}"
        else:
            self.name = self.reference = f"{self._home}.{self._class_name}"
            self._version_by_import_path()

        self.aliases = (self._class_name,)
        maker = self._load()
        arguments = inspect.signature(maker).parameters.values()
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
        for name in (argument.name for argument in named if argument.name in _RESERVED):
            raise InputError(
                f"{self.name} takes {name}, which the sweep keeps for itself. Rename that argument."
            )
        self._supplied = [argument.name for argument in named if argument.name in _SUPPLIED]
        self.uses_gpu = "device" in self._supplied
        own = {a.name: parameter_for(a) for a in named if a.name not in _SUPPLIED}
        self.own_parameters = own | {"higher_is": _HIGHER_IS}
        self.dtype = self._wanted_dtype(maker)
        self._sign_is_new = sign_once_misjudged(maker)

    def check(self, name: str, value: Any) -> Any:
        if self._takes_any and name not in self.parameters:
            return Argument(None).check(name, value)
        return super().check(name, value)

    def setting(self, chosen: Params, protocol: str, precision: str) -> Setting:
        setting = super().setting(chosen, protocol, precision)
        for name, value in setting.params.items():
            if value == REQUIRED:
                raise InputError(
                    f"{self.name} needs {name}. Give it with --set {self._class_name}.{name}=VALUE."
                )
        return setting

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        marks = list(super().marks(params, protocol, n_features))
        if self._sign_is_new:
            marks.append("tagged-sign")
        # A setting's identity spells 1 and 1.0 alike, but a detector may take them for a count and a share.
        typed = {name: value for name, value in params.items() if name not in _RESERVED}
        for name, parameter in self.own_parameters.items():
            value = params[name]
            if self._bundle is None and value == 1:
                del typed[name]
                if isinstance(value, float) != isinstance(parameter.default, float):
                    marks.append(f"{name}={value!r}")
            elif type(parameter.default) is int and type(value) is int and value != 1:
                del typed[name]  # `check` lets no other type through.
        return (*marks, *type_mark(typed))

    def cost(self, params: Params, shape: Shape) -> None:
        return None

    def prepare(self) -> None:
        self._load()

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        supplied = {"random_state": seed, "seed": seed, "n_features": rows.shape[1], "device": device}
        maker = self._load()
        arguments = _copies_of_mutable_defaults(maker)
        for name, value in params.items():
            if name not in _RESERVED and value != CLASS_DEFAULT:
                arguments[name] = value
        detector = maker(**arguments, **{name: supplied[name] for name in self._supplied})
        detector.fit(rows)
        stated = params["higher_is"]
        sign = -1 if stated == "normal" or (stated == "auto" and scores_normal_rows_higher(detector)) else 1
        return Fitted(
            lambda scored: sign * np.asarray(detector.decision_function(scored), dtype=float), model=detector
        )

    def _version_by_import_path(self) -> None:
        top, code = self._home.split(".")[0], inspect.getsourcefile(self._load())
        self.version = str(getattr(sys.modules[top], "__version__", None) or installed_version(top))
        if code:
            self.version += "-" + hashlib.sha256(Path(code).read_bytes()).hexdigest()[:16]
        module = getattr(sys.modules[self._home], "__file__", None)
        if module and top not in ("__main__", "mcm") and not is_installed(Path(module)):
            bundle = gather(Path(module))
            if len(bundle.files) > 1:
                self._bundle, self.version = bundle, bundle.digest

    def _wanted_dtype(self, maker: Any) -> type[np.floating]:
        # torch's layers refuse float64 rows.
        uses_torch = self.uses_gpu or (self._bundle is not None and "torch" in self._bundle.installed)
        wanted = getattr(maker, "input_dtype", "float32" if uses_torch else "float64")
        for name, dtype in (("float32", np.float32), ("float64", np.float64)):
            if wanted in (name, dtype):
                return dtype
        raise InputError(f'{self.name} has input_dtype {wanted!r}. Make it "float32" or "float64".')

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot load {self._home}: {type(error).__name__}: {error}. "
                "Correct it, or install what it imports."
            ) from error

    def _load(self) -> Callable[..., Any]:
        """The class, or a function that returns a detector."""
        with self._loading():
            module = import_module(self._home) if self._bundle is None else self._bundle.load()
        makers = {name: value for name, value in vars(module).items() if callable(value)}
        if self._class_name not in makers:
            raise unknown_name(f"class in {self._home}:", self._class_name, makers)
        maker = makers[self._class_name]
        for needed in ("fit", "decision_function") if inspect.isclass(maker) else ():
            if not hasattr(maker, needed):
                raise InputError(
                    f"{self.name} has no {needed}(X) method. Add one; higher scores mean anomalies."
                )
        return maker
