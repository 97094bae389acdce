"""Keeps a user's code from changing the built-in methods, whose results are stored under their own keys.

It guards against accidents, such as a patch left in place. It is no sandbox.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcm.errors import InputError

_PROTECTED = ("mcm.", "sweeps.methods.")
_ABSENT = object()


@contextmanager
def built_ins_protected() -> Iterator[None]:
    """Undo and refuse what the block changes in the built-in modules, classes and tables."""
    before = [(label, holder, dict(_contents(holder))) for label, holder in _holders()]
    try:
        yield
    except TypeError as error:
        if "'mappingproxy' object does not support item" not in str(error):
            raise
        raise _refusal("a read-only table, such as MASKING_CLASSES") from error
    finally:
        changed = []
        for label, holder, contents in before:
            for name in _changed_names(holder, contents):
                _put_back(holder, name, contents.get(name, _ABSENT))
                changed.append(f"{label}.{name}")
    if changed:
        raise _refusal(changed[0])


def _refusal(changed: str) -> InputError:
    return InputError(
        f"Your code changes {changed}, which would change the built-in methods' results too. "
        "Leave it as it is, and name your part with masking, diversity or extra_loss=file.py:Name."
    )


def _holders() -> Iterator[tuple[str, Any]]:
    """The protected modules that are loaded, with their classes and their constant tables."""
    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith(_PROTECTED):
            continue
        yield module_name, module
        for name, value in vars(module).items():
            is_own_class = isinstance(value, type) and value.__module__ == module_name
            if is_own_class or (name.isupper() and isinstance(value, dict)):
                yield f"{module_name}.{name}", value


def _contents(holder: Any) -> Any:
    return holder if isinstance(holder, dict) else vars(holder)


def _changed_names(holder: Any, before: dict[Any, Any]) -> list[Any]:
    now = _contents(holder)
    changed = [name for name, value in before.items() if now.get(name, _ABSENT) is not value]
    # A module gains names as its submodules are imported, and a class some as it is pickled.
    if isinstance(holder, type | dict):
        changed += [name for name in now if name not in before and not str(name).startswith("__")]
    return changed


def _put_back(holder: Any, name: Any, value: Any) -> None:
    if isinstance(holder, dict):
        if value is _ABSENT:
            del holder[name]
        else:
            holder[name] = value
    elif value is _ABSENT:
        delattr(holder, name)
    else:
        setattr(holder, name, value)
