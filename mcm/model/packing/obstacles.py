"""Why a user's code cannot be packed. Each message completes the sentence "It trains alone, since ..."."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mcm.errors import InputError


class CannotPack(Exception):
    """The message is stored and reported, so it never quotes an error of the user's code."""


class HiddenState(CannotPack):
    """Its parameters and buffers are not all that a member is."""


class DiffersBySeed(HiddenState):
    """Members of one seed could still share a pack."""


@contextmanager
def errors_as_obstacles() -> Iterator[None]:
    """Around a packed call. If the fault is the code's own, it will show again when that runs by itself."""
    try:
        yield
    except (CannotPack, InputError, MemoryError, torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:
        raise CannotPack(_in_plain_words(str(error))) from error


def _in_plain_words(message: str) -> str:
    if "data-dependent control flow" in message or ".item()" in message:
        return "it reads a tensor's value in Python, as `if tensor` and `.item()` do"
    if "random operation" in message:
        return "it uses a random function that packs do not supply"
    if "dynamic shape" in message:
        return "a shape depends on values, as in `rows[rows > 0]`, which torch.where would avoid"
    return "torch.vmap cannot run it"
