"""Keeps the values of parameters that are named like secrets out of every file.

A value is swapped for a stand-in as it is read, and only a detector's constructor gets it back.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any

from mcm.errors import InputError
from mcm.parameters import TRUTH_WORDS
from sweeps.values import to_json, unquoted, value_text

_ALWAYS_SECRET = re.compile(r"passw(or)?d|passphrase|secret|credential|api_?key|(^|_)(pwd|pin)$")
# With a number, these are a network's `d_token` or the like.
_SECRET_IF_TEXT = re.compile(
    r"token$|(^|_)(key|key_id|pass|auth|authorization|cookie|dsn|connection_string)$|(access|private)key"
)
_STAND_IN = re.compile(r"<hidden-[0-9a-f]{8}>")
_NO_SECRETS = {"", "none", "auto", "<default>", "<required>", *TRUTH_WORDS}
_SHORTEST_SCRUBBED = 4  # Characters. Anything shorter occurs in other words by chance.
_seen: dict[str, Any] = {}  # In this process, by stand-in


class Secret(str):
    """The stand-in's text, which is all that JSON, a table or a command shows. A pickle keeps the value."""

    value: Any


def hidden(name: str, value: Any) -> Any:
    """The value of that parameter with a stand-in for each secret, also within lists and mappings."""
    if isinstance(value, list):
        return [hidden(name, item) for item in value]
    if isinstance(value, dict):
        is_all_secret = _is_secret(name, "text")  # As in `credentials: {user: ..., code: ...}`
        return {key: hidden(name if is_all_secret else str(key), item) for key, item in value.items()}
    if not _is_secret(name, value):
        return value
    secret = Secret(f"<hidden-{_digest(to_json(value))}>")
    secret.value = _seen[secret] = unquoted(value)
    return secret


def without_secrets(params: dict[str, Any]) -> dict[str, Any]:
    """For a mapping by parameter, whose names may also be `METHOD.KEY`."""
    return {name: hidden(name, value) for name, value in params.items()}


def revealed(name: str, value: Any) -> Any:
    """The opposite of `hidden`. A stand-in that was read from a file takes its value from the environment."""
    if isinstance(value, list):
        return [revealed(name, item) for item in value]
    if isinstance(value, dict):
        return {key: revealed(str(key), item) for key, item in value.items()}
    if isinstance(value, Secret):
        return value.value
    if not (isinstance(value, str) and _STAND_IN.fullmatch(value)):
        return value
    if value in _seen:
        return _seen[value]
    variable = f"MCM_SECRET_{_words(name).upper()}"
    if variable not in os.environ:
        raise InputError(f"The value of {name} is a secret, so it was not stored. Set {variable} to it.")
    return os.environ[variable]


def scrubbed(text: str, within: Any) -> str:
    """Text, such as an error or a command, without the values of the secrets in that list or mapping."""
    secrets = sorted(_secrets_in(within), key=lambda secret: -len(str(secret.value)))
    for secret in secrets:
        if len(str(secret.value)) >= _SHORTEST_SCRUBBED:
            for spelling in (str(secret.value), repr(secret.value).strip("'\"")):
                text = text.replace(spelling, secret)
    return text


def command_without_secrets(command: str, overrides: dict[str, list[Any]]) -> str:
    """`overrides` are those that the command gave. A shell may have spelt their values in other ways."""
    safe = without_secrets(overrides)
    secret = {key: values for key, values in safe.items() if any(_secrets_in(values))}
    if not (secret and command.startswith("mcm ")):
        return scrubbed(command, secret)
    words = []
    for word in shlex.split(command):
        key = word.removeprefix("--set=").partition("=")[0]
        if key.strip() in secret:
            words.append(f"{word[: word.index(key)]}{key}={','.join(map(value_text, secret[key.strip()]))}")
        else:
            words.append(word)
    return shlex.join(words)


def _secrets_in(value: Any) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(item)


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, str):
        if value.lower() in _NO_SECRETS or _STAND_IN.fullmatch(value):
            return False
        return bool(_ALWAYS_SECRET.search(_words(name)) or _SECRET_IF_TEXT.search(_words(name)))
    return type(value) in (int, float) and bool(_ALWAYS_SECRET.search(_words(name)))


def _words(name: str) -> str:
    """`D.accessToken` and `Access-Token` both give `access_token`."""
    own_name = name.rpartition(".")[2]
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", own_name).lower()


@cache
def _digest(text: str) -> str:
    """It tells two values apart in keys. It is slow and short, so that it is of little use for guessing."""
    return hashlib.pbkdf2_hmac("sha256", text.encode(), b"mcm-sweeps", 100_000).hex()[:8]
