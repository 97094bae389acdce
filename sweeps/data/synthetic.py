"""Four kinds of synthetic anomaly, after ADBench (Han et al., 2022). Both classes are generated."""

import copy
import warnings
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from mcm.errors import InputError
from sweeps.data.loading import stacked
from sweeps.data.sources import Dataset
from sweeps.fits import SYNTHETIC_ANOMALIES, SYNTHETIC_NORMALS

STRETCH = 5.0
GLOBAL_MARGIN = 1.1
_MOST_ROWS = 10_000
_MOST_COMPONENTS = 9
_MOST_VINE_COLUMNS = 50
_VINE_TREES = 3
_MARGINAL_DRAWS = 50_000


def require_libraries(anomaly_type: str) -> None:
    """Raise `InputError` if anomalies of that type need an optional library that is not installed."""
    if anomaly_type == "dependency" and find_spec("pyvinecopulib") is None:
        raise InputError(
            "Synthetic anomalies of the type dependency, as in the study anomaly-types, need an optional "
            "library. Run `pip install pyvinecopulib`, or leave that type out of the study's anomaly_types."
        )


def synthesise(real_normals: np.ndarray, anomaly_type: str, seed: int) -> Dataset:
    """Normals that resemble the real ones, and anomalies of one type.

    Args:
        real_normals: Unscaled rows, (N, D).
        anomaly_type: local, cluster, dependency or global.
        seed: Decides every random draw.
    """
    require_libraries(anomaly_type)
    generator = np.random.default_rng(seed)
    rows = real_normals[generator.permutation(len(real_normals))[:_MOST_ROWS]].astype(float)
    if anomaly_type == "dependency":
        return _dependency(rows, generator)
    mixture = _best_mixture(rows, seed)
    normals = _sample(mixture, SYNTHETIC_NORMALS, generator)
    if anomaly_type == "global":
        ends = GLOBAL_MARGIN * normals.min(axis=0), GLOBAL_MARGIN * normals.max(axis=0)
        return stacked(normals, generator.uniform(*ends, size=(SYNTHETIC_ANOMALIES, rows.shape[1])))
    stretched = copy.deepcopy(mixture)
    if anomaly_type == "local":
        stretched.covariances_ *= STRETCH
    else:
        stretched.means_ *= STRETCH
    return stacked(normals, _sample(stretched, SYNTHETIC_ANOMALIES, generator))


def _best_mixture(rows: np.ndarray, seed: int) -> GaussianMixture:
    sizes = range(1, min(_MOST_COMPONENTS, len(rows)) + 1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixtures = [GaussianMixture(size, random_state=seed).fit(rows) for size in sizes]
    return min(mixtures, key=lambda mixture: mixture.bic(rows))


def _sample(mixture: GaussianMixture, n_rows: int, generator: np.random.Generator) -> np.ndarray:
    """In random order and from a running stream; `GaussianMixture.sample` gives neither."""
    components = generator.choice(mixture.n_components, size=n_rows, p=mixture.weights_)
    rows = generator.normal(size=(n_rows, mixture.means_.shape[1]))
    for component, root in enumerate(np.linalg.cholesky(mixture.covariances_)):
        chosen = components == component
        rows[chosen] = mixture.means_[component] + rows[chosen] @ root.T
    return rows


def _dependency(rows: np.ndarray, generator: np.random.Generator) -> Dataset:
    """Normals from a vine copula, anomalies from independent columns, through the same marginals."""
    import pyvinecopulib as vines  # Takes seconds to import.

    rows = rows[:, np.sort(generator.permutation(rows.shape[1])[:_MOST_VINE_COLUMNS])]
    n_rows, n_features = rows.shape
    # Ties are broken at random, as a copula needs continuous ranks.
    ranks = np.lexsort((generator.random(rows.shape), rows), axis=0).argsort(axis=0)
    families = [
        getattr(vines.BicopFamily, name) for name in ("indep", "gaussian", "clayton", "gumbel", "frank")
    ]
    controls = vines.FitControlsVinecop(family_set=families, parametric_method="itau", trunc_lvl=_VINE_TREES)
    vine = vines.Vinecop.from_data(np.asfortranarray((ranks + 1) / (n_rows + 1)), controls)
    dependent = vine.inverse_rosenblatt(np.asfortranarray(generator.random((SYNTHETIC_NORMALS, n_features))))
    quantiles = _smoothed_quantiles(rows, generator)
    return stacked(quantiles(dependent), quantiles(generator.random((SYNTHETIC_ANOMALIES, n_features))))


def _smoothed_quantiles(
    rows: np.ndarray, generator: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """The quantile function of each column's Gaussian KDE, with Scott's bandwidth."""
    bandwidths = rows.std(axis=0, ddof=1) * len(rows) ** -0.2
    draws = rows[generator.integers(len(rows), size=_MARGINAL_DRAWS)]
    draws = np.sort(draws + bandwidths * generator.normal(size=draws.shape), axis=0)
    return lambda uniform: np.take_along_axis(
        draws, (uniform * (_MARGINAL_DRAWS - 1)).round().astype(int), axis=0
    )
