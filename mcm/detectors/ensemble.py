"""A fitted detector: trained networks, each with its own scaling, and members that use neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcm.detectors.bulk import Bulk
from mcm.detectors.neighbours import Neighbours
from mcm.detectors.scaling import AnyScaler
from mcm.hardware import denormals_flushed
from mcm.model.network import Network
from mcm.tables.rounding import KnownValues

_BLOCK_CELLS = 2**20
TINY_SCORE = 1e-12


@dataclass
class NetworkScorer:
    scaler: AnyScaler
    network: Network  # A stack of one
    typical_score: float = 1.0  # Of normal rows; puts members on one scale
    scaler_shows_rows: bool = False  # Then it is saved with the training rows.

    def score(self, rows: np.ndarray) -> np.ndarray:
        return self.network.score(self.scaler.transform(rows))[0].astype(float) / self.typical_score


def geometric_mean(scores: list[np.ndarray]) -> np.ndarray:
    return np.exp(np.mean(np.log(np.maximum(scores, TINY_SCORE)), axis=0))


@dataclass
class Ensemble:
    """The networks cast one vote, their geometric mean, and each of `neighbours` one. The score is the mean.

    With `bulk`, a row is odd if it is so locally, as a slip is, or if it lies far out, as a clump does.
    """

    parts: list[NetworkScorer]
    neighbours: Neighbours | None = None
    bulk: Bulk | None = None
    undoes_rounding: bool = True  # Older formats undo only float32's, so that their scores stay.

    def score(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B,). Rows stream through in blocks."""
        scores = np.empty(len(rows))
        block_rows = max(1, _BLOCK_CELLS // rows.shape[1])
        for start in range(0, len(rows), block_rows):
            block = slice(start, start + block_rows)
            scores[block] = self.votes(rows[block]).mean(axis=1)
            if self.bulk is not None:
                scores[block] = self.bulk.blend(scores[block], self.bulk.scores(rows[block])).sum(axis=1)
        return scores

    def votes(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, votes), the networks' last."""
        votes = []
        if self.neighbours is not None:
            votes.append(self.neighbours.scores(rows))
        if self.parts:
            with denormals_flushed():
                votes.append(geometric_mean([part.score(rows) for part in self.parts]))
        return np.column_stack(votes)

    def restored(self, rows: np.ndarray) -> np.ndarray:
        """New rows (B, D), in which a cell that differs from a known value only by rounding is that value."""
        blocks = np.array_split(rows, 1 + rows.size // _BLOCK_CELLS)
        return np.vstack(
            [self._known_values.restored(block, after_arithmetic=self.undoes_rounding) for block in blocks]
        )

    @property
    def kept_rows(self) -> np.ndarray | None:
        return None if self.neighbours is None else self.neighbours.rows

    @cached_property
    def _known_values(self) -> KnownValues:
        if self.kept_rows is not None:
            return KnownValues(self.kept_rows)
        return KnownValues(np.vstack([part.scaler.landmarks for part in self.parts]))

    def to(self, device: str) -> "Ensemble":
        """Neighbours are always found on the CPU."""
        moved = [replace(part, network=part.network.member(0, device)) for part in self.parts]
        return replace(self, parts=moved)
