"""Tells rows that were copied, as by exporting a table several times, from rows that truly repeat.

Copies vouch for each other, though no new row will match them. Rows that truly repeat must be kept, since
new rows will match those. The counts tell them apart: chance spreads the counts smoothly, whereas copying
gives very many rows one and the same count.
"""

import warnings
from typing import TypeAlias

import numpy as np
import pandas as pd

from mcm.tables.encoding import TableEncoder
from mcm.tables.options import Notation

# How many rows must share a count. A balanced table of a few categories does so without being copied.
_FEWEST_WITH_MEASUREMENTS, _FEWEST_WITHOUT = 10, 200
_MOST_LEVELS = 10  # A column of more numbers or dates is taken for a measurement.
_SPIKE = 3  # How many times commoner that count must be than the counts beside it
_LEAST_COPIED_SHARE = 0.1
_BLOCK_CELLS = 2**20

Table: TypeAlias = np.ndarray | pd.DataFrame


def _fingerprints(table: Table) -> np.ndarray:
    """A 64-bit hash of each row."""
    if isinstance(table, pd.DataFrame):
        return pd.util.hash_pandas_object(table, index=False).to_numpy()
    odd_factors = 2 * np.random.default_rng(0).integers(2**63, size=table.shape[1]).astype(np.uint64) + 1
    blocks = np.array_split(table, 1 + table.size // _BLOCK_CELLS)
    return np.concatenate(
        [pd.util.hash_array(block.ravel()).reshape(block.shape) @ odd_factors for block in blocks]
    )


def _times_copied(table: Table, kinds: np.ndarray) -> int:
    """The count that far more rows share than chance allows, or 1. Equal rows have the same `kinds`."""
    rows_by_count = np.append(np.bincount(np.bincount(kinds)), 0)
    counts = np.arange(2, len(rows_by_count) - 1)
    n_rows = rows_by_count[counts]
    # By chance, a count is at most about as common as the geometric mean of the two beside it.
    by_chance = np.sqrt((rows_by_count[counts - 1] + 1) * (rows_by_count[counts + 1] + 1))
    is_spike = (
        (n_rows > _SPIKE * by_chance)
        & (n_rows >= np.maximum(counts, _FEWEST_WITH_MEASUREMENTS))
        & (n_rows * counts >= _LEAST_COPIED_SHARE * len(kinds))
    )
    if not is_spike.any():
        return 1
    commonest = np.where(is_spike, n_rows, 0).argmax()
    if n_rows[commonest] < _FEWEST_WITHOUT and not _has_measurements(table):
        return 1
    return int(counts[commonest])


def _has_measurements(table: Table) -> bool:
    return bool((pd.DataFrame(table).select_dtypes(exclude="category").nunique() > _MOST_LEVELS).any())


def find_originals(table: Table) -> np.ndarray:
    """For each row, the position of the row that it is a copy of, or else its own.

    In a table that was exported five times, a row that occurs fifteen times has three originals.
    """
    kinds = pd.factorize(_fingerprints(table))[0]
    positions = pd.Series(np.arange(len(table)))
    times = _times_copied(table, kinds)
    if times == 1:
        return positions.to_numpy()
    occurrences = positions.groupby(kinds).cumcount()
    return positions.groupby([kinds, occurrences // times]).transform("first").to_numpy()


def is_original(originals: np.ndarray) -> np.ndarray:
    """Which rows are no copies, given what `find_originals` returned."""
    return originals == np.arange(len(originals))


def warn_of_copies(originals: np.ndarray) -> None:
    n_originals = np.count_nonzero(is_original(originals))
    if n_originals < len(originals):
        warnings.warn(
            f"Many rows occur exactly {np.bincount(originals).max()} times, as if the table had been "
            f"exported that often. Its {len(originals):,} rows count as {n_originals:,}, so that copies do "
            "not vouch for each other.",
            stacklevel=4,
        )


def fit_encoder(parsed: pd.DataFrame, notation: Notation) -> TableEncoder:
    """An encoder that has seen no copies, among which an identifier would not look like one."""
    return TableEncoder.fit_parsed(parsed[is_original(find_originals(parsed))], notation)
