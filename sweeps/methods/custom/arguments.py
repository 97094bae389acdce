"""A user's constructor arguments as parameters, whose values mean what was typed."""

import inspect
from dataclasses import dataclass
from typing import Any

from mcm.parameters import TRUTH_WORDS, Parameter, Switch
from sweeps.secrets import Secret, hidden
from sweeps.values import Quoted

REQUIRED = "<required>"
CLASS_DEFAULT = "<default>"  # Stands for a default that JSON cannot hold, or must not.


@dataclass(frozen=True)
class Argument(Parameter):
    """To Python the texts "no" and "None" are true, which nobody who types them means."""

    takes_text: bool = False

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and not (self.takes_text or isinstance(value, Quoted)):
            return None if value == "None" else TRUTH_WORDS.get(value.lower(), value)
        if type(self.default) is int and isinstance(value, float) and value.is_integer() and value != 1:
            return int(value)  # 1e3 epochs; but to scikit-learn, 1.0 is "all" and 1 is "one".
        return value


def parameter_for(argument: inspect.Parameter) -> Parameter:
    default, annotation = argument.default, argument.annotation
    if default is argument.empty:
        default = REQUIRED
    elif not _can_be_stored(argument.name, default):
        default = CLASS_DEFAULT
    if annotation in (bool, "bool") and default is not None:
        return Switch(default)
    takes_text = isinstance(argument.default, str) or annotation in (str, "str")
    if isinstance(default, bool):
        return _Flag(default, takes_text=takes_text)
    return Argument(default, takes_text=takes_text)


def _can_be_stored(name: str, default: Any) -> bool:
    is_simple = default is None or isinstance(default, bool | int | float | str)
    return is_simple and not isinstance(hidden(name, default), Secret)


@dataclass(frozen=True)
class _Flag(Argument):
    """An argument whose default is true or false. Some take numbers or None as well, but no other text."""

    def check(self, name: str, value: Any) -> Any:
        value = super().check(name, value)
        if isinstance(value, str) and value != "auto":
            return Switch(self.default).check(name, value)
        return value
