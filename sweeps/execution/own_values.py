"""Works out users' metrics and selection rules from fits' scores. That needs no training."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sweeps.planning.own_measures import OwnMeasure
from sweeps.store.schema import Delivery, SplitRows, has_scores
from sweeps.store.store import Store

ByKey = dict[str, dict[str, float]]  # By key and column


class OwnValues:
    def __init__(self, measures: Iterable[OwnMeasure], store: Store) -> None:
        self._measures = list({measure.column: measure for measure in measures}.values())
        self._store = store
        self._splits: dict[str, SplitRows] = {}

    def lacking_in(self, fits: pd.DataFrame, parts: pd.Series) -> ByKey:
        """The values that these stored fits lack. `parts` holds each key's part name."""
        columns = [measure.column for measure in self._measures]
        lacking = fits[has_scores(fits) & fits.reindex(columns=columns).isna().any(axis=1)]
        found = {}
        for part, group in lacking.groupby(lacking["key"].map(parts)):
            vectors = self._store.score_vectors(part)
            for key, split_key in zip(group["key"], group["split_key"], strict=True):
                if values := self._values(split_key, vectors[key]):
                    found[key] = values
        return found

    def add_to(self, delivery: Delivery) -> None:
        """For fits that have just been trained."""
        if not self._measures:
            return
        self._splits |= {split.key: split for split in delivery.splits}
        for result in delivery.results:
            if result.key in delivery.scores and result.split_key:
                delivery.own[result.key] = self._values(result.split_key, delivery.scores[result.key])

    def _values(self, split_key: str, vector: np.ndarray) -> dict[str, float]:
        if split_key not in self._splits:
            self._splits[split_key] = self._store.split_rows(split_key)
        values = {
            measure.column: measure.value(self._splits[split_key], vector) for measure in self._measures
        }
        return {column: value for column, value in values.items() if not math.isnan(value)}
