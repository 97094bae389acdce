"""Column scalings, fitted on training rows and held as plain arrays so that they can be saved."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

_N_KNOTS = 257
_BLOCK_CELLS = 2**22
_UNIFORM_SPREAD = 12**-0.5
_TAIL_SHARE, _TAIL_SLOPE = 0.1, 2.0
LARGEST = 1e12  # Squares of scaled values stay finite in fp32.


def _spread_or_one(spread: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A constant column keeps its units, so a later departure from the constant still shows."""
    return np.where(np.ptp(table, axis=0) > 0, spread, 1.0)


@dataclass(frozen=True)
class Scaler:
    """Maps rows to `(ranks(rows) - shift) / scale`, where ranking is optional."""

    shift: np.ndarray
    scale: np.ndarray
    knots: np.ndarray | None = None  # (quantiles, D)

    @classmethod
    def fit(cls, kind: str, table: np.ndarray) -> Self:
        zeros, ones = np.zeros(table.shape[1]), np.ones(table.shape[1])
        if kind == "none":
            return cls(zeros, ones)
        if kind == "minmax":
            return cls(table.min(axis=0).astype(float), _spread_or_one(np.ptp(table, axis=0), table))
        if kind == "quantile":
            return cls(zeros, ones, knots=np.quantile(table, np.linspace(0, 1, _N_KNOTS), axis=0))
        return cls(table.mean(axis=0, dtype=float), _spread_or_one(table.std(axis=0, dtype=float), table))

    @property
    def landmarks(self) -> np.ndarray:
        """Values (any number, D) near which a slight difference can count for much: ties and constants."""
        return self.shift[None] if self.knots is None else self.knots

    def normalised(self, table: np.ndarray) -> Self:
        """This scaling, then centred and divided by the root of the table's mean variance."""
        scaled = self.transform(table)
        centre = scaled.mean(axis=0, dtype=float)
        size = float(np.sqrt(scaled.var(axis=0, dtype=float).mean())) or 1.0
        return replace(self, shift=self.shift + centre * self.scale, scale=self.scale * size)

    def transform(self, table: np.ndarray, *, dtype: DTypeLike = np.float32) -> np.ndarray:
        """The scaled rows. The arithmetic is in fp64, so large offsets lose no digits."""
        scaled = np.empty(table.shape, dtype=dtype)
        largest = LARGEST if scaled.dtype == np.float32 else np.inf
        block_rows = max(1, _BLOCK_CELLS // table.shape[1])
        for start in range(0, len(table), block_rows):
            rows = table[start : start + block_rows].astype(float)
            if self.knots is not None:
                rows = _along_knots(rows, self.knots, inverse=False)
            rows = ((rows - self.shift) / self.scale).clip(-largest, largest)
            scaled[start : start + block_rows] = rows
        return scaled

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        rows = scaled * self.scale + self.shift
        return rows if self.knots is None else _along_knots(rows, self.knots, inverse=True)


def _along_knots(rows: np.ndarray, knots: np.ndarray, *, inverse: bool) -> np.ndarray:
    """Values to ranks in [0, 1], or back. Past the ends the map runs on, so outliers stay outside."""
    slopes = _UNIFORM_SPREAD / _spread_or_one(knots.std(axis=0), knots)
    mapped = np.empty(rows.shape)
    for column, slope in enumerate(slopes):
        values, first, ties = np.unique(knots[:, column], return_index=True, return_counts=True)
        ranks = (first + (ties - 1) / 2) / (len(knots) - 1)
        source, target, slope = (ranks, values, 1 / slope) if inverse else (values, ranks, slope)
        cells = rows[:, column]
        beyond = cells - cells.clip(source[0], source[-1])
        mapped[:, column] = np.interp(cells, source, target) + slope * beyond
    return mapped


@dataclass(frozen=True)
class RankScaler:
    """Maps a value to the log-odds of its mid-rank among the training values, then divides by `scale`.

    Common values lie close together and rare ones far apart, whatever the column's units and skew.
    """

    ordered: np.ndarray  # (D, values): each column sorted by itself
    tails: np.ndarray  # (2, D): the units in which a step below or above the training range is measured
    scale: np.ndarray  # (1,)

    @classmethod
    def fit(cls, table: np.ndarray) -> Self:
        ordered = np.sort(table.T.astype(float, order="C"), axis=1)
        # Each end has its own unit: a fare of -12 is far out, though it is within a deviation of 1.
        inner = int(_TAIL_SHARE * ordered.shape[1])
        widths = np.abs(ordered[:, [0, -1]] - ordered[:, [inner, -1 - inner]]).T
        spread = _spread_or_one(ordered.std(axis=1), ordered.T)
        plain = cls(ordered, np.maximum(widths, spread / 4), np.ones(1))
        return replace(plain, scale=np.array([np.sqrt(plain.transform(table).var(axis=0).mean()) or 1.0]))

    @property
    def landmarks(self) -> np.ndarray:
        """Values (any number, D) at which the rank jumps."""
        return self.ordered.T

    def transform(self, table: np.ndarray, *, dtype: DTypeLike = np.float32) -> np.ndarray:
        scaled = np.empty(table.shape, dtype=dtype)
        block_rows = max(1, _BLOCK_CELLS // table.shape[1])
        for start in range(0, len(table), block_rows):
            scaled[start : start + block_rows] = self._log_odds(table[start : start + block_rows])
        return scaled

    def _log_odds(self, table: np.ndarray) -> np.ndarray:
        columns = table.T.astype(float, order="C")  # (D, B)
        ranks = _doubled_mid_ranks(self.ordered, columns)
        scaled = np.log((ranks + 1) / (2 * self.ordered.shape[1] + 1 - ranks))
        beyond = columns - columns.clip(self.ordered[:, :1], self.ordered[:, -1:])
        features, rows = np.nonzero(beyond)
        excess = beyond[features, rows]
        units = np.where(excess < 0, self.tails[0, features], self.tails[1, features])
        scaled[features, rows] += _TAIL_SLOPE * np.arcsinh((excess / units).clip(-LARGEST, LARGEST))
        return scaled.T / self.scale

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        """The training values of those ranks."""
        n_values = self.ordered.shape[1]
        shares = (1 + np.tanh(scaled * self.scale / 2)) / 2
        positions = (shares * (n_values + 1) - 1).round().clip(0, n_values - 1).astype(int)
        return np.take_along_axis(self.ordered.T, positions, axis=0)


def _doubled_mid_ranks(ordered: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each cell (D, B), the number of its column's values below it, plus the number at or below it."""
    ranks = np.empty(columns.shape, dtype=np.int64)
    for feature, known in enumerate(ordered):
        cells = columns[feature]
        below = known.searchsorted(cells, "left")
        at_or_below = below.copy()
        is_known = known.take(below, mode="clip") == cells  # Only these need a second search.
        at_or_below[is_known] = known.searchsorted(cells[is_known], "right")
        ranks[feature] = below + at_or_below
    return ranks


AnyScaler = Scaler | RankScaler


def fit_scaler(scaling: str, table: np.ndarray) -> AnyScaler:
    """For each value of the parameter `scaling`."""
    return RankScaler.fit(table) if scaling == "ranks" else Scaler.fit(scaling, table)


def paired_scalers(table: np.ndarray) -> dict[str, AnyScaler]:
    """Two scalings that make up for each other: ranks forget distances, and min-max forgets rarity."""
    return {
        "ranks": RankScaler.fit(table),
        "minmax": Scaler.fit("minmax", table).normalised(table),
    }
