"""Parameter values as text: for the store, for keys and for tables."""

import json
from collections.abc import Iterable
from typing import Any

from mcm.errors import InputError

Params = dict[str, Any]

# JSON turns a mapping's keys into text, so a mapping with other keys is stored as pairs under this name.
_PAIRS = "<pairs>"
_SEPARATORS = (",", ":")


class Quoted(str):
    """Text that stood in quotes. It is never taken for what it spells, as a bare `no` or `None` may be."""


def unquoted(value: Any) -> Any:
    """With ordinary text in place of `Quoted`."""
    if isinstance(value, list):
        return [unquoted(item) for item in value]
    if isinstance(value, dict):
        return {unquoted(key): unquoted(item) for key, item in value.items()}
    return str(value) if isinstance(value, Quoted) else value


def to_json(value: Any) -> str:
    """The value with its types, so that 1, 1.0 and true all differ. `from_json` gives it back."""
    return json.dumps(_with_text_keys(value), sort_keys=True, separators=_SEPARATORS)


def from_json(text: str) -> Any:
    return json.loads(text, object_hook=_with_own_keys)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != _PAIRS for key in value):
            return {key: _with_text_keys(item) for key, item in value.items()}
        return {_PAIRS: [[key, _with_text_keys(item)] for key, item in value.items()]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"The value {value!r:.60} cannot be stored. Give a number, text, or a list or mapping of those."
    )


def _with_own_keys(mapping: dict[str, Any]) -> dict[Any, Any]:
    return dict(mapping[_PAIRS]) if _PAIRS in mapping else mapping


def untyped_json(value: Any) -> str:
    """The spelling that keys hash, in which 1.0 is written as 1 and a mapping's keys as text."""
    return json.dumps(_with_whole_numbers(value), sort_keys=True, separators=_SEPARATORS)


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list | tuple):
        return [_with_whole_numbers(item) for item in value]
    if isinstance(value, dict):
        if len({isinstance(key, str) for key in value}) > 1 or None in value:  # Such keys cannot be sorted.
            return {str(key): _with_whole_numbers(item) for key, item in value.items()}
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    return value


def has_hidden_type(value: Any) -> bool:
    """Whether `untyped_json` spells some other value the same way."""
    if isinstance(value, list | tuple):
        return any(has_hidden_type(item) for item in value)
    if isinstance(value, dict):
        return bool(value)  # The key "0" and the key 0
    if isinstance(value, bool):
        return False
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def distinct(values: Iterable[Any]) -> list[Any]:
    """In their order, with 1 and 1.0 kept apart."""
    return list({to_json(value): value for value in values}.values())


def value_text(value: Any, among: Iterable[Any] = ()) -> str:
    """A value for a reader. It takes its shortest form that tells it from the others that it stands among."""
    short, exact = _short_text(value), _exact_text(value)
    others = [other for other in among if _exact_text(other) != exact]
    if not short or any(short in (_short_text(other), _exact_text(other)) for other in others):
        return exact
    return short


def _exact_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_exact_text, value)) + "]"
    if isinstance(value, dict):
        pairs = sorted(f"{_exact_text(key)}:{_exact_text(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    return json.dumps(value)


def _short_text(value: Any) -> str:
    return value if isinstance(value, str) else untyped_json(value)
