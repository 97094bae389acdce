import numpy as np

from .distances import nearest
from .views import random_views


class Ours:
    """Distances to neighbours in random views of the columns. The worst view counts most."""

    def __init__(self, k: int = 5, n_views: int = 8, worst_view: bool = True, seed: int = 0) -> None:
        self.k, self.n_views, self.worst_view, self.seed = k, n_views, worst_view, seed

    def fit(self, X: np.ndarray) -> None:
        self.known, self.views = X, random_views(X.shape[1], self.n_views, self.seed)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        by_view = np.array([nearest(X[:, view], self.known[:, view], self.k) for view in self.views])
        return by_view.max(axis=0) if self.worst_view else by_view.mean(axis=0)
