"""What the commands on a user's table print."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcm.detectors.base import Detector


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Each once, on standard error, when the command has succeeded. A failure gets its one line alone."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"Warning: {message}", file=sys.stderr)


def _printable(text: str) -> str:
    """Line breaks and terminal codes in the user's text are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    """Two aligned columns."""
    shown = [(_printable(left), _printable(right)) for left, right in pairs]
    width = max((len(left) for left, _ in shown), default=0)
    for left, right in shown:
        print(f"{left:{width}}  {right}")


def print_model(how_made: str, model: "Detector", files: list[Path]) -> None:
    print(f"{how_made} Scores above {model.threshold_:.4g} are flagged. Model: {files[0]}")
    if len(files) == 1:
        return
    kept = model.ensemble_.kept_rows
    if kept is None:
        content, cure = "cells of the training rows", "With the default scaling and masking, MCM needs none."
    else:
        content = f"{len(kept):,} of the training rows"
        cure = "AutoMCM with members=networks needs none, and is less accurate."
    print(
        f"{files[1]} holds {content}, which the model needs. Only you can read it: guard it as you do the "
        f"table. {cure}"
    )
