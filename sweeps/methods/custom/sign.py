"""Which way a detector's scores point. Test labels never decide it."""

from typing import Any


def scores_normal_rows_higher(detector: Any) -> bool:
    """As scikit-learn's outlier detectors do, which say so in their tags."""
    from pyod.models.base import BaseDetector
    from sklearn.base import is_outlier_detector
    from sklearn.pipeline import Pipeline

    definers = [kind for kind in type(detector).__mro__ if "decision_function" in vars(kind)]
    are_scikit_learns = [_is_scikit_learns(kind) for kind in definers]  # The one in force comes first.
    if any(are_scikit_learns) and not are_scikit_learns[0]:
        return False  # Overridden, which is how one turns the sign round.
    if isinstance(detector, Pipeline):  # Its tags are its last step's, but so is a PyOD class's sign.
        return scores_normal_rows_higher(detector.steps[-1][1])
    if isinstance(detector, BaseDetector):  # It carries the tag, with the opposite sign.
        return False
    return hasattr(detector, "__sklearn_tags__") and is_outlier_detector(detector)


def _is_scikit_learns(thing: Any) -> bool:
    return str(thing.__module__).startswith("sklearn.")
