"""Users' subclasses of the detectors: a threshold for their own scores, and their name in a model file."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from mcm.detectors.copies import find_originals
from mcm.errors import InputError

Json = dict[str, Any]


def is_ours(defined: type | Callable[..., Any]) -> bool:
    return defined.__module__.startswith("mcm.detectors.")


def built_in_class(cls: type) -> Any:
    """`MCM` or `AutoMCM`, also for a user's subclass of one."""
    return next(filter(is_ours, cls.__mro__))


def _own_methods(cls: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Those that the user wrote, by name."""
    for parent in cls.__mro__:
        if parent not in built_in_class(cls).__mro__:
            for name, member in sorted(vars(parent).items()):
                # A function that wraps the built-in `fit` has that function's module.
                if inspect.isfunction(member) and not is_ours(member):
                    yield name, member


def changes_scores(cls: type) -> bool:
    """Whether it overrides a method, and so may score otherwise than the class that it extends."""
    return any(hasattr(built_in_class(cls), name) for name, _ in _own_methods(cls) if name != "__init__")


def calibrated(own_fit: Callable[..., Any]) -> Callable[..., Any]:
    """A subclass's `fit`, followed by setting the threshold on the scores of its `decision_function`.

    The built-in `fit` cannot do that. It may be handed rows that the subclass has changed, and it may run
    before the subclass has learnt what its score needs.
    """

    @wraps(own_fit)
    def fit(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if model._is_in_own_fit:
            return own_fit(model, X, *arguments, **options)
        unfitted = deepcopy(model) if model.calibration == "held-out" else model

        def fit_only(detector: Any, positions: np.ndarray | slice) -> Any:
            def part(value: Any) -> Any:
                return _rows_at(value, positions) if np.shape(value)[:1] == (len(X),) else value

            detector._is_in_own_fit = True
            try:
                named = {name: part(value) for name, value in options.items()}
                return own_fit(detector, part(X), *map(part, arguments), **named)
            finally:
                del detector._is_in_own_fit

        def scores_of(detector: Any, positions: np.ndarray | slice) -> np.ndarray:
            return np.asarray(detector.decision_function(_rows_at(X, positions)), dtype=float).ravel()

        def score_fold(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            twin = deepcopy(unfitted)
            twin._whole = model
            fit_only(twin, training)
            return scores_of(twin, held_out)

        result = fit_only(model, slice(None))
        if hasattr(model, "ensemble_"):  # Otherwise it never called the built-in `fit`.
            model.decision_scores_ = scores_of(model, slice(options.get("max_scored")))
            cells = X if isinstance(X, pd.DataFrame) else np.reshape(np.asarray(X), (len(X), -1))
            model._calibrate(score_fold, lambda: find_originals(cells))
        return result

    return fit


def _rows_at(table: Any, positions: np.ndarray | slice) -> Any:
    """A copy, since the subclass may change rows in place."""
    return deepcopy(_safe_indexing(table, positions))


def identity(cls: type) -> Json:
    """How a model file names a subclass. It holds no code."""
    return {"name": cls.__name__, "digest": _digest(cls), "changes_scores": changes_scores(cls)}


def _digest(cls: type) -> str | None:
    """Of the source of its methods, without comments and layout. None if Python has not kept that source."""
    digest = hashlib.sha256()
    for _, method in _own_methods(cls):
        try:
            source = ast.parse(textwrap.dedent(inspect.getsource(method)))
        except (OSError, SyntaxError):
            return None
        digest.update(ast.unparse(source).encode())
    return digest.hexdigest()[:16]


def _descendants(cls: type[Any]) -> Iterator[type]:
    """The class, then its subclasses, the latest first."""
    yield cls
    for child in reversed(cls.__subclasses__()):
        yield from _descendants(child)


def class_to_load(asked: type, built_in: type, saved: Json | None, path: object) -> Any:
    """The class that saved a model. It is looked for among those that the program has defined already.

    Args:
        asked: The class whose `load` was called.
        built_in: The built-in class that the model is, or extends.
        saved: The `identity` of the subclass that saved it, if one did.
        path: The file, for messages.
    """
    if saved is None:
        if changes_scores(asked):
            raise InputError(
                f"{path} holds a plain {built_in.__name__}, whose threshold does not suit the scores of "
                f"{asked.__name__}. Open it with mcm.{built_in.__name__}.load, or fit {asked.__name__} again."
            )
        return built_in
    name = saved["name"]
    family = _descendants(built_in if is_ours(asked) else asked)
    namesakes = [cls for cls in family if cls.__name__ == name and issubclass(cls, built_in)]
    for cls in namesakes:
        digests = {_digest(cls), saved["digest"]}
        if len(digests) == 1 or None in digests:
            return cls
    if not saved["changes_scores"] and not changes_scores(asked):
        return built_in
    if namesakes:
        raise InputError(
            f"The methods of {name} have changed since it saved {path}, so the threshold may not suit its "
            "scores. Open it with the class as it was then, or fit the model again."
        )
    raise needs_subclass(path, name)


def needs_subclass(path: object, name: str) -> InputError:
    return InputError(
        f"{path} was saved by the subclass {name}, and a model file holds no code. In Python, import that "
        f"class and open the model with {name}.load."
    )
