import numpy as np


def random_views(n_features: int, n_views: int, seed: int) -> list[np.ndarray]:
    """Each view is a random half of the columns."""
    generator = np.random.default_rng(seed)
    return [generator.permutation(n_features)[: max(1, n_features // 2)] for _ in range(n_views)]
