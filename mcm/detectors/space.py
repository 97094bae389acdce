"""Training rows under one scaling: which lie nearest to a row, and what they would have in its cells.

Axes: B rows, K neighbours, D features, G columns of the user's table.
"""

from typing import Protocol

import numpy as np

from mcm.detectors.compiled import compiled, map_blocks
from mcm.detectors.search import RowSearch

N_NEIGHBOURS = 48
_EXPECTING_ROWS = 7
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS = 2**19, 64


class Scaling(Protocol):
    def transform(self, table: np.ndarray) -> np.ndarray: ...


def block_rows(n_features: int) -> int:
    """How many rows to take at a time, so that their offsets to their neighbours stay small."""
    return max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // (N_NEIGHBOURS * n_features))


class Space:
    def __init__(self, scaler: Scaling, rows: np.ndarray) -> None:
        self.scaler = scaler
        self.rows = rows
        self.scaled = scaler.transform(rows)
        self._search = RowSearch(self.scaled)

    def neighbours(self, scaled: np.ndarray, count: int, hidden: np.ndarray | None = None) -> np.ndarray:
        """Positions (B, K) of the rows nearest to `scaled` (B, D), nearest first.

        A training row is not its own neighbour, so it scores about as it would have if it were new.
        """
        found = self._search.nearest(scaled, count + 1, hidden)
        if found.shape[1] == 1:
            return found
        return _without_itself(found, scaled, self.scaled)

    def expected(self, rows: np.ndarray, blame: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For each column, the middle value among the rows that are nearest when that column is hidden.

        The column with the most `blame` (B, D) stays hidden throughout, or it would choose the neighbours.
        `starts` says where each column's features begin.
        """
        column_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=rows.shape[1]))  # (D,)
        most_blamed = np.add.reduceat(blame, starts, axis=1).argmax(axis=1)
        is_hidden = column_of == most_blamed[:, None]

        def expect(block: slice) -> np.ndarray:
            donors = self._donors(rows[block], is_hidden[block], starts)  # (B, K, G)
            values = self.rows[donors[:, :, column_of], np.arange(rows.shape[1])].astype(float)  # (B, K, D)
            # The medoid is a number's median, and a category's commonest value.
            apart = np.abs(values[:, None] - values[:, :, None]).sum(axis=1)
            medoids = np.add.reduceat(apart, starts, axis=2).argmin(axis=1)  # (B, G)
            return np.take_along_axis(values, medoids[:, None, column_of], axis=1)[:, 0]

        return np.vstack(map_blocks(expect, len(rows), block_rows(rows.shape[1])))

    def _donors(self, rows: np.ndarray, is_hidden: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For each column, the positions (B, K, G) of the rows that are nearest in all the other columns."""
        scaled = self.scaler.transform(rows)
        found = self.neighbours(scaled, N_NEIGHBOURS, is_hidden)
        gaps = np.where(is_hidden[:, None], 0, np.abs(self.scaled[found] - scaled[:, None]))
        by_column = np.add.reduceat(gaps, starts, axis=2)  # (B, K, G)
        in_other_columns = by_column.sum(axis=2, keepdims=True) - by_column
        nearest = in_other_columns.argsort(axis=1, kind="stable")[:, :_EXPECTING_ROWS]
        return np.take_along_axis(found[:, :, None], nearest, axis=1)


@compiled
def _without_itself(found: np.ndarray, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(B, K + 1) -> (B, K): without the first neighbour that equals the row, or else without the last."""
    count = found.shape[1] - 1
    kept = np.empty((len(found), count), dtype=np.int64)
    for at in range(len(found)):
        source = 0
        for place in range(count):
            if source == place and _are_equal(rows[at], known[found[at, source]]):
                source += 1
            kept[at, place] = found[at, source]
            source += 1
    return kept


@compiled
def _are_equal(row: np.ndarray, other: np.ndarray) -> bool:
    for feature in range(len(row)):  # noqa: SIM110 (Numba has no generator expressions)
        if row[feature] != other[feature]:
            return False
    return True
