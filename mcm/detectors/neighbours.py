"""Members that rebuild a row from the training rows nearest to it.

Axes: B rows, K neighbours, D features, G columns of the user's table, M members.
"""

from collections.abc import Iterator
from itertools import product
from typing import Self

import numpy as np

from mcm.detectors.scaling import RankScaler, Scaler, paired_scalers
from mcm.detectors.search import RowSearch

_CANDIDATES, _PLANE_ROWS, _CELL_ROWS, _CLOSEST, _EXPECTING_ROWS = 48, 20, 30, 3, 7
_RIDGE = 0.03
_TYPICAL_ROWS = 1_000
_BLOCK_CELLS = 2**19
_TINY = 1e-30


def _from_plane(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the best weighted mean of the neighbours. A ridge keeps the weights modest."""
    offsets = offsets[:, :_PLANE_ROWS].astype(float)
    n_rows, n_neighbours, _ = offsets.shape
    ridge = _RIDGE * np.einsum("bkd,bkd->bd", offsets, offsets) / n_neighbours + _TINY  # (B, D)
    gram = offsets @ offsets.mT
    np.einsum("bkk->bk", gram)[:] += ridge.sum(axis=1, keepdims=True)
    weights = np.linalg.solve(gram, np.ones((n_rows, n_neighbours, 1)))
    weights /= weights.sum(axis=1, keepdims=True)
    squares = np.square(weights.mT @ offsets)[:, 0] + ridge * np.square(weights).sum(axis=1)
    return np.sqrt(squares.sum(axis=1)), squares


def _from_rows(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the closest rows. Square roots favour those that match many cells exactly."""
    roots = np.sqrt(np.abs(offsets))
    closest = roots.sum(axis=2).argsort(axis=1, kind="stable")[:, :_CLOSEST]
    gaps = roots[np.arange(len(roots))[:, None], closest].mean(axis=1, dtype=float)
    return np.square(gaps.mean(axis=1)), np.square(gaps)


def _from_cells(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's distance to the closest values that any of the neighbours have there."""
    gaps = np.abs(offsets[:, :_CELL_ROWS].mT, order="C")  # (B, D, K)
    gaps.sort(axis=2)
    gaps = gaps[:, :, :_CLOSEST].mean(axis=2, dtype=float)
    return np.square(np.sqrt(gaps).mean(axis=1)), gaps


# Each maps offsets to the neighbours (B, K, D) to errors (B,) and each feature's weight in them (B, D).
_REBUILDERS = {"plane": _from_plane, "rows": _from_rows, "cells": _from_cells}


class _Space:
    """The training rows under one scaling."""

    def __init__(self, scaler: Scaler | RankScaler, rows: np.ndarray) -> None:
        self.scaler, self.rows = scaler, scaler.transform(rows)
        self.search = RowSearch(self.rows)

    def offsets(self, rows: np.ndarray, hidden: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours' positions (B, K), and the offsets to them (B, K, D).

        A training row is not its own neighbour, so it scores about as it would have if it were new.
        """
        scaled = self.scaler.transform(rows)
        found = self.search.nearest(scaled, _CANDIDATES + 1, hidden)
        offsets = self.rows[found] - scaled[:, None]
        if found.shape[1] == 1:
            return found, offsets
        is_left_out = ~offsets.any(axis=2)
        is_left_out[:, -1] = True  # A new row leaves out its farthest instead.
        kept = np.arange(found.shape[1]) != is_left_out.argmax(axis=1)[:, None]
        return found[kept].reshape(len(rows), -1), offsets[kept].reshape(len(rows), -1, rows.shape[1])


class Neighbours:
    """Three ways to rebuild a row, under each of two scalings. All else follows from `rows` and `typical`."""

    def __init__(self, rows: np.ndarray, typical: np.ndarray) -> None:
        self.rows = rows
        self.typical = typical  # (M,): each member's mean error on training rows, which puts all on one scale
        self._spaces = {name: _Space(scaler, rows) for name, scaler in paired_scalers(rows).items()}

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """`rows` are in random order."""
        fitted = cls(rows, np.ones(1))
        fitted.typical = np.maximum(fitted.scores(rows[:_TYPICAL_ROWS]).mean(axis=0), 1e-6)
        return fitted

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return type(self), (self.rows, self.typical)

    @property
    def members(self) -> list[tuple[str, str]]:
        """Each member's scaling, and what it rebuilds from."""
        return list(product(self._spaces, _REBUILDERS))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, M)"""
        return np.vstack([self._rebuild(rows[block])[0] for block in self._blocks(len(rows))])

    def contributions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' scores (B, M), and their sum split over the features (B, D)."""
        scores, by_feature = np.empty((len(rows), len(self.typical))), np.zeros(rows.shape)
        for block in self._blocks(len(rows)):
            scores[block], weights = self._rebuild(rows[block])
            for score, weight in zip(scores[block].T, weights, strict=True):
                by_feature[block] += (score / np.maximum(weight.sum(axis=1), _TINY))[:, None] * weight
        return scores, by_feature

    def expected(self, rows: np.ndarray, blame: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For each column, the middle value among the rows that are nearest when that column is hidden.

        The column with the most `blame` (B, D) stays hidden throughout, or it would choose the neighbours.
        `starts` says where each column's features begin.
        """
        column_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=rows.shape[1]))
        hidden = column_of == np.add.reduceat(blame, starts, axis=1).argmax(axis=1)[:, None]
        expected = np.empty(rows.shape)
        for block in self._blocks(len(rows)):
            found, offsets = self._spaces["ranks"].offsets(rows[block], hidden[block])
            gaps = np.add.reduceat(np.abs(offsets) * ~hidden[block, None], starts, axis=2)  # (B, K, G)
            nearest = (gaps.sum(axis=2, keepdims=True) - gaps).argsort(axis=1, kind="stable")
            donors = np.take_along_axis(found[:, :, None], nearest[:, :_EXPECTING_ROWS], axis=1)
            values = self.rows[donors[:, :, column_of], np.arange(rows.shape[1])].astype(float)
            # The medoid is a number's median, and a category's commonest value.
            apart = np.add.reduceat(np.abs(values[:, None] - values[:, :, None]).sum(axis=1), starts, axis=2)
            expected[block] = np.take_along_axis(values, apart.argmin(axis=1)[:, None, column_of], 1)[:, 0]
        return expected

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        size = max(64, _BLOCK_CELLS // (_CANDIDATES * self.rows.shape[1]))
        return (slice(start, start + size) for start in range(0, n_rows, size))

    def _rebuild(self, rows: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        offsets = [space.offsets(rows)[1] for space in self._spaces.values()]
        rebuilt = [rebuilder(each) for each, rebuilder in product(offsets, _REBUILDERS.values())]
        errors, weights = zip(*rebuilt, strict=True)
        return np.column_stack(errors) / self.typical, weights
