"""Finds the odd rows of one table. Each row is scored by members that did not train on it."""

from dataclasses import fields

import numpy as np
import pandas as pd

from mcm.detectors.base import Detector
from mcm.detectors.copies import find_originals, warn_of_copies
from mcm.detectors.reasons import Reasons, explained_rows
from mcm.detectors.thresholds import folds
from mcm.tables.encoding import TableEncoder
from mcm.tables.zones import clock_times, holds_times

_MOST_WILD_SHARE = 0.05
_MOST_WRONG_SIGN_SHARE = 0.01
_FEWEST_VALUES = 5
_FEWEST_ROWS_OF_A_CATEGORY = 20


def wild_cells(values: np.ndarray) -> np.ndarray:
    """The few values that lie farther from the rest than the rest is wide, or well on the wrong side of 0."""
    is_wild = np.zeros(len(values), dtype=bool)
    if len(np.unique(values[~np.isnan(values)])) < _FEWEST_VALUES:
        return is_wild
    for signed in (values, -values):
        ordered = np.sort(signed[~np.isnan(signed)])
        is_wild |= signed > _last_before_gap(ordered)
        if _positives_are_slips(ordered):
            is_wild |= signed > 0
    return is_wild


def _last_before_gap(ordered: np.ndarray) -> float:
    """The value after which the highest few follow at more than the width of the rest, or else infinity."""
    most = max(1, int(_MOST_WILD_SHARE * len(ordered)))
    inner, outer = ordered[-most - 1 : -1], ordered[-most:]
    widths = inner - ordered[most]  # Without the other end, which may be wild too
    is_gap = (outer - inner > widths) & (widths > 0) & (inner > np.quantile(ordered, 0.8))
    if not is_gap.any():
        return np.inf
    return float(inner[is_gap.argmax()])


def _positives_are_slips(ordered: np.ndarray) -> bool:
    usual, positives = ordered[ordered <= 0], ordered[ordered > 0]
    most = min(_MOST_WRONG_SIGN_SHARE * len(ordered) + 1, np.count_nonzero(usual) / 10)
    if not 0 < len(positives) <= most:
        return False
    # Winter's few frosts lead up to zero. A slip of the sign leaves a gap.
    lower_quartile, upper_quartile = np.quantile(usual, [0.25, 0.75])
    return bool(positives[0] - usual[-1] > (upper_quartile - lower_quartile) / 2)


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
        is_trusted = ~is_known
        is_wild[:] = False
    # One encoder serves all folds. A category that occurs once is then rare, and not a surprise.
    reasons = _held_out_reasons(model, encoder.refit(rows[is_trusted]), rows, is_trusted)
    is_faulty = is_wild | is_unreadable
    # A plain fault outranks any row that is merely unusual.
    reasons.contributions += reasons.scores[~is_faulty.any(axis=1)].max(initial=1) * is_faulty
    reasons.differs |= is_faulty
    return reasons


def _held_out_reasons(
    model: Detector, encoder: TableEncoder, rows: pd.DataFrame, is_trusted: np.ndarray
) -> Reasons:
    """The trusted rows are held out in turn, and the others are shared out among those turns."""
    features = encoder.encode(rows)
    trusted = np.flatnonzero(is_trusted)
    originals = find_originals(features[trusted])
    warn_of_copies(originals)
    seed = model.draw_seed()
    turns = folds(originals, seed)
    block_rows = explained_rows(encoder)
    positions, found = [], []
    for fold, others in zip(turns, np.array_split(np.flatnonzero(~is_trusted), len(turns)), strict=True):
        ensemble = model.train(features[trusted[fold.training]], seed)
        scored = np.concatenate([trusted[fold.held_out], others])
        positions.append(scored)
        for start in range(0, len(scored), block_rows):
            found.append(Reasons.find(ensemble, encoder, rows.iloc[scored[start : start + block_rows]]))
    order = np.concatenate(positions).argsort()
    joined = {}
    for field in fields(Reasons):
        joined[field.name] = np.concatenate([getattr(block, field.name) for block in found])[order]
    return Reasons(**joined)
