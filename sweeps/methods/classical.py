"""The baselines that PyOD provides, at PyOD's defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import torch

from mcm.parameters import Choice, Number, Parameter, count, positive
from sweeps.methods.base import SCALING, SHARED_PARAMETERS, Cost, Fitted, Shape
from sweeps.methods.single import SingleMethod, lowered
from sweeps.values import Params

Arguments = Callable[[Params, np.ndarray, int], dict[str, Any]]


@dataclass
class PyodMethod(SingleMethod):
    name: str
    description: str
    class_path: str
    own_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    arguments: Arguments = lambda own, rows, seed: own  # Our parameters to the class's
    cpu_seconds: Callable[[Params, Shape], float] = lambda params, shape: 0.0
    limits: Callable[[int], dict[str, int]] = lambda n_rows: {}  # The most that so many rows allow
    dtype: type[np.floating] = np.float64

    def cost(self, params: Params, shape: Shape) -> Cost:
        return Cost(cpu_seconds=0.05 + self.cpu_seconds(params, shape))

    def as_member(self, params: Params) -> Params | None:
        from mcm.detectors.classical import CLASSICAL  # Slow to import

        return {"method": self.name, "params": dict(params)} if self.name in CLASSICAL else None

    def prepare(self) -> None:
        self._detector_class()

    def _detector_class(self) -> Any:
        module, name = self.class_path.rsplit(".", 1)
        return getattr(import_module(f"pyod.models.{module}"), name)

    def fit(self, rows: np.ndarray, params: Params, seed: int, device: str) -> Fitted:
        own = {name: value for name, value in params.items() if name not in SHARED_PARAMETERS}
        limits = self.limits(len(rows))
        within_limits = own | {name: min(own[name], most) for name, most in limits.items()}
        detector = self._detector(self.arguments(within_limits, rows, seed))
        detector.fit(rows)
        return Fitted(detector.decision_function, lowered(own, limits), detector)

    def _detector(self, arguments: dict[str, Any]) -> Any:
        return self._detector_class()(**arguments)


class _Ecod(PyodMethod):
    def cost(self, params: Params, shape: Shape) -> Cost:
        return super().cost(params, shape)._replace(table_copies=12)

    def marks(self, params: Params, protocol: str, n_features: int) -> tuple[str, ...]:
        marks = super().marks(params, protocol, n_features)
        if protocol == "fair":
            # Its scores depend on the batch, so the key says that held-out and validation rows share one.
            return (*marks, "one-call")
        return marks


class _Lunar(PyodMethod):
    def _detector(self, arguments: dict[str, Any]) -> Any:
        detector = super()._detector(arguments)
        detector.device = torch.device("cpu")  # It takes a GPU whenever it sees one, and was given none.
        detector.network.cpu()
        return detector


def _pairs(shape: Shape) -> float:
    return shape.train_rows * (shape.train_rows + shape.scored_rows) * (shape.features + 20)


def _other_rows(n_rows: int) -> dict[str, int]:
    return {"n_neighbors": n_rows - 1}


def _iforest(own: Params, rows: np.ndarray, seed: int) -> dict[str, Any]:
    return own | {"max_samples": min(own["max_samples"], len(rows)), "random_state": seed}


def _ocsvm(own: Params, rows: np.ndarray, seed: int) -> dict[str, Any]:
    return {"nu": own["nu"], "gamma": own["gamma_factor"] / rows.shape[1]}


def _deep_svdd(own: Params, rows: np.ndarray, seed: int) -> dict[str, Any]:
    return {
        "n_features": rows.shape[1],
        "hidden_neurons": [own["hidden"], own["hidden"] // 2],
        "epochs": own["epochs"],
        "batch_size": own["batch_size"],
        "learning_rate": own["lr"],
        "preprocessing": False,
        "verbose": 0,
        "random_state": seed,
    }


def _lunar(own: Params, rows: np.ndarray, seed: int) -> dict[str, Any]:
    return {
        "n_neighbours": own["n_neighbors"],
        "n_epochs": own["epochs"],
        "epsilon": own["epsilon"],
        "lr": own["lr"],
        "scaler": False,
        "random_state": seed,
    }


def classical_methods() -> list[PyodMethod]:
    return [
        PyodMethod(
            "iforest",
            "Isolation forest (PyOD); a tree samples at most max_samples rows",
            "iforest.IForest",
            {"n_estimators": count(100), "max_features": positive(1, high=1), "max_samples": count(256)},
            arguments=_iforest,
            cpu_seconds=lambda params, shape: (
                params["n_estimators"] * (2e-3 + 1e-7 * (shape.train_rows + shape.scored_rows))
            ),
        ),
        PyodMethod(
            "lof",
            "Local outlier factor (PyOD)",
            "lof.LOF",
            {"n_neighbors": count(20)},
            cpu_seconds=lambda params, shape: 5e-11 * _pairs(shape),
            limits=_other_rows,
        ),
        PyodMethod(
            "ocsvm",
            "One-class SVM (PyOD), on at most 10,000 rows",
            "ocsvm.OCSVM",
            {"nu": positive(0.5, high=1), "gamma_factor": positive(1), "max_train_rows": Number(10_000)},
            arguments=_ocsvm,
            cpu_seconds=lambda params, shape: 8e-10 * _pairs(shape),
        ),
        _Ecod(
            "ecod",
            "Empirical tail probabilities (PyOD); looks at the test rows as a whole",
            "ecod.ECOD",
            cpu_seconds=lambda params, shape: 6e-7 * (shape.train_rows + shape.scored_rows) * shape.features,
        ),
        PyodMethod(
            "deepsvdd",
            "Deep SVDD (PyOD), on at most 20,000 rows",
            "deep_svdd.DeepSVDD",
            {
                "epochs": count(100),
                "batch_size": count(32),
                "lr": positive(1e-4),
                "hidden": count(64, low=2),
                "max_train_rows": Number(20_000),
            },
            arguments=_deep_svdd,
            cpu_seconds=lambda params, shape: (
                1e-3 * params["epochs"] * shape.train_rows / params["batch_size"]
            ),
            dtype=np.float32,
        ),
        PyodMethod(
            "knn",
            "Mean distance to the nearest training rows (PyOD)",
            "knn.KNN",
            {"n_neighbors": count(5), "method": Choice("mean", options=("mean", "largest", "median"))},
            cpu_seconds=lambda params, shape: 5e-11 * _pairs(shape),
            limits=_other_rows,
        ),
        _Lunar(
            "lunar",
            "LUNAR (PyOD), on at most 20,000 rows",
            "lunar.LUNAR",
            {
                "n_neighbors": count(5),
                "epochs": count(200),
                "epsilon": positive(0.1),
                "lr": positive(1e-3),
                "scaling": Choice("minmax", options=SCALING.options),
                "max_train_rows": Number(20_000),
            },
            arguments=_lunar,
            cpu_seconds=lambda params, shape: 4e-5 * params["epochs"] * shape.train_rows,
            limits=lambda n_rows: {"n_neighbors": max(1, n_rows // 2)},
            dtype=np.float32,
        ),
    ]
