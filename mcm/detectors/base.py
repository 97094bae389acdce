"""What `MCM` and `AutoMCM` share: PyOD's interface, DataFrames, explanations and saving."""

import sys
import time
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pyod.models.base import BaseDetector
from rich.console import Console
from rich.progress import Progress
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mcm.detectors.ensemble import Ensemble
from mcm.detectors.explanations import Explanation, shares
from mcm.detectors.saving import SavedModel, read_model, write_model
from mcm.errors import InputError
from mcm.hardware import resolve_device, resolve_precision
from mcm.parameters import Number, Parameter, positive
from mcm.tables.encoding import Column, TableEncoder

CONTAMINATION = positive(0.1, high=0.5)
SEED = Number(42, high=2**32 - 1)
_QUIET_SECONDS = 3

OnProgress = Callable[[float], None]


class Detector(BaseDetector):
    _parameters: ClassVar[Mapping[str, Parameter]]
    _classes = 2  # Read by PyOD's `predict_proba`.

    contamination: float
    random_state: int | np.random.RandomState | None
    device: str
    verbose: bool | None
    ensemble_: Ensemble

    @abstractmethod
    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from rows that are all, or nearly all, normal. `y` is ignored.

        An array must be finite numbers. A DataFrame with named columns may also hold categories,
        booleans, dates and missing cells; `columns_` says what was done with each.
        """
        params = {name: rule.check(name, getattr(self, name)) for name, rule in self._parameters.items()}
        CONTAMINATION.check("contamination", self.contamination)
        device = resolve_device(self.device)
        params["precision"] = resolve_precision(params["precision"], device)
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            seed = int(check_random_state(self.random_state).randint(2**31))
        else:
            seed = int(SEED.check("random_state", self.random_state))

        encoder = None
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            if len(X) < 2:
                raise InputError(f"Fitting needs at least 2 rows, but got {len(X)}. Give it more rows.")
            encoder = TableEncoder.fit(X)
            table = encoder.transform(X)
            validate_data(self, X, skip_check_array=True)
        else:
            table = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)

        with self._progress() as on_progress:
            ensemble = self._train(table, params, seed, device, on_progress)
        scores = ensemble.score(table)
        if not np.isfinite(scores).all():
            raise InputError("Training diverged. Lower lr, or keep scaling='standard'.")
        self._adopt(ensemble, encoder, scores)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Anomaly scores; higher is stranger. A row's score does not depend on the other rows."""
        features = self._features(X)
        return self.ensemble_.score(features)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).labels_

    def explain(self, X: Any) -> Explanation:
        """Each row's score, split over its columns and over the masks, and the cells expected."""
        features = self._features(X)
        found = shares(self.ensemble_, features)
        if self.encoder_ is None:
            by_column = found.features
            expected = pd.DataFrame(found.expected).add_prefix("x")
        else:
            by_column = np.add.reduceat(found.features, self.encoder_.starts, axis=1)
            expected = self.encoder_.inverse(found.expected)
        n_masks = self.ensemble_.parts[0].network.recipe.n_masks
        mask_names = [f"mask {mask + 1}" for mask in range(n_masks)]
        if (n_members := len(self.ensemble_.parts)) > 1:
            mask_names = [f"member {at + 1} {name}" for at in range(n_members) for name in mask_names]
        index = X.index if isinstance(X, pd.DataFrame) else expected.index
        return Explanation(
            scores=pd.Series(found.scores, index, name="score"),
            features=pd.DataFrame(by_column * found.scores[:, None], index, expected.columns),
            masks=pd.DataFrame(found.masks * found.scores[:, None], index, mask_names),
            expected=expected.set_axis(index),
        )

    @property
    def columns_(self) -> dict[str, str]:
        """What was done with each column of the DataFrame that the model was fitted on."""
        return {} if self.encoder_ is None else {c.name: c.note for c in self.encoder_.columns}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file."""
        check_is_fitted(self, "ensemble_")
        params = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = None
        facts = {
            "class": next(c.__name__ for c in type(self).__mro__ if Detector in c.__bases__),
            "params": params | {"device": "auto"},
            "threshold": float(self.threshold_),
            "n_features": self.n_features_in_,
            "columns": self.encoder_ and [asdict(column) for column in self.encoder_.columns],
            "extras": self.extras_,
        }
        write_model(Path(path), SavedModel(facts, self.ensemble_, self.decision_scores_))

    @classmethod
    def load(cls, path: str | PathLike[str], device: str = "auto") -> "Detector":
        """Open a saved model, as the class that saved it, on any device."""
        saved = read_model(Path(path))
        facts = saved.facts
        model = {kind.__name__: kind for kind in Detector.__subclasses__()}[facts["class"]](
            **facts["params"] | {"device": device}
        )
        encoder = facts["columns"] and TableEncoder([Column(**column) for column in facts["columns"]])
        model._adopt(saved.ensemble.to(resolve_device(device)), encoder, saved.training_scores)
        model.threshold_, model.n_features_in_ = facts["threshold"], facts["n_features"]
        model.extras_ = facts["extras"]
        if encoder:
            model.feature_names_in_ = np.array([column.name for column in encoder.columns], dtype=object)
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "ensemble_" in state:  # So that a pickle made on a GPU opens without one
            state["ensemble_"] = self.ensemble_.to("cpu")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "ensemble_" in state and self.device != "cpu" and torch.cuda.is_available():
            self.ensemble_ = self.ensemble_.to("cuda")

    def _adopt(self, ensemble: Ensemble, encoder: TableEncoder | None, scores: np.ndarray) -> None:
        self.ensemble_ = ensemble
        self.encoder_ = encoder
        self.extras_: dict[str, Any] = getattr(self, "extras_", {})  # JSON that is saved along
        self.decision_scores_ = scores
        self._process_decision_scores()

    def _features(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "ensemble_")
        if self.encoder_ is None:
            return validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        if not isinstance(X, pd.DataFrame):
            cells = validate_data(self, X, dtype=None, ensure_all_finite=False, reset=False)
            X = pd.DataFrame(cells, columns=self.feature_names_in_)
        if X.empty:
            raise InputError("There are no rows to score. Give at least one.")
        return self.encoder_.transform(X)

    @contextmanager
    def _progress(self) -> Iterator[OnProgress]:
        """A bar. Unless asked for, it shows only to a person, and only once a fit proves long."""
        console = Console(stderr=True)
        watched = sys.stderr.isatty() or console.is_jupyter
        delay = 0.0 if self.verbose else _QUIET_SECONDS if self.verbose is None and watched else np.inf
        bar = Progress(console=console, transient=not self.verbose)
        task, started = bar.add_task("Training", total=1), time.monotonic()

        def on_progress(share: float) -> None:
            if time.monotonic() - started >= delay:
                with warnings.catch_warnings(action="ignore"):  # Notebooks without ipywidgets
                    bar.start()
            bar.update(task, completed=share)

        try:
            yield on_progress
        finally:
            if bar.live.is_started:
                bar.stop()
