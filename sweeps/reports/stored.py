"""The stored fits, looked up by key."""

import json
from typing import Any

import pandas as pd

from sweeps.store.selection import results_by_key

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
            values = self._fits[column]
            self._columns[column] = values.astype(object).where(values.notna(), None).tolist()
        return self._columns[column][self._positions[key]] if key in self._positions else None

    def params(self, key: str) -> dict[str, Any]:
        text = self.get(key, "params") or "{}"
        if text not in self._params:
            self._params[text] = json.loads(text)
        return self._params[text]

    def status(self, key: str) -> str:
        return self.results[key].status if key in self.results else "missing"

    def learned(self, key: str) -> bool | None:
        """None if the fit has no loss curve."""
        losses = self.get(key, "losses")
        return (
            None
            if losses is None or len(losses) < 2
            else bool(losses[-1] <= (1 - LEAST_LOSS_DROP) * losses[0])
        )
