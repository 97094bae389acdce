"""Makes numbers that differ only by rounding equal, such as 0.3, 0.1 + 0.2 and 0.3 as a float32.

Ranks, ties and constants turn the smallest difference into a large one, so no such twins may reach a
detector. Numbers that truly differ keep every digit.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

LARGEST_EXACT_FLOAT32 = 2**24  # From here on, float32 skips whole numbers.
# Float64 arithmetic errs by no more than this share of a number, and by no more than this amount.
_ARITHMETIC_SHARE, _ARITHMETIC_AMOUNT = 1e-11, 1e-6


def widened(values: np.ndarray) -> np.ndarray:
    """As float64. A narrower float becomes the decimal that it stands for: 0.1, and not 0.10000000149."""
    wide = values.astype(float)
    if values.dtype not in (np.float16, np.float32):
        return wide
    has_fraction = np.isfinite(values) & (values != np.trunc(values))
    fractions = values[has_fraction]
    # Both print the shortest decimal that gives the float back. Arrow is faster, but not for float16.
    decimals = pa.array(fractions.astype(str) if values.dtype == np.float16 else fractions).cast(pa.string())
    wide[has_fraction] = decimals.cast(pa.float64()).to_numpy()
    return wide


def is_too_fine_for_float32(values: np.ndarray) -> bool:
    """Whether a column varies by so little, for its size, that float32 would blur it. NaN is a blank."""
    filled = values[~np.isnan(values)]
    if not len(filled) or np.ptp(filled) == 0:
        return False
    is_coarse = np.spacing(_narrowed(np.median(np.abs(filled)))) > filled.std() / 10
    return bool(is_coarse and not _was_float32(filled).all())


def are_twins(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of the float64 pairs are equal, or are so but for rounding."""
    are_same = _are_close(values, others)
    in_doubt = ~are_same & (_narrowed(values) == _narrowed(others))
    are_same[in_doubt] = _was_float32(values[in_doubt]) | _was_float32(others[in_doubt])
    return are_same


def without_twins(table: np.ndarray) -> np.ndarray:
    """Training rows (N, D), with one value for each set of twins. It copies them only if it changes one."""
    if table.dtype == np.float16:
        return widened(table)
    if table.dtype != np.float64:
        return table
    merged = table
    for position, column in enumerate(table.T):
        replacements = _commonest_twins(column)
        if replacements:
            if merged is table:
                merged = table.copy()
            merged[:, position] = pd.Series(column).map(replacements).fillna(pd.Series(column))
    return merged


def _commonest_twins(column: np.ndarray) -> dict[float, float]:
    """What each of a column's rarer twins becomes. Nothing, if the column is finer than float32."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    narrow = _narrowed(distinct)
    equals_next = narrow[:-1] == narrow[1:]
    if not equals_next.any():
        return {}
    is_alike = np.append(equals_next, False) | np.append(False, equals_next)
    alike = pd.DataFrame({"value": distinct, "count": counts, "narrow": narrow})[is_alike]

    # A large number may be a float32 by chance, as every 64th near a billion is.
    values = alike["value"].to_numpy()
    is_explained = _was_float32(values) & (np.abs(values) < LARGEST_EXACT_FLOAT32)
    others = alike[~is_explained].groupby("narrow")["value"]
    if not _are_close(others.min().to_numpy(), others.max().to_numpy()).all():
        return {}
    ranked = alike.sort_values("count", ascending=False, kind="stable")
    return dict(zip(ranked["value"], ranked.groupby("narrow")["value"].transform("first"), strict=True))


class KnownValues:
    """The values that a detector trained on, to which their twins in later rows are put back.

    Args:
        rows: Training rows (N, D), or any table whose columns hold the values that matter.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows = np.ascontiguousarray(rows)
        keys = _cell_keys(rows)
        self._by_cell = _sole_positions(keys.ravel(), rows.ravel())
        self._by_row = _sole_positions(_row_keys(keys), _row_keys(rows.astype(float).view(np.uint64)))

    def restored(self, rows: np.ndarray, *, after_arithmetic: bool = True) -> np.ndarray:
        """(B, D) in float64. No row has any bearing on another.

        Without `after_arithmetic` it undoes only float32's rounding, and not that of float64's last digits.
        """
        rows = widened(rows)
        keys = _cell_keys(rows)
        cells = self._by_cell.reindex(keys.ravel(), fill_value=-1).to_numpy().reshape(rows.shape)
        known = np.where(cells < 0, np.nan, self._rows.take(cells))
        # Where two known values are one float32, the rest of a training row shows which is meant.
        whole_rows = self._by_row.reindex(_row_keys(keys), fill_value=-1).to_numpy()
        known[whole_rows >= 0] = self._rows[whole_rows[whole_rows >= 0]]
        known = known.astype(float)
        is_restored = are_twins(rows, known)
        if not after_arithmetic:
            is_restored &= ~_are_close(rows, known)
        return np.where(is_restored, known, rows)


def _sole_positions(keys: np.ndarray, contents: np.ndarray) -> pd.Series:
    """By key, a position that has it. A key is left out if its positions differ in their contents."""
    distinct = pd.DataFrame({"key": keys, "content": contents}).drop_duplicates()
    sole = distinct.drop_duplicates("key", keep=False)
    return pd.Series(sole.index, sole["key"].to_numpy())


def _cell_keys(rows: np.ndarray) -> np.ndarray:
    """(B, D): a cell's column in the upper half of each key, and its value as a float32 in the lower."""
    columns = np.arange(rows.shape[1], dtype=np.uint64) << np.uint64(32)
    return columns | (_narrowed(rows) + np.float32(0)).view(np.uint32)  # Adding 0 turns -0 into 0.


def _row_keys(cell_keys: np.ndarray) -> np.ndarray:
    """(B, D) -> (B,)"""
    return pd.util.hash_array(cell_keys.ravel()).reshape(cell_keys.shape).sum(axis=1)


def _narrowed(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _was_float32(values: np.ndarray) -> np.ndarray:
    """Which values are a float32, in all its digits or as it is printed."""
    narrow = _narrowed(values)
    return _are_close(values, narrow.astype(float), share=1e-14) | (values == widened(narrow))


def _are_close(values: np.ndarray, others: np.ndarray, share: float = _ARITHMETIC_SHARE) -> np.ndarray:
    return np.abs(values - others) <= np.minimum(share * np.abs(values), _ARITHMETIC_AMOUNT)
