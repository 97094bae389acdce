"""The one exception for mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the cure."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with its near matches or else the valid names."""
    names = list(known)
    near = get_close_matches(str(name).lower(), names, n=3)
    cure = f"Did you mean {' or '.join(near)}?" if near else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {cure}")
