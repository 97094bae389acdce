"""What `MCM`, `AutoMCM` and `Blend` share: PyOD's interface, DataFrames, explanations and saving."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pyod.models.base import BaseDetector
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import mcm
from mcm.detectors import subclasses
from mcm.detectors.copies import find_originals, fit_encoder, is_original, warn_of_copies
from mcm.detectors.ensemble import TINY_SCORE, Ensemble
from mcm.detectors.explanations import Explanation, explain_features, with_penalties
from mcm.detectors.probe import with_numbers_shuffled
from mcm.detectors.saving import SavedModel, read_model, write_model
from mcm.detectors.thresholds import ScoreFold, held_out_scores, held_out_threshold
from mcm.detectors.upgrade import FORMAT_VERSION, current_state
from mcm.errors import InputError
from mcm.hardware import resolve_device
from mcm.parameters import Choice, Number, positive
from mcm.tables.encoding import TableEncoder
from mcm.tables.options import Notation, TableOptions
from mcm.tables.parsing import parse_new_table
from mcm.tables.rounding import without_twins
from mcm.writing import readers_of

CONTAMINATION = positive(0.1, high=0.5)
CALIBRATION = Choice("held-out", options=("held-out", "training"))
_FLOATS = [np.float64, np.float32, np.float16]  # Any other type becomes the first.
SEED = Number(42, high=2**32 - 1)
# Folds are held out until there are this many scores. With networks, each fold costs a training.
_HELD_OUT_SCORES, _HELD_OUT_SCORES_OF_NETWORKS = 5_000, 500
# Any other attribute that is no parameter was added by a user's subclass.
_FITTED_ATTRIBUTES = {
    "ensemble_", "encoder_", "extras_", "decision_scores_", "threshold_", "labels_", "n_features_in_",
    "feature_names_in_", "_held_out_scores", "_blank_penalty", "_n_rows", "_mu", "_sigma",
}  # fmt: skip


def _is_bare_array(table: pd.DataFrame) -> bool:
    """Complete numbers under the names that pandas gives to an array's columns."""
    is_unnamed = table.columns.equals(pd.RangeIndex(table.shape[1]))
    return is_unnamed and all(
        cells.dtype.kind in "biuf" and cells.notna().all() for _, cells in table.items()
    )


def encoded(rows: Any, encoder: TableEncoder | None) -> np.ndarray:
    """`rows` are an array or, with an encoder, a parsed table."""
    return rows if encoder is None else encoder.encode(rows)


def finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise InputError("Training diverged. Lower lr, or keep scaling='standard'.")
    return scores


class Detector(BaseDetector):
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
    _n_rows: int  # That it was fitted on
    # Both are set only while `subclasses.calibrated` runs a subclass's `fit`.
    _is_in_own_fit = False
    _whole: "Detector | None" = None  # The model of all rows, if this one learns from a fold of them

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not subclasses.is_ours(cls):
            cls.fit = subclasses.calibrated(cls.fit)  # type: ignore[method-assign]

    @abstractmethod
    def train(self, table: np.ndarray, seed: int, *, fold_of: int | None = None) -> Ensemble:
        """Members trained on those features with this detector's parameters. The detector is not changed.

        With `fold_of`, they stand in for a model of that many rows.
        """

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
        if self._whole is not None:
            return self._fit_as_fold(self._whole, X)
        if isinstance(X, pd.DataFrame) and not _is_bare_array(X):
            parsed, notation = parse_new_table(X, TableOptions())
            return self.fit_parsed(parsed, notation, max_scored=max_scored)
        array = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2)
        return self._fit(without_twins(array), None, max_scored)

    def fit_parsed(self, parsed: pd.DataFrame, notation: Notation, *, max_scored: int | None = None) -> Self:
        """`fit` for a table that is parsed already. `notation` says how its cells were written."""
        if len(parsed) < 2:
            raise InputError(f"Fitting needs at least 2 rows, but got {len(parsed)}. Give it more rows.")
        validate_data(self, parsed, skip_check_array=True)
        return self._fit(parsed, fit_encoder(parsed, notation), max_scored)

    def _fit(self, rows: Any, encoder: TableEncoder | None, max_scored: int | None) -> Self:
        """`rows` are an array or, with an encoder, a parsed table."""
        self._check_threshold_parameters()
        seed = self.draw_seed()
        table = encoded(rows, encoder)
        ensemble = self.train(table, seed)
        scores = finite(ensemble.score(table[:max_scored]))
        self.ensemble_, self.encoder_, self.decision_scores_ = ensemble, encoder, scores
        self._n_rows, self._held_out_scores = len(table), None
        # Among many columns, one blank may not move a score enough. This passes any threshold.
        self._blank_penalty = float(np.nextafter(scores.max(), np.inf))
        self.extras_ = self._describe(table, seed)
        self._warn_of_rows()
        if self._is_in_own_fit:  # The subclass's own scores will set the threshold.
            self._process_decision_scores()
            return self

        def score_fold(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            of_fold, fold_encoder = self._train_fold(self, rows.take(training, axis=0), seed)
            return of_fold.score(encoded(rows.take(held_out, axis=0), fold_encoder))

        return self._calibrate(score_fold, lambda: find_originals(table))

    def _check_threshold_parameters(self) -> None:
        CONTAMINATION.check("contamination", self.contamination)
        CALIBRATION.check("calibration", self.calibration)

    @property
    def _n_wanted_scores(self) -> int:
        return _HELD_OUT_SCORES_OF_NETWORKS if self.ensemble_.parts else _HELD_OUT_SCORES

    def _calibrate(self, score_fold: ScoreFold, originals_of_rows: Callable[[], np.ndarray]) -> Self:
        """Set the threshold of a model that has its `decision_scores_`."""
        if self.calibration == "held-out":
            originals = originals_of_rows()
            warn_of_copies(originals)
            scores = held_out_scores(score_fold, originals, self.draw_seed(), self._n_wanted_scores)
            self._held_out_scores = finite(scores)
        return self._set_threshold()

    def _set_threshold(self) -> Self:
        past_any_threshold = float(np.nextafter(self._ordinary_scores.max(), np.inf))
        self._blank_penalty = max(self._blank_penalty, past_any_threshold)
        self._process_decision_scores()
        return self.set_contamination(self.contamination)

    def _train_fold(self, whole: "Detector", rows: Any, seed: int) -> tuple[Ensemble, TableEncoder | None]:
        """A model like `whole` that knows only some of its rows, even in encoding and scaling."""
        encoder = whole.encoder_
        if encoder is not None:
            encoder = encoder.refit(rows[is_original(find_originals(rows))])
        ensemble = self.train(encoded(rows, encoder), seed, fold_of=whole._n_rows)
        # No two trainings end at one level of error. Rows that are new to both show by how much they differ.
        probes = with_numbers_shuffled(rows, seed)
        for part, of_whole in zip(ensemble.parts, whole.ensemble_.parts, strict=True):
            wanted = of_whole.score(encoded(probes, whole.encoder_)) + TINY_SCORE
            got = part.score(encoded(probes, encoder)) + TINY_SCORE
            part.typical_score *= float(np.median(got / wanted))
        return ensemble, encoder

    def _fit_as_fold(self, whole: "Detector", X: Any) -> Self:
        for name in _FITTED_ATTRIBUTES & vars(whole).keys():
            setattr(self, name, getattr(whole, name))
        rows = whole._parsed(X)
        self.ensemble_, self.encoder_ = self._train_fold(whole, rows, self.draw_seed())
        self.decision_scores_ = self.ensemble_.score(encoded(rows, self.encoder_))
        self._blank_penalty = 0.0  # The model of all rows has seen every blank that is held out.
        self._process_decision_scores()
        return self

    def draw_seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        return int(SEED.check("random_state", self.random_state))

    @property
    def _ordinary_scores(self) -> np.ndarray:
        """The scores that set the threshold."""
        return self.decision_scores_ if self._held_out_scores is None else self._held_out_scores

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

    def predict_proba(self, X: Any, method: str = "linear", return_confidence: bool = False) -> Any:
        """PyOD's probabilities, by the scores that set the threshold.

        Args:
            X: Rows, as for `decision_function`.
            method: `linear` or `unify`, as in PyOD.
            return_confidence: Whether to return `predict_confidence` too.
        """
        return BaseDetector.predict_proba(self._by_ordinary_scores(), X, method, return_confidence)

    def predict_confidence(self, X: Any) -> np.ndarray:
        """PyOD's confidence in `predict`, by the scores that set the threshold.

        Args:
            X: Rows, as for `decision_function`.
        """
        return BaseDetector.predict_confidence(self._by_ordinary_scores(), X)

    def _by_ordinary_scores(self) -> Self:
        """PyOD judges by `decision_scores_`, beside which any new row is odd if a network fits them well."""
        check_is_fitted(self, "ensemble_")
        twin = copy(self)
        twin.decision_scores_ = self._ordinary_scores
        twin._process_decision_scores()
        twin.threshold_, twin.ensemble_ = self.threshold_, self.ensemble_
        return twin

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

    def save(self, path: str | PathLike[str], *, made_from: Iterable[str | PathLike[str]] = ()) -> list[Path]:
        """Write the fitted model, without pickle, and return its files.

        The model file holds no training row. If the model needs any, they go to `PATH.training-rows`, which
        only you can read.

        Args:
            path: The model file. One that exists is replaced only once the new one is whole.
            made_from: Files, such as the table. Nobody who cannot read them all can read the model.
        """
        check_is_fitted(self, "ensemble_")
        built_in = subclasses.built_in_class(type(self))
        params = {name: getattr(self, name) for name in built_in().get_params()}
        params = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in params.items()
        }
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = None
        facts = {
            "class": built_in.__name__,
            "subclass": None if type(self) is built_in else subclasses.identity(type(self)),
            "params": params | {"device": "auto"},
            "threshold": float(self.threshold_),
            "blank_penalty": self._blank_penalty,
            "n_features": self.n_features_in_,
            "encoder": None if self.encoder_ is None else self.encoder_.to_json(),
            "extras": self.extras_,
        }
        known = _FITTED_ATTRIBUTES | params.keys()
        own = {
            name: value
            for name, value in vars(self).items()
            if name not in known and type(self) is not built_in
        }
        saved = SavedModel(facts, self.ensemble_, self.decision_scores_, self._held_out_scores, own)
        return write_model(Path(path), saved, readers_of(map(Path, made_from), Path(path)))

    @classmethod
    def load(
        cls, path: str | PathLike[str], device: str = "auto", *, masking: str | None = None
    ) -> "Detector":
        """Open a saved model of any format, as the class that saved it. Import a subclass of your own first.

        Args:
            path: A file from `save` or `mcm fit`.
            device: Where its networks run: `auto`, `cpu` or `cuda`. It need not be where they trained.
            masking: For a model with your own masking, its `file.py:Name`. A model file holds no code.
        """
        saved = read_model(Path(path), masking)
        facts = saved.facts
        built_in = getattr(mcm, facts["class"])
        model_class = subclasses.class_to_load(cls, built_in, facts["subclass"], path)
        model = model_class.__new__(model_class)  # A subclass's constructor may take any arguments.
        built_in.__init__(model, **facts["params"] | {"device": device})
        vars(model).update(saved.own_attributes)
        model.encoder_ = None
        if facts["encoder"] is not None:
            model.encoder_ = TableEncoder.from_json(facts["encoder"])
            names = [column.name for column in model.encoder_.columns]
            model.feature_names_in_ = np.array(names, dtype=object)
        model.ensemble_ = saved.ensemble.to(resolve_device(device))
        for part in model.ensemble_.parts:  # So that fitting again does not look for the file anew
            vars(model).update(part.network.recipe.user_code)
        model.decision_scores_, model._held_out_scores = saved.training_scores, saved.held_out_scores
        model._process_decision_scores()
        model.threshold_, model.n_features_in_ = facts["threshold"], facts["n_features"]
        model.labels_ = (model.decision_scores_ > model.threshold_).astype(int)
        model.extras_, model._blank_penalty = facts["extras"], facts["blank_penalty"]
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), format_version=FORMAT_VERSION)
        if "ensemble_" in state:  # So that a pickle made on a GPU opens without one
            state["ensemble_"] = self.ensemble_.to("cpu")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(current_state(state, subclasses.built_in_class(type(self)).__name__))
        if "ensemble_" in state and self.device != "cpu" and torch.cuda.is_available():
            self.ensemble_ = self.ensemble_.to("cuda")

    def _features_and_penalties(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "ensemble_")
        rows = self._parsed(X)
        if self.encoder_ is None:
            return self.ensemble_.restored(rows), np.zeros((len(rows), 1))
        return self.ensemble_.restored(self.encoder_.encode(rows)), self.penalties(rows)

    def _parsed(self, X: Any) -> Any:
        """Rows like those of `fit`: an array or, with an encoder, a parsed table."""
        if self.encoder_ is None:
            return validate_data(self, X, dtype=_FLOATS, reset=False)
        if not isinstance(X, pd.DataFrame):
            cells = validate_data(self, X, dtype=None, ensure_all_finite=False, reset=False)
            X = pd.DataFrame(cells, columns=self.feature_names_in_)
        if X.empty:
            raise InputError("There are no rows to score. Give at least one.")
        return self.encoder_.parse(X)
