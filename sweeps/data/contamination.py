"""How many anomalies leave the test rows to contaminate the training rows. It needs only counts."""

from sweeps.data.sources import Source
from sweeps.fits import KNOWN_ANOMALIES, SYNTHETIC_ANOMALIES, SYNTHETIC_NORMALS, SplitSpec

_LEAST_RESERVE = 0.05  # So that studies with shares up to the paper's have one test set


def n_held_out(n_normals: int) -> int:
    """Under the fair protocol: a fifth of the half that is not tested."""
    return max(1, n_normals // 2 // 5)


def n_validation(n_anomalies: int, wanted: int) -> int:
    """Enough stay to test on: three quarters, or half if a study asks for more than the usual number."""
    most = n_anomalies // 2 if wanted > KNOWN_ANOMALIES else n_anomalies // 4
    return min(wanted, max(1, most))


def anomalies_for(share: float, n_training_rows: int) -> int:
    """How many to add to the training rows, so that they make up that share."""
    return round(share * n_training_rows / (1 - share))


def reserve_for(split: SplitSpec, shares: list[float], source: Source) -> float:
    """The share whose anomalies leave the test rows, so that all of a study's `shares` have one test set.

    It is the largest that the dataset can reach. A share beyond that reserves itself, and is skipped.
    """
    if not shares:
        return 0.0
    n_training_rows, n_anomalies = _counts(source, split)
    reachable = [
        reserve
        for reserve in (0.0, _LEAST_RESERVE, *shares)
        if anomalies_for(reserve, n_training_rows) < n_anomalies
    ]
    return max([split.train_contamination, *reachable])


def _counts(source: Source, split: SplitSpec) -> tuple[int, int]:
    """The training rows and the test anomalies, before any are moved."""
    if split.anomaly_type is not None:
        n_normals, n_anomalies = SYNTHETIC_NORMALS, SYNTHETIC_ANOMALIES
    elif split.protocol == "given" and source.train_rows is not None:
        return source.train_rows, source.anomalies - source.train_anomalies
    else:
        n_normals, n_anomalies = source.rows - source.anomalies, source.anomalies
    if split.protocol == "fair":
        known = n_validation(n_anomalies, split.known_anomalies)
        return n_normals // 2 - n_held_out(n_normals), n_anomalies - known
    return n_normals // 2, n_anomalies
