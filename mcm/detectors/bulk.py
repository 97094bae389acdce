"""Members that measure how far a row lies from the bulk of the training rows, for when some are anomalies.

Anomalies come in clumps, so their nearest neighbours vouch for them. The bulk is what is left of a sample
once its most remote rows are trimmed away.

Axes: B rows, N rows of the sample, K neighbours, D features, M members.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from mcm.detectors.compiled import map_blocks
from mcm.detectors.flags import MixedScaler, find_flags, mixed_scalers
from mcm.detectors.neighbours import Neighbours, split_over_features
from mcm.detectors.space import N_NEIGHBOURS, Scaling, Space, block_rows

_SAMPLE_ROWS = 2_000
_TRIMMED_SHARE = 0.15
_ROUNDS = 4
_WIDE_SHARE = 0.1
_RADIUS_SHARE = 1 / 12
_COMPANY_ROWS = 10
_RIDGE = 0.03
_LEAST = 1e-6
_LEAST_TYPICAL_SHARE = 0.25
_LOCAL_DISCOUNT = 1.75

_SUSPECT_SHARE = 0.06
# Of the remoteness and the reliance, beside the neighbours' score. docs/automcm.md says how they were chosen.
_REMOTENESS_WEIGHT, _RELIANCE_WEIGHT = 1.75, 0.5
_TINY = 1e-30

_FEWEST_JUDGED_ROWS, _MOST_JUDGED_ROWS = 100, 1_000
_CLUMP_GAP = 2.0


def _radii(space: Space, scaled: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances (B,) to the `count`-th nearest row, and the positions (B, K) of the rows up to it."""
    found = space.neighbours(scaled, max(1, count))
    return np.linalg.norm(space.scaled[found[:, -1]] - scaled, axis=1).astype(float), found


def _wide_radii(scaler: Scaling, rows: np.ndarray) -> np.ndarray:
    """How far each row is from a tenth of the rows, which no clump of a few in a hundred fills."""
    space = Space(scaler, rows)
    return _radii(space, space.scaled, int(_WIDE_SHARE * len(rows)))[0]


def _scalers(rows: np.ndarray, is_flag: np.ndarray) -> dict[str, Scaling]:
    """Flags weigh nothing here: a minority category is far from the bulk, but is no anomaly for that."""
    scalers = mixed_scalers(rows, is_flag)
    for name, scaler in scalers.items():
        if isinstance(scaler, MixedScaler):
            scalers[name] = replace(scaler, weights=np.zeros_like(scaler.weights))
    return scalers


class _Core:
    """The trusted rows under ranks, with the two members that need no others."""

    def __init__(self, trusted: np.ndarray, is_flag: np.ndarray) -> None:
        self.space = Space(_scalers(trusted, is_flag)["ranks"], trusted)
        self._count = min(N_NEIGHBOURS, round(_RADIUS_SHARE * len(trusted)))
        self._centre = self.space.scaled.mean(axis=0, dtype=float)
        _, singular, self._axes = np.linalg.svd(self.space.scaled - self._centre, full_matrices=False)
        variances = singular**2 / len(trusted)
        ridge = _RIDGE * variances.sum() / max(1, np.count_nonzero(~is_flag)) + _LEAST
        self._shrinking = 1 - np.sqrt(ridge / (variances + ridge))

    def errors(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The radius and the ellipsoid's distance (B, 2), the neighbours (B, K), the whitened rows (B, D)."""
        radii, found = _radii(self.space, scaled, self._count)
        centred = (scaled - self._centre)[:, None]  # One product per row, so that the batch moves no digit
        whitened = (centred - (centred @ self._axes.T * self._shrinking) @ self._axes)[:, 0]
        return np.column_stack([radii, np.linalg.norm(whitened, axis=1)]), found, whitened


def _most_central(remoteness: np.ndarray, trimmed_share: float = _TRIMMED_SHARE) -> np.ndarray:
    is_trusted = np.ones(len(remoteness), dtype=bool)
    n_trimmed = int(trimmed_share * len(remoteness))
    is_trusted[np.argsort(-remoteness, kind="stable")[:n_trimmed]] = False
    return is_trusted


class Bulk:
    """For rows that are known to be dirty. The members are `radius`, `ellipsoid` and `company`.

    Args:
        rows: A sample of the training rows (N, D).
        is_trusted: Which of them (N,) form the bulk.
        typical: The mean errors of `radius` and `ellipsoid` on the trusted rows (2,).
        remoteness: The mean of those two members' scores, for each row of the sample (N,).
    """

    members = [("ranks", "radius"), ("ranks", "ellipsoid"), ("ranks", "company")]

    def __init__(
        self, rows: np.ndarray, is_trusted: np.ndarray, typical: np.ndarray, remoteness: np.ndarray
    ) -> None:
        self.rows = rows
        self.is_trusted = is_trusted
        self.typical = typical
        self.remoteness = remoteness
        self._core = _Core(rows[is_trusted], find_flags(rows))
        self._sample = Space(self._core.space.scaler, rows)

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """`rows` are in random order."""
        rows = rows[:_SAMPLE_ROWS]
        is_flag = find_flags(rows)
        remoteness = np.ones(len(rows))
        for scaler in _scalers(rows, is_flag).values():
            remoteness *= _wide_radii(scaler, rows)
        for _ in range(_ROUNDS):
            is_trusted = _most_central(remoteness)
            core = _Core(rows[is_trusted], is_flag)
            errors = core.errors(core.space.scaler.transform(rows))[0]
            # Trusted rows that repeat exactly have no error, which would make any other score boundless.
            least = _LEAST_TYPICAL_SHARE * errors.mean(axis=0) + _LEAST
            typical = np.maximum(errors[is_trusted].mean(axis=0), least)
            remoteness = (errors / typical).mean(axis=1)
        return cls(rows, is_trusted, typical, remoteness)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The constructor's arguments. All else follows from them."""
        return {
            "rows": self.rows,
            "is_trusted": self.is_trusted,
            "typical": self.typical,
            "remoteness": self.remoteness,
        }

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        return type(self), tuple(self.arrays.values())

    @property
    def space(self) -> Space:
        """The trusted rows."""
        return self._core.space

    def trusts(self, rows: np.ndarray) -> np.ndarray:
        """Which of the training `rows` are taken to be normal."""
        return _most_central(self.remoteness_of(rows))

    def remoteness_of(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B,): the mean of `radius`, `ellipsoid` and `company`."""
        return self.scores(rows)[:, : len(Bulk.members)].mean(axis=1)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, M)"""
        blocks = map_blocks(lambda block: self._measure(rows[block])[0], len(rows), block_rows(rows.shape[1]))
        return np.vstack(blocks)

    def blend(self, local: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The terms (B, 1 + M) that add up to a row's score: of its neighbours' score (B,), then of `scores`.

        The larger side gives all of it. In a long tail the two rise together, and the bulk should decide. A
        row that is odd only among its neighbours, as a slip of the pen makes it, gains on the bulk.
        """
        remoteness = scores.mean(axis=1)
        local = local / _LOCAL_DISCOUNT * np.sqrt(local / np.maximum(remoteness, 1))
        is_remote = remoteness > local
        of_members = np.where(is_remote[:, None], scores / len(self.members), 0)
        return np.column_stack([np.where(is_remote, 0, local), of_members])

    def contributions(self, rows: np.ndarray, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `blend` gives (B, 1 + M), and the sum of the members' terms split over the features (B, D)."""

        def contribute(block: slice) -> tuple[np.ndarray, np.ndarray]:
            scores, found, whitened = self._measure(rows[block])
            terms = self.blend(local[block], scores)
            offsets = self.space.scaled[found] - self.space.scaler.transform(rows[block])[:, None]
            from_bulk = np.square(offsets, dtype=float).mean(axis=1)
            weights = [np.square(whitened) if name == "ellipsoid" else from_bulk for _, name in self.members]
            return terms, split_over_features(terms[:, 1:], np.stack(weights, axis=1) + _LEAST**2)

        terms, by_feature = zip(*map_blocks(contribute, len(rows), block_rows(rows.shape[1])), strict=True)
        return np.vstack(terms), np.vstack(by_feature)

    def _measure(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores (B, M), the trusted neighbours (B, K), and the whitened rows (B, D)."""
        scaled = self.space.scaler.transform(rows)
        errors, found, whitened = self._core.errors(scaled)
        company = self._sample.neighbours(scaled, _COMPANY_ROWS)
        inherited = [
            np.exp(np.log(np.maximum(trait[company], _LEAST)).mean(axis=1)) for trait in self._traits()
        ]
        return np.column_stack([errors / self.typical, *inherited]), found, whitened

    def _traits(self) -> list[np.ndarray]:
        """What a row takes on from the nearest rows of the sample, each (N,), by a geometric mean."""
        return [self.remoteness]


def _in_units_of_cut(remoteness: np.ndarray) -> np.ndarray:
    return remoteness / (np.quantile(remoteness, 1 - _SUSPECT_SHARE) + _LEAST)


class DoubtedBulk(Bulk):
    """For rows that may be clean or dirty. The neighbours lead, and the bulk adds to their score.

    A fourth member, `reliance`, tells a clump from a long tail. A row in a tail is about as odd with the most
    remote rows as without them, whereas a row in a clump is ordinary only as long as they vouch for it.

    Args:
        reliance: For each row of the sample (N,), the factor by which its score rises without those rows.
    """

    members = [*Bulk.members, ("both", "reliance")]

    def __init__(
        self,
        rows: np.ndarray,
        is_trusted: np.ndarray,
        typical: np.ndarray,
        remoteness: np.ndarray,
        reliance: np.ndarray,
    ) -> None:
        super().__init__(rows, is_trusted, typical, remoteness)
        self.reliance = reliance

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        bulk = Bulk.fit(rows)
        sample = bulk.rows
        # Ranks forget how far out a clump lies in a single column, as repeats of 999999 do. Min-max does not.
        by_distance = _wide_radii(_scalers(sample, find_flags(sample))["minmax"], sample)
        suspicion = np.maximum(_in_units_of_cut(bulk.remoteness_of(sample)), _in_units_of_cut(by_distance))
        unsuspected = sample[_most_central(suspicion, _SUSPECT_SHARE)]
        with_suspects = Neighbours.fit(sample).scores(sample).mean(axis=1)
        without_suspects = Neighbours.fit(unsuspected).scores(sample).mean(axis=1)
        # 1 is a typical score. Adding it keeps rows that repeat, and so score 0, from a boundless factor.
        return cls(**bulk.arrays, reliance=(without_suspects + 1) / (with_suspects + 1))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays | {"reliance": self.reliance}

    def trusts(self, rows: np.ndarray) -> np.ndarray:
        return _most_central(self.remoteness_of(rows), _SUSPECT_SHARE)

    def blend(self, local: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The score is the root of a sum of squares, and each term has the share of its square.

        Remoteness counts by its logarithm, or a long tail of normal rows would drown every slip.
        """
        remote, reliance = scores[:, :-1], scores[:, -1]
        remoteness = _REMOTENESS_WEIGHT * np.log(np.maximum(remote.mean(axis=1), 1))
        remote_shares = remote / (remote.sum(axis=1, keepdims=True) + _TINY)
        squares = np.column_stack(
            [local**2, remote_shares * remoteness[:, None] ** 2, (_RELIANCE_WEIGHT * reliance) ** 2]
        )
        return squares / np.sqrt(squares.sum(axis=1, keepdims=True) + _TINY)

    def _traits(self) -> list[np.ndarray]:
        return [self.remoteness, self.reliance]


def clumped_share(rows: np.ndarray) -> float:
    """The share of `rows`, which are in random order, that lie in clumps far out. It is 0 for too few rows.

    A long tail thins out gradually. Before a clump, `company` doubles within a twentieth of the rows.
    """
    if len(rows) < _FEWEST_JUDGED_ROWS:
        return 0.0
    sample = rows[:_MOST_JUDGED_ROWS]
    company = Bulk.fit(sample).scores(sample)[:, -1]
    shares = np.arange(0.06, _TRIMMED_SHARE, 0.01)
    inner = np.quantile(company, 1 - shares)
    outer = np.quantile(company, 1 - shares + 0.05)
    is_gap = outer > _CLUMP_GAP * inner
    if not is_gap.any():
        return 0.0
    return float(np.mean(company > _CLUMP_GAP * inner[is_gap].min()))
