"""Four classical detectors as members of a blend. scikit-learn fits them, and plain arrays hold the result.

Each ranks rows as PyOD's detector of the same name does, with scores that are never negative.
Axes: B rows, N training rows, K neighbours, D features, T trees.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import OneClassSVM

from mcm.detectors.scaling import fit_scaler
from mcm.detectors.space import Space

Arrays = dict[str, np.ndarray]
_BLOCK_ROWS = 1_024
_EXPLAINING_ROWS = 5


class Classical(ABC):
    """A fitted detector, behind its scaling.

    Args:
        rows: The training rows (N, D), unscaled.
        params: `scaling`, and the method's own.
        seed: For what the method draws.
        learnt: What an earlier fit to the same rows has learnt. Without it, the detector is fitted.
    """

    def __init__(
        self, rows: np.ndarray, params: dict[str, Any], seed: int, learnt: Arrays | None = None
    ) -> None:
        self.rows, self.params, self.seed = rows, params, seed
        self._scaler = fit_scaler(params["scaling"], rows)
        self._scaled = self._scaler.transform(rows, dtype=float)
        self.learnt = self._learn() if learnt is None else learnt

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.rows, self.params, self.seed, self.learnt)

    @abstractmethod
    def _learn(self) -> Arrays: ...

    @abstractmethod
    def _score(self, scaled: np.ndarray) -> np.ndarray: ...

    def score(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS)
        return np.concatenate([self._score(self._scaler.transform(block, dtype=float)) for block in blocks])

    def squared_gaps(self, rows: np.ndarray) -> np.ndarray:
        """(B, D): how far each cell is from the nearest training rows, under this detector's scaling."""
        scaled = self._scaler.transform(rows, dtype=float)
        _, nearest = self._nearest(scaled, _EXPLAINING_ROWS)
        return np.square(self._scaled[nearest] - scaled[:, None]).mean(axis=1)

    @cached_property
    def space(self) -> Space:
        return Space(self._scaler, self.rows)

    @cached_property
    def _search(self) -> NearestNeighbors:
        return NearestNeighbors().fit(self._scaled)

    def _nearest(self, scaled: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and positions (B, K). A training row is not its own neighbour, or none would be odd."""
        count = min(count, len(self.rows) - 1)
        distances, positions = self._search.kneighbors(scaled, count + 1)
        is_itself = (self._scaled[positions[:, 0]] == scaled).all(axis=1)
        kept = np.arange(count) + is_itself[:, None]
        return np.take_along_axis(distances, kept, axis=1), np.take_along_axis(positions, kept, axis=1)


class Knn(Classical):
    def _learn(self) -> Arrays:
        return {}

    def _score(self, scaled: np.ndarray) -> np.ndarray:
        distances, _ = self._nearest(scaled, self.params["n_neighbors"])
        summary: Any = {"mean": np.mean, "largest": np.max, "median": np.median}[self.params["method"]]
        return summary(distances, axis=1)


class Lof(Classical):
    def _learn(self) -> Arrays:
        distances, nearest = self._nearest(self._scaled, self.params["n_neighbors"])
        radii = distances[:, -1]
        return {"radii": radii, "densities": _densities(distances, radii[nearest])}

    def _score(self, scaled: np.ndarray) -> np.ndarray:
        distances, nearest = self._nearest(scaled, self.params["n_neighbors"])
        own = _densities(distances, self.learnt["radii"][nearest])
        return self.learnt["densities"][nearest].mean(axis=1) / own


def _densities(distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(B, K), (B, K) -> (B,). The small term is scikit-learn's, for rows that have K copies."""
    return 1 / (np.maximum(distances, radii).mean(axis=1) + 1e-10)


class Ocsvm(Classical):
    @property
    def _gamma(self) -> float:
        return self.params["gamma_factor"] / self.rows.shape[1]

    def _learn(self) -> Arrays:
        machine = OneClassSVM(nu=self.params["nu"], gamma=self._gamma).fit(self._scaled)
        # Summing to 1, they give scores that do not grow with the number of rows.
        return {"support": machine.support_, "shares": machine.dual_coef_[0] / machine.dual_coef_.sum()}

    def _score(self, scaled: np.ndarray) -> np.ndarray:
        similarities = rbf_kernel(scaled, self._scaled[self.learnt["support"]], gamma=self._gamma)
        return np.maximum(1 - similarities @ self.learnt["shares"], 0)


class Iforest(Classical):
    """All trees' nodes lie in one list. A leaf leads to itself, and knows how long a path to it counts as."""

    def _learn(self) -> Arrays:
        n_rows, n_features = self.rows.shape
        forest = IsolationForest(
            n_estimators=self.params["n_estimators"],
            max_samples=min(self.params["max_samples"], n_rows),
            max_features=self.params["max_features"],
            random_state=self.seed,
        ).fit(self._scaled)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children, features, lengths = [], [], []
        for tree, root, drawn in zip(trees, roots, forest.estimators_features_, strict=True):
            is_leaf = tree.children_left < 0
            own = np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right])
            children.append(root + own.T)
            seen = drawn if len(drawn) < n_features else np.arange(n_features)
            features.append(seen[np.where(is_leaf, 0, tree.feature)])
            lengths.append(tree.compute_node_depths() - 1 + _mean_path(tree.n_node_samples))
        return {
            "roots": roots,
            "children": np.vstack(children),
            "features": np.concatenate(features),
            "thresholds": np.concatenate([tree.threshold for tree in trees]),
            "lengths": np.concatenate(lengths) / _mean_path(np.array(forest.max_samples_)),
            "depth": np.array([max(tree.max_depth for tree in trees)]),
        }

    def _score(self, scaled: np.ndarray) -> np.ndarray:
        forest, cells = self.learnt, scaled.astype(np.float32)  # The trees were grown on float32.
        nodes = np.tile(forest["roots"], (len(cells), 1))  # (B, T)
        for _ in range(forest["depth"][0]):
            goes_right = (
                np.take_along_axis(cells, forest["features"][nodes], axis=1) > forest["thresholds"][nodes]
            )
            nodes = forest["children"][nodes, goes_right.astype(int)]
        return 2 ** -forest["lengths"][nodes].mean(axis=1)


def _mean_path(n_rows: np.ndarray) -> np.ndarray:
    """How many more cuts would isolate a row among so many, on average (Liu et al., 2008)."""
    many = np.maximum(n_rows, 2)
    return np.where(n_rows > 2, 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many, n_rows - 1)


CLASSICAL: dict[str, type[Classical]] = {"knn": Knn, "lof": Lof, "ocsvm": Ocsvm, "iforest": Iforest}
