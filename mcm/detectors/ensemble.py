"""A fitted detector: one or more trained members, each with its own scaling."""

from dataclasses import dataclass

import numpy as np

from mcm.detectors.scaling import Scaler
from mcm.hardware import denormals_flushed
from mcm.model.network import Network

_BLOCK_CELLS = 2**20
TINY_SCORE = 1e-12


@dataclass
class NetworkScorer:
    scaler: Scaler
    network: Network  # A stack of one
    typical_score: float = 1.0  # Of normal rows; puts members on one scale

    def score(self, rows: np.ndarray) -> np.ndarray:
        return self.network.score(self.scaler.transform(rows))[0].astype(float) / self.typical_score


@dataclass
class Ensemble:
    parts: list[NetworkScorer]

    def score(self, rows: np.ndarray) -> np.ndarray:
        """The geometric mean of the members' scores: (B, D) -> (B,). Rows stream through in blocks."""
        scores = np.empty(len(rows))
        block_rows = max(1, _BLOCK_CELLS // rows.shape[1])
        with denormals_flushed():
            for start in range(0, len(rows), block_rows):
                block = rows[start : start + block_rows]
                logs = [np.log(np.maximum(part.score(block), TINY_SCORE)) for part in self.parts]
                scores[start : start + block_rows] = np.exp(np.mean(logs, axis=0))
        return scores

    def to(self, device: str) -> "Ensemble":
        return Ensemble(
            [NetworkScorer(p.scaler, p.network.member(0, device), p.typical_score) for p in self.parts]
        )
