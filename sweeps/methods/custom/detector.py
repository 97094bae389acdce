"""A user's detector: a class with `fit` and `decision_function`, or a function that returns one."""

import inspect
from typing import Any

import numpy as np

from mcm.errors import InputError
from mcm.parameters import Choice
from sweeps.methods.base import SHARED_PARAMETERS, Shape
from sweeps.methods.custom.sign import scores_normal_rows_higher, sign_once_misjudged
from sweeps.methods.custom.source import ClassSource
from sweeps.methods.custom.user_method import UserMethod
from sweeps.methods.isolation import Arithmetic
from sweeps.methods.single import Fitted, SingleMethod
from sweeps.values import Params

_HIGHER_IS = Choice("auto", extension=True, options=("auto", "anomalous", "normal"))


class UserDetector(UserMethod, SingleMethod):
    description = "Your own detector"

    def __init__(self, source: ClassSource) -> None:
        maker = source.load()
        for needed in ("fit", "decision_function"):
            if inspect.isclass(maker) and not hasattr(maker, needed):
                raise InputError(
                    f"{source.name} has no {needed}(X) method. Add one; higher scores mean anomalies."
                )
        super().__init__(source, reserved=[*SHARED_PARAMETERS, "higher_is"])
        self.own_parameters = self.arguments | {"higher_is": _HIGHER_IS}
        self.uses_gpu = "device" in self.supplied
        self.dtype = self._wanted_dtype(maker)
        self._sign_is_new = sign_once_misjudged(maker)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        marks = list(super().marks(params, protocol, n_features))
        if self._sign_is_new:
            marks.append("tagged-sign")
        return (*marks, *self.type_marks(params))

    def cost(self, params: Params, shape: Shape) -> None:
        return None

    def prepare(self) -> None:
        self.source.load()

    def arithmetic(self) -> Arithmetic:
        """It may rely on what its file has set."""
        return Arithmetic.current()

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        detector = self.construct(params, seed, rows.shape[1], device)
        detector.fit(rows)
        stated = params["higher_is"]
        is_reversed = scores_normal_rows_higher(detector) if stated == "auto" else stated == "normal"
        sign = -1 if is_reversed else 1
        return Fitted(
            lambda scored: sign * np.asarray(detector.decision_function(scored), dtype=float), model=detector
        )

    def _wanted_dtype(self, maker: Any) -> type[np.floating]:
        bundle = self.source.bundle
        uses_torch = self.uses_gpu or (bundle is not None and "torch" in bundle.installed)
        # torch's layers refuse float64 rows.
        wanted = getattr(maker, "input_dtype", "float32" if uses_torch else "float64")
        for name, dtype in (("float32", np.float32), ("float64", np.float64)):
            if wanted in (name, dtype):
                return dtype
        raise InputError(f'{self.name} has input_dtype {wanted!r}. Make it "float32" or "float64".')
