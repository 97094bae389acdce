"""What `sweeps.refit` returns for a method that has no model file."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mcm.detectors.base import CONTAMINATION
from mcm.detectors.copies import find_originals
from mcm.detectors.probe import with_numbers_shuffled
from mcm.detectors.tails import Tail
from mcm.detectors.thresholds import held_out_scores, held_out_threshold
from mcm.tables.encoding import TableEncoder
from mcm.tables.rounding import KnownValues
from mcm.user_code.pickling import pickled_with_source
from sweeps.data.splits import Rows
from sweeps.methods.base import Method, Scorer, Task
from sweeps.values import Params

_ENOUGH_HELD_OUT = 100
_CONTAMINATION = 0.1  # As for `MCM`, and in PyOD


class Chosen(NamedTuple):
    method: Method
    task: Task
    weight: float


class RefittedMember(NamedTuple):
    model: Any  # The object that was fitted, where the method has one
    params: Params
    weight: float
    scorer: Scorer
    tail: Tail | None  # A lone member needs none.

    def term(self, scores: np.ndarray) -> np.ndarray:
        return self.weight * (scores if self.tail is None else self.tail(scores))


@dataclass
class RefittedDetector:
    """A setting or a blend of several, behind the encoding and the scaling that it was trained with."""

    members: list[RefittedMember]  # The heaviest first
    _encoder: TableEncoder | None
    _known: KnownValues
    _held_out_scores: np.ndarray
    contamination: float = _CONTAMINATION

    @property
    def model(self) -> Any:
        return self.members[0].model

    @property
    def params(self) -> Params:
        return self.members[0].params

    @property
    def threshold_(self) -> float:
        return held_out_threshold(self._held_out_scores, self.contamination)

    def set_contamination(self, contamination: float) -> Self:
        """Move the threshold, so that it flags this share of ordinary rows."""
        self.contamination = CONTAMINATION.check("contamination", contamination)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of rows in the dataset's own units; higher is stranger."""
        rows = self._known.restored(np.asarray(X) if self._encoder is None else self._encoder.transform(X))
        return np.sum([member.term(_scores(member.scorer, rows)) for member in self.members], axis=0)

    def predict(self, X: Any) -> np.ndarray:
        """1 for each row that scores above `threshold_`, and 0 for the others."""
        return (self.decision_function(X) > self.threshold_).astype(int)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickled_with_source(vars(self)),)


def _unpickled(fields: bytes) -> RefittedDetector:
    return RefittedDetector(**pickle.loads(fields))


def _scores(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    return np.asarray(scorer(rows), dtype=float).ravel()


def refitted(chosen: Sequence[Chosen], device: str) -> RefittedDetector:
    """All were trained on one split. Its held-out rows give the scales, and with folds the threshold."""
    split, seed = chosen[0].task.split, chosen[0].task.fit.split.seed
    training = split.train.features
    held_out = split.scored["held-out"].features if "held-out" in split.scored else training[:0]
    members, normal_scores = [], np.zeros(len(held_out))
    for method, task, weight in chosen:
        fitted = method.refit(task, device)
        own = _scores(fitted.scorer, held_out) if len(held_out) else normal_scores
        tail = Tail.fit(own) if len(chosen) > 1 else None
        members.append(RefittedMember(fitted.model, task.fit.params, weight, fitted.scorer, tail))
        normal_scores = normal_scores + members[-1].term(own)

    def score_fold(kept: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        rows = Rows(training[kept], split.train.labels[kept], split.train.ids[kept])
        probes = np.asarray(with_numbers_shuffled(rows.features, seed))
        terms = []
        for (method, task, _), member in zip(chosen, members, strict=True):
            of_fold = method.fit_alone(replace(task, split=replace(split, train=rows)), device).scorer
            # Scores may grow with the training rows, as an SVM's do. Rows that are new to both show how.
            sizes = [np.median(np.abs(_scores(scorer, probes))) for scorer in (member.scorer, of_fold)]
            ratio = sizes[0] / sizes[1] if all(sizes) and np.isfinite(sizes).all() else 1.0
            terms.append(member.term(ratio * _scores(of_fold, training[left_out])))
        return np.sum(terms, axis=0)

    if len(held_out) < _ENOUGH_HELD_OUT:
        more = held_out_scores(score_fold, find_originals(training), seed, _ENOUGH_HELD_OUT)
        normal_scores = np.concatenate([normal_scores, more])
    return RefittedDetector(members, split.encoder, KnownValues(training), normal_scores)
