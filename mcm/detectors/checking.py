"""Finds the odd rows of one table. Each row is scored by members that did not train on it."""

from dataclasses import fields

import numpy as np
import pandas as pd

from mcm.detectors.base import Detector
from mcm.detectors.reasons import Reasons, explained_rows
from mcm.detectors.thresholds import folds
from mcm.tables.encoding import TableEncoder
from mcm.tables.zones import clock_times, holds_times

_MOST_WILD_SHARE, _MOST_WRONG_SIGN_SHARE = 0.05, 0.01
_FEWEST_VALUES = 5
_FEWEST_ROWS_OF_A_CATEGORY = 20


def wild_cells(values: np.ndarray) -> np.ndarray:
    """The few values that lie farther from the rest than the rest is wide, or well on the wrong side of 0."""
    is_wild = np.zeros(len(values), dtype=bool)
    for signed in (values, -values):
        ordered = np.sort(signed[~np.isnan(signed)])
        if len(np.unique(ordered)) < _FEWEST_VALUES:
            break
        most = max(1, int(_MOST_WILD_SHARE * len(ordered)))
        inner, outer = ordered[-most - 1 : -1], ordered[-most:]
        widths = inner - ordered[most]  # Without the other end, which may be wild too
        if (is_gap := (outer - inner > widths) & (widths > 0) & (inner > np.quantile(ordered, 0.8))).any():
            is_wild |= signed > inner[is_gap.argmax()]
        usual, opposite = ordered[ordered <= 0], ordered[ordered > 0]
        is_rare = 0 < len(opposite) <= min(_MOST_WRONG_SIGN_SHARE * len(ordered) + 1, (usual < 0).sum() / 10)
        # Winter's few frosts lead up to zero. A slip of the sign leaves a gap.
        if is_rare and opposite[0] - usual[-1] > np.ptp(np.quantile(usual, [0.25, 0.75])) / 2:
            is_wild |= signed > 0
    return is_wild


def wild_in_category(numbers: pd.DataFrame, categories: pd.Series) -> np.ndarray:
    """The cells that are wild within their row's category, in columns that the category all but settles.

    A roll as heavy as a bun is ordinary for its column, whose spread is that from rolls to loaves.
    """
    codes = categories.cat.codes.to_numpy()
    distinct, sizes = np.unique(codes, return_counts=True)
    large = distinct[sizes >= _FEWEST_ROWS_OF_A_CATEGORY]
    is_wild = np.zeros(numbers.shape, dtype=bool)
    if len(large) < 2 or numbers.empty:
        return is_wild
    is_judged = np.isin(codes, large)
    judged = pd.DataFrame(numbers.to_numpy()[is_judged])
    spread = (judged - judged.median()).abs().quantile(0.9)
    spread_within = (judged - judged.groupby(codes[is_judged]).transform("median")).abs().quantile(0.9)
    for column in np.flatnonzero(spread_within < spread / 4):
        values = numbers.iloc[:, column].to_numpy()
        for code in large:
            is_wild[codes == code, column] = wild_cells(values[codes == code])
    return is_wild


def _wild(rows: pd.DataFrame) -> np.ndarray:
    is_wild = np.zeros(rows.shape, dtype=bool)
    for position, (_, cells) in enumerate(rows.items()):
        if holds_times(cells):
            times = clock_times(cells)
            is_wild[:, position] = wild_cells((times - times.min()).dt.total_seconds().to_numpy())
        elif cells.dtype.kind == "f":
            is_wild[:, position] = wild_cells(cells.to_numpy())
    is_number = [dtype.kind == "f" for dtype in rows.dtypes]
    for _, categories in rows.select_dtypes("category").items():
        is_wild[:, is_number] |= wild_in_category(rows.loc[:, is_number], categories)
    return is_wild


def check_rows(
    model: Detector,
    encoder: TableEncoder,
    rows: pd.DataFrame,
    is_known: np.ndarray,
    is_unreadable: np.ndarray,
) -> Reasons:
    """Reasons for parsed `rows`, in which the unreadable cells are blank. `is_known` marks known anomalies.

    Nothing trains on those, nor on a row with a wild cell: three rows of 999999 would vouch for each other,
    and stretch their column until lesser slips vanish.
    """
    is_wild = _wild(rows)
    is_trusted = ~is_known & ~is_wild.any(axis=1)
    if is_trusted.mean() < 0.5:  # In a wide table of long tails, such cells are the rule.
        is_trusted, is_wild = ~is_known, np.zeros_like(is_wild)
    trusted, others = np.flatnonzero(is_trusted), np.flatnonzero(~is_trusted)
    # One encoder serves all folds. A category that occurs once is then rare, and not a surprise.
    encoder, seed = encoder.refit(rows.iloc[trusted]), model.draw_seed()
    features, size = encoder.encode(rows), explained_rows(encoder)

    parts, positions, found = folds(len(trusted), seed), [], []
    for fold, extra in zip(parts, np.array_split(others, len(parts)), strict=True):
        ensemble = model.train(features[np.delete(trusted, fold)], seed)
        positions.append(held_out := np.concatenate([trusted[fold], extra]))
        for block in np.split(held_out, range(size, len(held_out), size)):
            found.append(Reasons.find(ensemble, encoder, rows.iloc[block]))
    order = np.concatenate(positions).argsort()
    reasons = Reasons(
        *(np.concatenate([getattr(each, field.name) for each in found])[order] for field in fields(Reasons))
    )
    is_faulty = is_wild | is_unreadable
    # A plain fault outranks any row that is merely unusual.
    reasons.contributions += reasons.scores[~is_faulty.any(axis=1)].max(initial=1) * is_faulty
    reasons.differs |= is_faulty
    return reasons
