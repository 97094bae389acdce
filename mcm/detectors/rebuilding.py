"""Three ways to rebuild a row from its neighbours, as compiled loops.

Axes: B rows, K neighbours, D features. Each way takes one row's offsets to its neighbours (K, D), nearest
first. It returns the row's error, and writes each feature's weight in that error to `weights` (D,).
"""

import numpy as np

from mcm.detectors.compiled import compiled

WAYS = ("plane", "rows", "cells")
_PLANE_ROWS, _CELL_ROWS = 20, 30
_CLOSEST = 3
_RIDGE = 0.03
_TINY = 1e-30


@compiled
def rebuild(rows: np.ndarray, known: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors (B, ways) and weights (B, ways, D) of `rows`, whose neighbours are `known[found]`."""
    n_rows, n_features = rows.shape
    errors = np.empty((n_rows, len(WAYS)))
    weights = np.empty((n_rows, len(WAYS), n_features))
    offsets = np.empty((found.shape[1], n_features), dtype=np.float32)
    for at in range(n_rows):
        row = rows[at]
        for place in range(len(offsets)):
            neighbour = known[found[at, place]]
            for feature in range(n_features):
                offsets[place, feature] = neighbour[feature] - row[feature]
        errors[at, 0] = _from_plane(offsets[:_PLANE_ROWS], weights[at, 0])
        errors[at, 1] = _from_rows(offsets, weights[at, 1])
        errors[at, 2] = _from_cells(offsets[:_CELL_ROWS], weights[at, 2])
    return errors, weights


@compiled
def _from_plane(offsets: np.ndarray, weights: np.ndarray) -> float:
    """The distance to the best weighted mean of the neighbours. A ridge keeps their shares modest."""
    n_neighbours, n_features = offsets.shape
    precise = offsets.astype(np.float64)
    ridge = np.full(n_features, _TINY)
    for place in range(n_neighbours):
        for feature in range(n_features):
            ridge[feature] += _RIDGE / n_neighbours * precise[place, feature] ** 2
    shares = _shares_summing_to_one(np.dot(precise, precise.T), ridge.sum())
    residuals = np.dot(shares, precise)
    squared_shares = np.dot(shares, shares)
    for feature in range(n_features):
        weights[feature] = residuals[feature] ** 2 + ridge[feature] * squared_shares
    return np.sqrt(weights.sum())


@compiled
def _shares_summing_to_one(gram: np.ndarray, ridge: float) -> np.ndarray:
    """Solves (gram + ridge · I) x = 1 by elimination, in place. At this size LAPACK's overhead is larger."""
    size = len(gram)
    shares = np.ones(size)
    for pivot in range(size):
        gram[pivot, pivot] += ridge
        inverse = 1 / gram[pivot, pivot]
        for below in range(pivot + 1, size):
            factor = gram[pivot, below] * inverse
            shares[below] -= factor * shares[pivot]
            for column in range(below, size):  # The matrix is symmetric, so its upper half is enough.
                gram[below, column] -= factor * gram[pivot, column]
    for pivot in range(size - 1, -1, -1):
        for column in range(pivot + 1, size):
            shares[pivot] -= gram[pivot, column] * shares[column]
        shares[pivot] /= gram[pivot, pivot]
    total = shares.sum()
    for place in range(size):
        shares[place] /= total
    return shares


@compiled
def _from_rows(offsets: np.ndarray, weights: np.ndarray) -> float:
    """The distance to the closest rows. Square roots favour those that match many cells exactly."""
    n_neighbours, n_features = offsets.shape
    roots = np.sqrt(np.abs(offsets.ravel())).reshape(offsets.shape)
    distances = np.zeros(n_neighbours)
    for feature in range(n_features):
        for place in range(n_neighbours):
            distances[place] += roots[place, feature]
    n_closest = min(_CLOSEST, n_neighbours)
    weights[:] = 0
    for _ in range(n_closest):
        closest = distances.argmin()
        distances[closest] = np.inf
        for feature in range(n_features):
            weights[feature] += roots[closest, feature] / n_closest
    error = weights.mean() ** 2
    for feature in range(n_features):
        weights[feature] **= 2
    return error


@compiled
def _from_cells(offsets: np.ndarray, weights: np.ndarray) -> float:
    """Each cell's distance to the three closest values that any of the neighbours have there."""
    n_neighbours, n_features = offsets.shape
    least = np.full((_CLOSEST, n_features), np.inf, dtype=np.float32)
    first, second, third = least[0], least[1], least[2]
    for place in range(n_neighbours):
        for feature in range(n_features):
            gap = abs(offsets[place, feature])
            third[feature] = min(third[feature], max(second[feature], gap))
            second[feature] = min(second[feature], max(first[feature], gap))
            first[feature] = min(first[feature], gap)
    n_closest = min(_CLOSEST, n_neighbours)
    weights[:] = 0
    for place in range(n_closest):
        for feature in range(n_features):
            weights[feature] += least[place, feature] / n_closest
    return np.sqrt(weights).mean() ** 2
