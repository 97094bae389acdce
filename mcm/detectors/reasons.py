"""The columns most to blame for each row's score, with what was observed and what was expected."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mcm.detectors.ensemble import Ensemble
from mcm.detectors.explanations import explain_features
from mcm.tables.columns import POOLED
from mcm.tables.dates import EPOCH
from mcm.tables.encoding import TableEncoder
from mcm.tables.text import shortened
from mcm.tables.zones import holds_times

_EXPLAINED_CELLS = 2**19  # Per block; explaining holds every member's shares at once.
_MOST_CLAUSES, _LEAST_CLAUSE_SHARE = 3, 0.4  # The share is of the main reason's contribution.


@dataclass
class Reasons:
    """Arrays of (rows, columns). Cells are text, since one output column holds values of any kind."""

    names: np.ndarray
    contributions: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    differs: np.ndarray  # Whether the observed cell is anything other than what was expected

    @classmethod
    def find(cls, ensemble: Ensemble, encoder: TableEncoder, rows: pd.DataFrame) -> Self:
        """`rows` are parsed."""
        features = ensemble.restored(encoder.encode(rows))
        why = explain_features(ensemble, encoder, features)
        expected = _as_shown(why.expected, 6)
        differs = _as_shown(encoder.inverse(features, features), 6) != expected
        names = np.broadcast_to(rows.columns.to_numpy(), rows.shape)
        return cls(names, why.features.to_numpy(), _as_shown(rows, 15), expected, differs)

    @property
    def scores(self) -> np.ndarray:
        return self.contributions.sum(axis=1)

    def ranked(self, count: int) -> np.ndarray:
        """Column positions (rows, count), by contribution. A cell that is as expected is no reason."""
        return np.lexsort((-self.contributions, ~self.differs), axis=1)[:, :count]

    def as_columns(self, count: int) -> dict[str, np.ndarray]:
        """`column_1`, `share_1`, `observed_1`, `expected_1`, and so on; blank once reasons run out."""
        columns = {}
        for place, chosen in enumerate(self.ranked(count).T, 1):
            at = np.arange(len(chosen)), chosen
            is_expected_number = ~self.differs[at] & _is_number(self.expected[at])
            is_idle = is_expected_number | (self.observed[at] == self.expected[at])
            shares = (self.contributions[at] / np.maximum(self.scores, 1e-300)).round(4)
            columns[f"column_{place}"] = np.where(is_idle, "", self.names[at])
            columns[f"share_{place}"] = np.where(is_idle, np.nan, shares)
            columns[f"observed_{place}"] = np.where(is_idle, "", self.observed[at])
            columns[f"expected_{place}"] = np.where(is_idle, "", self.expected[at])
        return columns

    def in_words(self, unreadable_as: np.ndarray, units: dict[str, str], gaps: pd.DataFrame) -> list[str]:
        """A sentence a row.

        Args:
            unreadable_as: What each cell that could not be read should have been, and otherwise "".
            units: By column. Under "%", 0.05 is shown as 5%.
            gaps: For each column of dates that follows another, how long after it each date is.
        """
        observed = self.observed.copy()
        for name, gap in gaps.items():
            column = list(self.names[0]).index(name)
            is_shown = (observed[:, column] != "") & (unreadable_as[:, column] == "")
            observed[is_shown, column] += " (" + gap.to_numpy(dtype=object)[is_shown] + ")"

        sentences = []
        for row, columns in enumerate(self.ranked(_MOST_CLAUSES)):
            least = _LEAST_CLAUSE_SHARE * self.contributions[row, columns[0]]
            clauses = []
            for column in columns:
                at, name = (row, column), self.names[row, column]
                if unreadable_as[at]:
                    clauses.append(f"{name} is {shortened(observed[at])!r}, which is not {unreadable_as[at]}")
                elif self.differs[at] and self.contributions[at] >= least:
                    clauses.append(_clause(name, observed[at], self.expected[at], units.get(name)))
            sentences.append("; ".join(clauses) or "no single cell stands out")
        return sentences


def _clause(name: str, observed: str, expected: str, unit: str | None) -> str:
    if expected == POOLED:  # The model does not know which of those values the similar rows have.
        return f"{name} is {_with_unit(observed, unit)}, which is unusual for rows like this one"
    return f"{name} is {_with_unit(observed, unit)}, where {_with_unit(expected, unit)} was expected"


def _with_unit(cell: str, unit: str | None) -> str:
    if not cell:
        return "blank"
    if unit is None:
        return shortened(cell)
    if unit == "%":
        return f"{100 * float(cell):.12g}%"
    return f"{cell} {unit}"


def explained_rows(encoder: TableEncoder) -> int:
    """How many rows to explain at a time."""
    return max(1, _EXPLAINED_CELLS // sum(column.width for column in encoder.used))


def _is_number(text: np.ndarray) -> np.ndarray:
    return pd.notna(pd.to_numeric(text, errors="coerce"))


def _as_shown(table: pd.DataFrame, digits: int) -> np.ndarray:
    def number(value: float) -> str:
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"

    def shown(cells: pd.Series) -> pd.Series:
        text = cells.map(number) if cells.dtype.kind == "f" else cells.astype("str")
        if holds_times(cells):
            text = text.str.removeprefix(f"{EPOCH:%Y-%m-%d} ").str.removesuffix(" 00:00:00")
        return text.where(cells.notna(), "")

    return np.column_stack([shown(cells).to_numpy(dtype=object) for _, cells in table.items()])
