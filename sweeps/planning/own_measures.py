"""A user's own metric or selection rule. Both are functions of a fit's stored scores."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mcm.errors import InputError
from mcm.model.randomness import seeded
from mcm.user_code import UserCode
from sweeps.data.shuffling import blind_order
from sweeps.store.records import Metric
from sweeps.store.schema import SplitRows, own_column

_ARGUMENTS = {"metric": "labels, scores", "rule": "normal_scores, probe_scores"}


@dataclass(frozen=True)
class OwnMeasure:
    code: UserCode
    kind: Literal["metric", "rule"]
    lower_is_better: bool

    @classmethod
    def read(cls, reference: str, kind: Literal["metric", "rule"]) -> Self:
        """It is tried once on made-up scores, so that a fault shows before any training."""
        code = UserCode.read(reference)
        measure = cls(code, kind, bool(getattr(code.load(), "lower_is_better", False)))
        scores = np.linspace(0.1, 1, 20)
        if kind == "metric":
            measure._call(np.arange(20) % 4 // 3, scores)
        else:
            measure._call(scores, scores + 0.5)
        return measure

    @property
    def column(self) -> str:
        return own_column(self.code, self.code.version)

    def metric(self) -> Metric:
        return Metric(str(self.code), self.code.name, self.column, self.lower_is_better)

    def value(self, split: SplitRows, vector: np.ndarray) -> float:
        """A rule is shown no label, and its value is turned so that higher is always better."""
        scores = split.scores_by_role(vector)
        if self.kind == "metric":
            order = blind_order(len(scores["test"]), split.key, "metric")
            return self._call(split.labels("test").astype(int)[order], scores["test"][order])
        if "held-out" not in scores:  # A fit that no such rule chooses among
            return math.nan
        value = self._call(scores["held-out"], scores["probe"])
        return -value if self.lower_is_better else value

    def _call(self, first: np.ndarray, second: np.ndarray) -> float:
        try:
            with seeded(0):  # So that its value does not depend on the fits before
                return float(self.code.load()(first.copy(), second.copy()))
        except Exception as error:
            raise InputError(
                f"The {self.kind} {self.code} raised {type(error).__name__}: {error}. "
                f"It must take ({_ARGUMENTS[self.kind]}) and return one number. Finished fits are stored."
            ) from error
