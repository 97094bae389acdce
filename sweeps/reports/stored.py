"""The stored fits, looked up by key."""

import math
from typing import Any

import pandas as pd

from sweeps.store.selection import results_by_key
from sweeps.values import from_json

LEAST_LOSS_DROP = 0.1  # A fit whose loss ends less than this share below its untrained loss did not learn.


class StoredFits:
    def __init__(self, fits: pd.DataFrame) -> None:
        self.results = results_by_key(fits)
        self._fits = fits
        self._positions = {key: position for position, key in enumerate(self.results)}
        self._columns: dict[str, list[Any]] = {}
        self._params: dict[str, dict[str, Any]] = {}

    def get(self, key: str, column: str) -> Any:
        """None if the fit or the value is missing."""
        if column not in self._columns:
            if column not in self._fits:  # A user's metric, before its first value is stored
                return None
            values = self._fits[column]
            self._columns[column] = values.astype(object).where(values.notna(), None).tolist()
        if key not in self._positions:
            return None
        return self._columns[column][self._positions[key]]

    def metric(self, key: str, name: str) -> float:
        value = self.get(key, name)
        return math.nan if value is None else value

    def params(self, key: str) -> dict[str, Any]:
        text = self.get(key, "params") or "{}"
        if text not in self._params:
            self._params[text] = from_json(text)
        return self._params[text]

    def status(self, key: str) -> str:
        return self.results[key].status if key in self.results else "missing"

    def learned(self, key: str) -> bool | None:
        """None if the fit has no loss curve."""
        losses = self.get(key, "losses")
        if losses is None or len(losses) < 2:
            return None
        # A user's loss may be negative, as a log-likelihood is.
        return bool(losses[0] - losses[-1] >= LEAST_LOSS_DROP * abs(losses[0]))
