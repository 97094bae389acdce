"""The detector that a sweep ends in: a weighted blend of settings, which can be saved like any other."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from mcm.detectors.base import Detector, encoded, finite
from mcm.detectors.blended import Blended, Member
from mcm.detectors.classical import CLASSICAL, Classical
from mcm.detectors.copies import find_originals, warn_of_copies
from mcm.detectors.ensemble import Ensemble
from mcm.detectors.estimators import MCM, AutoMCM
from mcm.detectors.thresholds import held_out_scores
from mcm.tables.encoding import TableEncoder

ESTIMATORS: dict[str, type[Detector]] = {"mcm": MCM, "mcm-auto": AutoMCM}


class Blend(Detector):
    """Several detectors' scores, each put on one scale by held-out rows, and averaged with weights.

    `mcm tune` and `mcm refit` choose the members. It scores, flags, explains and saves as `MCM` does.

    Args:
        members: For each, its `method`, its `weight`, and all of its `params`.
        contamination: The share of ordinary rows that the threshold flags.
        calibration: Whose scores set the scales and the threshold: `held-out` rows', or the `training` rows'.
        random_state: Seeds every random choice. With None, each fit differs.
        device: Where networks run: `auto`, `cpu` or `cuda`.
        verbose: Whether to show a progress bar. With None, it shows on long fits that a person watches.
    """

    ensemble_: Blended

    def __init__(
        self,
        *,
        members: Sequence[Mapping[str, Any]] = (),
        contamination: float = 0.1,
        calibration: str = "held-out",
        random_state: int | np.random.RandomState | None = 42,
        device: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.members = members
        self.contamination = contamination
        self.calibration = calibration
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def train(self, table: np.ndarray, seed: int, *, fold_of: int | None = None) -> Blended:
        trained = []
        for member in self.members:
            method, params = member["method"], dict(member["params"])
            rows, cap = table, params.pop("max_train_rows", 0)
            if 0 < cap < len(table):  # The sample that a sweep takes
                rows = table[np.sort(np.random.default_rng(seed).permutation(len(table))[:cap])]
            model: Ensemble | Classical
            if method in CLASSICAL:
                model = CLASSICAL[method](rows, params, seed)
            else:
                estimator = ESTIMATORS[method](**params, device=self.device, verbose=self.verbose)
                model = estimator.train(rows, seed, fold_of=fold_of and min(fold_of, cap or fold_of))
            trained.append(Member(method, model, member["weight"]))
        return Blended.of(trained)

    def _fit(self, rows: Any, encoder: TableEncoder | None, max_scored: int | None) -> Self:
        self._check_threshold_parameters()
        seed, table = self.draw_seed(), encoded(rows, encoder)
        self.ensemble_, self.encoder_, self._n_rows = self.train(table, seed), encoder, len(table)
        self.extras_: dict[str, Any] = {}
        self._training_votes = finite(self.ensemble_.votes(table[:max_scored]))
        self._fold_votes = self._training_votes[:0]
        if self.calibration == "training":
            return self._calibrated(self._training_votes, self._training_votes)

        def vote_on_fold(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            of_fold, fold_encoder = self._train_fold(self, rows.take(training, axis=0), seed)
            return of_fold.votes(encoded(rows.take(held_out, axis=0), fold_encoder))

        originals = find_originals(table)
        warn_of_copies(originals)
        self._fold_votes = finite(held_out_scores(vote_on_fold, originals, seed, self._n_wanted_scores))
        return self._calibrated(self._fold_votes, self._fold_votes)

    def calibrate(self, X: Any) -> Self:
        """Directly after `fit`: take the members' scales from these rows, which count for the threshold too.

        Args:
            X: Normal rows that it was not fitted on.
        """
        self.calibration = "held-out"
        votes = finite(self.ensemble_.votes(self._features_and_penalties(X)[0]))
        return self._calibrated(votes, np.vstack([votes, self._fold_votes]))

    def _calibrated(self, for_scales: np.ndarray, for_threshold: np.ndarray) -> Self:
        """Both are the members' votes on normal rows."""
        self.ensemble_ = self.ensemble_.calibrated(for_scales)
        self.decision_scores_ = self.ensemble_.blend(self._training_votes)
        is_held_out = self.calibration == "held-out"
        self._held_out_scores = self.ensemble_.blend(for_threshold) if is_held_out else None
        self._blank_penalty = float(np.nextafter(self.decision_scores_.max(), np.inf))
        return self._set_threshold()


def detector_of(members: Sequence[Mapping[str, Any]], **options: Any) -> Detector:
    """A `Blend`, unless the only member is an estimator that learns from all the rows it gets."""
    method, params = members[0]["method"], dict(members[0]["params"])
    if len(members) > 1 or method not in ESTIMATORS or params.pop("max_train_rows", 0):
        return Blend(members=members, **options)
    return ESTIMATORS[method](**params, **options)
