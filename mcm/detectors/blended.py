"""A fitted blend: several detectors, whose scores are put on one scale and averaged with weights."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mcm.detectors.classical import Classical
from mcm.detectors.ensemble import Ensemble
from mcm.detectors.tails import Tail


@dataclass(frozen=True)
class Member:
    method: str
    model: Ensemble | Classical
    weight: float
    tail: Tail | None = None  # A lone member needs none.

    def term(self, scores: np.ndarray) -> np.ndarray:
        """What these scores of its own add to the blend's."""
        return self.weight * (scores if self.tail is None else self.tail(scores))

    @property
    def rows(self) -> np.ndarray | None:
        """The training rows that it keeps."""
        return self.model.rows if isinstance(self.model, Classical) else self.model.kept_rows


@dataclass
class Blended(Ensemble):
    """`parts` are the networks of all members."""

    members: list[Member] = field(default_factory=list)

    @classmethod
    def of(cls, members: list[Member]) -> Self:
        ensembles = [member.model for member in members if isinstance(member.model, Ensemble)]
        return cls([part for ensemble in ensembles for part in ensemble.parts], members=members)

    def calibrated(self, normal_votes: np.ndarray) -> Self:
        """With the scale that the `votes` of held-out normal rows give each member."""
        if len(self.members) == 1:
            return self
        tails = map(Tail.fit, normal_votes.T)
        return self.of([replace(member, tail=tail) for member, tail in zip(self.members, tails, strict=True)])

    def votes(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, members): each member's own scores."""
        return np.column_stack([member.model.score(rows) for member in self.members])

    def blend(self, votes: np.ndarray) -> np.ndarray:
        return np.sum([member.term(own) for member, own in zip(self.members, votes.T, strict=True)], axis=0)

    def score(self, rows: np.ndarray) -> np.ndarray:
        return self.blend(self.votes(rows))

    @property
    def kept_rows(self) -> np.ndarray | None:
        return max((one.rows for one in self.members if one.rows is not None), key=len, default=None)

    def to(self, device: str) -> Self:
        moved = [
            replace(member, model=member.model.to(device)) if isinstance(member.model, Ensemble) else member
            for member in self.members
        ]
        return self.of(moved)
