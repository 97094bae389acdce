"""Finds the nearest rows exactly, with the same answer whatever else is in the batch.

Rows are rounded to a fine grid, on which squared distances are whole numbers, and equally near rows go by
position. Otherwise rounding, which differs with the batch's shape, would choose among them.

An fp32 matrix product gives a lower bound on every distance. Only the few rows that their bound does not
rule out are measured exactly.

Axes: B queries, N rows, D features.
"""

import math

import numpy as np

from mcm.detectors.compiled import compiled

_EXACT = 2.0**53  # Up to here, fp64 holds every whole number.
_FP32_EPSILON = 2.0**-23
_BLOCK_QUERIES = 32
_FEWEST_BUNDLES, _LARGEST_BUNDLE = 400, 32
_SPARE_BUNDLES, _MOST_HALVINGS = 6, 30
_NO_KEY = np.iinfo(np.int64).max


class RowSearch:
    def __init__(self, rows: np.ndarray) -> None:
        n_rows, n_features = rows.shape
        # The grid decides which rows are equally near, so saved models depend on this formula.
        padded_rows = 16 * math.ceil(n_rows / 16)
        self._reach = math.isqrt(int(_EXACT / (8 * n_features * padded_rows)))
        self._step = (float(np.abs(rows).max()) or 1.0) / self._reach
        self._points = self._on_grid(rows)
        # Squared lengths shrink by more than the product can gain from rounding, which makes it a bound.
        self._shrink = 1 - (2 * n_features + 4) * _FP32_EPSILON
        lengths = self._squares().sum(axis=0)
        self._terms = np.vstack([-2 * self._points.T, lengths]).astype(np.float32, order="C")  # (D + 1, N)

    def nearest(self, queries: np.ndarray, count: int, hidden: np.ndarray | None = None) -> np.ndarray:
        """Positions of the nearest rows, nearest first: (B, D) -> (B, count).

        Cells that are true in `hidden` (B, D) play no part.
        """
        points = self._on_grid(queries)
        if hidden is None:
            visible = np.ones_like(points)
            factors = np.hstack([points, visible[:, :1]])
            terms = self._terms
        else:
            visible = (~hidden).astype(np.float32, order="C")
            points *= visible
            factors = np.hstack([points, visible])
            terms = np.vstack([self._terms[:-1], self._squares()], dtype=np.float32)
        lengths = self._shrink * np.square(points, dtype=float).sum(axis=1)

        n_rows = len(self._points)
        found = np.empty((len(points), min(count, n_rows)), dtype=np.int64)
        scratch = np.empty((_BLOCK_QUERIES, n_rows), dtype=np.float32)
        for start in range(0, len(points), _BLOCK_QUERIES):
            block = slice(start, start + _BLOCK_QUERIES)
            bounds = np.matmul(factors[block], terms, out=scratch[: len(found[block])])
            _select(bounds, lengths[block], points[block], visible[block], self._points, found[block])
        return found

    def _on_grid(self, rows: np.ndarray) -> np.ndarray:
        """Whole numbers of at most 2²⁴, which fp32 holds exactly."""
        steps = (rows.astype(float) / self._step).round()
        return steps.clip(-2 * self._reach, 2 * self._reach).astype(np.float32, order="C")

    def _squares(self) -> np.ndarray:
        """(D, N)"""
        return self._shrink * np.square(self._points.T, dtype=float)


@compiled
def _select(
    bounds: np.ndarray,
    lengths: np.ndarray,
    queries: np.ndarray,
    visible: np.ndarray,
    points: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` (B, count). A squared distance is at least `bounds` (B, N) plus the query's `lengths`.

    Rows are dealt into bundles, and a bundle whose least bound is too high is skipped whole. A row's key is
    its squared distance times N, plus its position.
    """
    n_rows, count = len(points), found.shape[1]
    n_bundles = min(n_rows, max(_FEWEST_BUNDLES, 2 * count, n_rows // _LARGEST_BUNDLE))
    minima = np.empty(n_bundles, dtype=np.float32)
    candidates = np.empty(n_rows, dtype=np.int64)
    new_keys = np.empty(n_rows, dtype=np.int64)
    keys = np.empty(count, dtype=np.int64)
    for at in range(len(queries)):
        _bundle_minima(bounds[at], minima)
        keys[:] = _NO_KEY
        measured_up_to = -np.inf
        limit = float(_limit_for(minima, count))
        # The first round measures enough rows. A second one, if needed, measures all that might be nearer.
        while limit > measured_up_to:
            n_candidates = _find_candidates(bounds[at], minima, measured_up_to, limit, candidates)
            for place in range(n_candidates):
                row = candidates[place]
                new_keys[place] = _squared_distance(queries[at], visible[at], points[row]) * n_rows + row
            for place in range(n_candidates):
                _insert(keys, new_keys[place])
            measured_up_to = limit
            limit = keys[-1] // n_rows - lengths[at]
        for place in range(count):
            found[at, place] = keys[place] % n_rows


@compiled
def _bundle_minima(bounds: np.ndarray, minima: np.ndarray) -> None:
    minima[:] = np.inf
    for start in range(0, len(bounds), len(minima)):
        strip = bounds[start : start + len(minima)]
        for bundle in range(len(strip)):
            minima[bundle] = min(minima[bundle], strip[bundle])


@compiled
def _limit_for(minima: np.ndarray, count: int) -> np.float32:
    """A value that at least `count` minima do not pass, and few more. Counting beats sorting here."""
    low = high = minima[0]
    for bundle in range(len(minima)):
        low = min(low, minima[bundle])
        high = max(high, minima[bundle])
    for _ in range(_MOST_HALVINGS):
        middle = np.float32(low + (high - low) / 2)
        n_within = 0
        for bundle in range(len(minima)):
            if minima[bundle] <= middle:
                n_within += 1
        if n_within < count:
            low = middle
        elif n_within > count + _SPARE_BUNDLES:
            high = middle
        else:
            return middle
    return high


@compiled
def _find_candidates(
    bounds: np.ndarray, minima: np.ndarray, above: float, limit: float, candidates: np.ndarray
) -> int:
    """List the rows with `above < bound <= limit` in `candidates`, and return their number."""
    n_candidates = 0
    for bundle in range(len(minima)):
        if minima[bundle] > limit:
            continue
        for row in range(bundle, len(bounds), len(minima)):
            # Always writing, and only sometimes moving on, needs no branch that the CPU could mispredict.
            candidates[n_candidates] = row
            if (above < bounds[row]) & (bounds[row] <= limit):
                n_candidates += 1
    return n_candidates


@compiled
def _squared_distance(query: np.ndarray, visible: np.ndarray, point: np.ndarray) -> int:
    total = 0.0
    for feature in range(len(query)):
        gap = np.float64(query[feature]) - np.float64(point[feature] * visible[feature])
        total += gap * gap
    return int(total)


@compiled
def _insert(keys: np.ndarray, key: int) -> None:
    """Put `key` into the sorted `keys`, whose largest drops out."""
    place = len(keys) - 1
    if key > keys[place]:
        return
    while place > 0 and keys[place - 1] > key:
        keys[place] = keys[place - 1]
        place -= 1
    keys[place] = key
