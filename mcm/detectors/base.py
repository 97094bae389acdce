"""What `MCM` and `AutoMCM` share: PyOD's interface, DataFrames, explanations and saving."""

import sys
import time
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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

from mcm.detectors.copies import find_originals, fit_encoder, is_original, warn_of_copies
from mcm.detectors.ensemble import Ensemble
from mcm.detectors.explanations import Explanation, explain_features, with_penalties
from mcm.detectors.saving import SavedModel, read_model, write_model
from mcm.detectors.thresholds import folds, held_out_threshold
from mcm.detectors.upgrade import FORMAT_VERSION, current_state
from mcm.errors import InputError
from mcm.hardware import resolve_device, resolve_precision
from mcm.parameters import Choice, Number, Parameter, positive
from mcm.tables.encoding import TableEncoder
from mcm.tables.options import Notation, TableOptions
from mcm.tables.parsing import parse_new_table

CONTAMINATION = positive(0.1, high=0.5)
CALIBRATION = Choice("held-out", options=("held-out", "training"))
SEED = Number(42, high=2**32 - 1)
_QUIET_SECONDS = 3
# Folds are held out until there are this many scores. With networks, each fold costs a training.
_HELD_OUT_SCORES, _HELD_OUT_SCORES_OF_NETWORKS = 5_000, 500

OnProgress = Callable[[float], None]


def _is_bare_array(table: pd.DataFrame) -> bool:
    """Complete numbers under the names that pandas gives to an array's columns."""
    is_unnamed = table.columns.equals(pd.RangeIndex(table.shape[1]))
    return is_unnamed and all(
        cells.dtype.kind in "biuf" and cells.notna().all() for _, cells in table.items()
    )


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise InputError("Training diverged. Lower lr, or keep scaling='standard'.")
    return scores


class Detector(BaseDetector):
    _parameters: ClassVar[Mapping[str, Parameter]]
    _classes = 2  # Read by PyOD's `predict_proba`.

    contamination: float
    calibration: str
    random_state: int | np.random.RandomState | None
    device: str
    verbose: bool | None
    ensemble_: Ensemble
    encoder_: TableEncoder | None  # None if it was fitted on an array
    _held_out_scores: np.ndarray | None
    _blank_penalty: float  # Added to a score for each blank in a column that never had one

    @abstractmethod
    def _train(
        self, table: np.ndarray, params: dict[str, Any], seed: int, device: str, on_progress: OnProgress
    ) -> Ensemble: ...

    def _describe(self, table: np.ndarray, seed: int) -> dict[str, Any]:
        """Facts about the fitted model, as JSON that is saved along."""
        return {}

    def _warn_of_rows(self) -> None:
        """Say so if the fitted model shows that its training rows do not suit its parameters."""

    def fit(self, X: Any, y: Any = None, *, max_scored: int | None = None) -> Self:
        """Learn from rows that are all, or nearly all, normal.

        Args:
            X: An array of finite numbers, or a DataFrame. That may also hold categories, booleans, dates and
                blanks; `columns_` says what was done with each column.
            y: Ignored.
            max_scored: `decision_scores_` and `labels_` cover only this many of the first rows, which saves
                most of the time on a long table. By default they cover all.
        """
        if isinstance(X, pd.DataFrame) and not _is_bare_array(X):
            parsed, notation = parse_new_table(X, TableOptions())
            return self.fit_parsed(parsed, notation, max_scored=max_scored)
        array = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        return self._fit(array, None, max_scored)

    def fit_parsed(self, parsed: pd.DataFrame, notation: Notation, *, max_scored: int | None = None) -> Self:
        """`fit` for a table that is parsed already. `notation` says how its cells were written."""
        if len(parsed) < 2:
            raise InputError(f"Fitting needs at least 2 rows, but got {len(parsed)}. Give it more rows.")
        validate_data(self, parsed, skip_check_array=True)
        return self._fit(parsed, fit_encoder(parsed, notation), max_scored)

    def _fit(self, rows: Any, encoder: TableEncoder | None, max_scored: int | None) -> Self:
        """`rows` are an array or, with an encoder, a parsed table."""
        CONTAMINATION.check("contamination", self.contamination)
        CALIBRATION.check("calibration", self.calibration)
        seed = self.draw_seed()
        table = rows if encoder is None else encoder.encode(rows)
        ensemble = self.train(table, seed)
        scores = _finite(ensemble.score(table[:max_scored]))
        self.ensemble_, self.encoder_, self.decision_scores_ = ensemble, encoder, scores
        self.extras_ = self._describe(table, seed)
        self._warn_of_rows()
        self._held_out_scores = None
        highest_threshold = scores.max()
        if self.calibration == "held-out":
            originals = find_originals(table)
            warn_of_copies(originals)
            self._held_out_scores = _finite(self._score_held_out(rows, originals, seed))
            highest_threshold = self._held_out_scores.max()
        # Among many columns, one blank may not move a score enough. This passes any threshold.
        self._blank_penalty = float(np.nextafter(highest_threshold, np.inf))
        self._process_decision_scores()
        return self.set_contamination(self.contamination)

    def draw_seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        return int(SEED.check("random_state", self.random_state))

    def train(self, table: np.ndarray, seed: int) -> Ensemble:
        """Members trained on those features with this detector's parameters. The detector is not changed."""
        params = {name: rule.check(name, getattr(self, name)) for name, rule in self._parameters.items()}
        device = resolve_device(self.device)
        params["precision"] = resolve_precision(params["precision"], device)
        with self._progress() as on_progress:
            return self._train(table, params, seed, device, on_progress)

    def _score_held_out(self, rows: Any, originals: np.ndarray, seed: int) -> np.ndarray:
        """Scores from models that saw nothing of the rows they score, not even in encoding and scaling."""
        wanted = _HELD_OUT_SCORES_OF_NETWORKS if self.ensemble_.parts else _HELD_OUT_SCORES
        scores: list[float] = []
        is_counted = is_original(originals)
        for held_out, training in folds(originals, seed, most_held_out=2 * _HELD_OUT_SCORES):
            table = rows
            if self.encoder_ is not None:
                table = self.encoder_.refit(rows.iloc[training[is_counted[training]]]).encode(rows)
            with warnings.catch_warnings(action="ignore"):  # The model itself has given them.
                ensemble = self.train(table[training], seed)
            scores.extend(ensemble.score(table[held_out[is_counted[held_out]]]))
            if len(scores) >= wanted:
                break
        return np.array(scores)

    def set_contamination(self, contamination: float) -> Self:
        """Move the threshold, and `labels_` with it, without fitting again.

        Args:
            contamination: The share of ordinary rows to flag, above 0 and at most 0.5.
        """
        check_is_fitted(self, "ensemble_")
        share = CONTAMINATION.check("contamination", contamination)
        if self._held_out_scores is None:
            self.threshold_ = float(np.percentile(self.decision_scores_, 100 * (1 - share)))
        else:
            self.threshold_ = held_out_threshold(self._held_out_scores, share)
        self.contamination = contamination
        self.labels_ = (self.decision_scores_ > self.threshold_).astype(int)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Anomaly scores; higher is stranger. A row's score does not depend on the other rows.

        Args:
            X: Rows with the columns of `fit`. A DataFrame's are matched by name, and others are ignored.
        """
        features, penalties = self._features_and_penalties(X)
        return self.ensemble_.score(features) + penalties.sum(axis=1)

    def penalties(self, parsed: pd.DataFrame) -> np.ndarray:
        """What each cell (rows, used columns) adds to the score that the members give its row."""
        if self.encoder_ is None:
            return np.zeros(parsed.shape)
        return self._blank_penalty * self.encoder_.new_blanks(parsed)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit to `X` and return `labels_`: 1 for each flagged row, and 0 for the others. `y` is ignored."""
        return self.fit(X).labels_

    def explain(self, X: Any) -> Explanation:
        """Each row's score, split over its columns and over the masks, and the cells expected.

        Args:
            X: Rows, as for `decision_function`. The result keeps a DataFrame's index and column names.
        """
        features, penalties = self._features_and_penalties(X)
        explanation = with_penalties(explain_features(self.ensemble_, self.encoder_, features), penalties)
        if isinstance(X, pd.DataFrame):
            labels = {str(name): name for name in X.columns}  # Names that are numbers stay numbers.
            for part in vars(explanation).values():
                part.index = X.index
            for frame in (explanation.features, explanation.expected):
                frame.columns = [labels.get(name, name) for name in frame.columns]
        return explanation

    @property
    def columns_(self) -> dict[str, str]:
        """What was done with each column of the DataFrame that the model was fitted on."""
        if self.encoder_ is None:
            return {}
        return {column.name: column.note for column in self.encoder_.columns}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which holds no pickle.

        Args:
            path: The file. One that exists is replaced only once the new one is whole.
        """
        check_is_fitted(self, "ensemble_")
        params = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = None
        facts = {
            "class": self._class_name,
            "params": params | {"device": "auto"},
            "threshold": float(self.threshold_),
            "blank_penalty": self._blank_penalty,
            "n_features": self.n_features_in_,
            "encoder": None if self.encoder_ is None else self.encoder_.to_json(),
            "extras": self.extras_,
        }
        write_model(
            Path(path), SavedModel(facts, self.ensemble_, self.decision_scores_, self._held_out_scores)
        )

    @classmethod
    def load(
        cls, path: str | PathLike[str], device: str = "auto", *, masking: str | None = None
    ) -> "Detector":
        """Open a saved model of any format, as the class that saved it.

        Args:
            path: A file from `save` or `mcm fit`.
            device: Where its networks run: `auto`, `cpu` or `cuda`. It need not be where they trained.
            masking: For a model with your own masking, its `file.py:Name`. A model file holds no code.
        """
        saved = read_model(Path(path), masking)
        facts = saved.facts
        classes = {subclass.__name__: subclass for subclass in Detector.__subclasses__()}
        model = classes[facts["class"]](**facts["params"]).set_params(device=device)
        model.encoder_ = None
        if facts["encoder"] is not None:
            model.encoder_ = TableEncoder.from_json(facts["encoder"])
            names = [column.name for column in model.encoder_.columns]
            model.feature_names_in_ = np.array(names, dtype=object)
        model.ensemble_ = saved.ensemble.to(resolve_device(device))
        for part in model.ensemble_.parts:  # So that fitting again does not look for the file anew
            model.set_params(**part.network.recipe.user_code)
        model.decision_scores_, model._held_out_scores = saved.training_scores, saved.held_out_scores
        model._process_decision_scores()
        model.threshold_, model.n_features_in_ = facts["threshold"], facts["n_features"]
        model.labels_ = (model.decision_scores_ > model.threshold_).astype(int)
        model.extras_, model._blank_penalty = facts["extras"], facts["blank_penalty"]
        return model

    @property
    def _class_name(self) -> str:
        """`MCM` or `AutoMCM`, also for a user's subclass of one."""
        return next(parent.__name__ for parent in type(self).__mro__ if Detector in parent.__bases__)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), format_version=FORMAT_VERSION)
        if "ensemble_" in state:  # So that a pickle made on a GPU opens without one
            state["ensemble_"] = self.ensemble_.to("cpu")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(current_state(state, self._class_name))
        if "ensemble_" in state and self.device != "cpu" and torch.cuda.is_available():
            self.ensemble_ = self.ensemble_.to("cuda")

    def _features_and_penalties(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "ensemble_")
        if self.encoder_ is None:
            array = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
            return array, np.zeros((len(array), 1))
        if not isinstance(X, pd.DataFrame):
            cells = validate_data(self, X, dtype=None, ensure_all_finite=False, reset=False)
            X = pd.DataFrame(cells, columns=self.feature_names_in_)
        if X.empty:
            raise InputError("There are no rows to score. Give at least one.")
        parsed = self.encoder_.parse(X)
        return self.encoder_.encode(parsed), self.penalties(parsed)

    @contextmanager
    def _progress(self) -> Iterator[OnProgress]:
        """A bar. Unless asked for, it shows only to a person, and only once a fit proves long."""
        console = Console(stderr=True)
        watched = sys.stderr.isatty() or console.is_jupyter
        delay = np.inf
        if self.verbose:
            delay = 0.0
        elif self.verbose is None and watched:
            delay = _QUIET_SECONDS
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
