"""Finds the nearest rows by brute force, with the same answer whatever else is in the batch."""

import math

import numpy as np

_EXACT = 2.0**53  # Up to here, fp64 holds every whole number.
_BUNDLE = 16
_BLOCK_QUERIES = 32


class RowSearch:
    """One matrix product gives each pair a key: its squared distance times `_width`, plus the row's position.

    Rows are rounded to a fine grid, so the keys are whole numbers, exact and distinct. Otherwise rounding,
    which differs with the batch's shape, would choose among equally near rows.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self._n_rows, n_features = rows.shape
        self._width = self._n_rows + -self._n_rows % _BUNDLE
        self._reach = math.isqrt(int(_EXACT / (8 * n_features * self._width)))
        self._step = (float(np.abs(rows).max()) or 1.0) / self._reach
        points = self._on_grid(rows).T
        # The query's own squared length changes no order, and is left out.
        lengths = np.square(points).sum(axis=0) * self._width + np.arange(self._n_rows)
        self._terms = np.zeros((n_features + 1, self._width))
        self._terms[-1] = _EXACT  # Padding is never near.
        self._terms[:, : self._n_rows] = np.vstack([-2 * self._width * points, lengths])

    def nearest(self, queries: np.ndarray, count: int, hidden: np.ndarray | None = None) -> np.ndarray:
        """Positions of the nearest rows, nearest first: (B, D) -> (B, count).

        Cells that are true in `hidden` (B, D) play no part.
        """
        points = np.column_stack([self._on_grid(queries), np.ones(len(queries))])
        terms = self._terms
        if hidden is not None:  # Take those cells' squares out of each row's length again.
            points[:, :-1][hidden] = 0
            squares = np.square(terms[:-1] / (2 * self._width)) * self._width
            points, terms = np.hstack([points, hidden]), np.vstack([terms, -squares])
        count = min(count, self._n_rows)
        keys, found = np.empty((_BLOCK_QUERIES, self._width)), np.empty((len(points), count), dtype=np.int64)
        for start in range(0, len(points), _BLOCK_QUERIES):
            block = points[start : start + _BLOCK_QUERIES]
            found[start : start + len(block)] = _smallest(
                np.matmul(block, terms, out=keys[: len(block)]), count
            )
        return found % self._width

    def _on_grid(self, rows: np.ndarray) -> np.ndarray:
        return (rows.astype(float) / self._step).round().clip(-2 * self._reach, 2 * self._reach)


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    """The smallest lie in the bundles with the smallest minima, and minima are far cheaper than selection."""
    n_queries, width = keys.shape
    n_bundles = width // _BUNDLE
    if n_bundles > 4 * count:
        minima = _smallest_of_all(keys.reshape(n_queries, _BUNDLE, n_bundles).min(axis=1), count)
        bundles = minima.astype(np.int64) % n_bundles
        starts = np.arange(0, keys.size, n_bundles).reshape(n_queries, _BUNDLE, 1)
        keys = keys.take(starts + bundles[:, None]).reshape(n_queries, -1)
    return _smallest_of_all(keys, count)


def _smallest_of_all(keys: np.ndarray, count: int) -> np.ndarray:
    keys.partition(count - 1, axis=1)
    return np.sort(keys[:, :count], axis=1)
