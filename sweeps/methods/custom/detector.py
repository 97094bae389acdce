"""A user's detector: a class with `fit` and `decision_function`, or a function that returns one."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcm.detectors.scaling import fit_scaler
from mcm.errors import InputError
from mcm.parameters import Choice
from sweeps.methods.base import SHARED_PARAMETERS, Fitted, Shape, Task
from sweeps.methods.custom.sign import scores_normal_rows_higher
from sweeps.methods.custom.source import ClassSource
from sweeps.methods.custom.user_method import UserMethod
from sweeps.methods.isolation import Arithmetic
from sweeps.methods.single import OneAtATime
from sweeps.values import Params

_HIGHER_IS = Choice("auto", extension=True, options=("auto", "anomalous", "normal"))


class UserDetector(UserMethod, OneAtATime):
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

    def cost(self, params: Params, shape: Shape) -> None:
        return None

    def arithmetic(self) -> Arithmetic:
        """It may rely on what its file has set."""
        return Arithmetic.current()

    def fit_task(self, task: Task, device: str) -> Fitted:
        params = task.fit.params
        detector = self.construct(params, task.fit.split.seed, task.split.train.features.shape[1], device)
        task = replace(task, stops_early=_takes_stopping_rows(detector))
        rows = task.training_rows()
        scale = partial(fit_scaler(params["scaling"], rows).transform, dtype=self.dtype)
        if task.stops_early:
            detector.fit(scale(rows), X_val=scale(task.stopping_rows()))
        else:
            detector.fit(scale(rows))
        stated = params["higher_is"]
        is_reversed = scores_normal_rows_higher(detector) if stated == "auto" else stated == "normal"
        sign = -1 if is_reversed else 1

        def scorer(scored: np.ndarray) -> np.ndarray:
            return sign * np.asarray(detector.decision_function(scale(scored)), dtype=float)

        note = "got a fifth of its training rows as X_val" if task.stops_early else None
        return Fitted(scorer, note, detector)

    def _wanted_dtype(self, maker: Any) -> type[np.floating]:
        bundle = self.source.bundle
        uses_torch = self.uses_gpu or (bundle is not None and "torch" in bundle.builds)
        # torch's layers refuse float64 rows.
        wanted = getattr(maker, "input_dtype", "float32" if uses_torch else "float64")
        for name, dtype in (("float32", np.float32), ("float64", np.float64)):
            if wanted in (name, dtype):
                return dtype
        raise InputError(f'{self.name} has input_dtype {wanted!r}. Make it "float32" or "float64".')


def _takes_stopping_rows(detector: Any) -> bool:
    return "X_val" in inspect.signature(detector.fit).parameters
