"""Declared hyperparameters: a default, the valid values, and one canonical spelling of each."""

import inspect
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mcm.errors import InputError, unknown_name
from mcm.user_code import UserCode, is_reference

TRUTH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Parameter:
    """A hyperparameter that takes any value."""

    default: Any
    # An extension's default gives the behaviour from before it existed. Stored results ignore it
    # while it has that value, so adding one invalidates nothing.
    extension: bool = False

    def check(self, name: str, value: Any) -> Any:
        """Return the value in canonical form, or raise `InputError`."""
        return value


@dataclass(frozen=True)
class Number(Parameter):
    """A whole number if the default is one, otherwise a real number."""

    low: float = 0
    high: float = math.inf
    above_low: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.default, int)

    def check(self, name: str, value: Any) -> int | float:
        if isinstance(value, Real) and not isinstance(value, bool) and self._allows(float(value)):
            return int(float(value)) if self.whole else float(value)
        kind = "a whole number" if self.whole else "a number"
        lower = f"above {self.low:g}" if self.above_low else f"of at least {self.low:g}"
        upper = f" and at most {self.high:,.12g}" if math.isfinite(self.high) else ""
        raise InputError(f"{name} is {value!r}, but must be {kind} {lower}{upper}.")

    def _allows(self, number: float) -> bool:
        if not math.isfinite(number) or (self.whole and not number.is_integer()):
            return False
        if self.above_low:
            return self.low < number <= self.high
        return self.low <= number <= self.high


@dataclass(frozen=True)
class Choice(Parameter):
    """One of a few names."""

    options: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> str:
        if value not in self.options:
            raise unknown_name(name, value, self.options)
        return str(value)


@dataclass(frozen=True)
class ChoiceOrCode(Choice):
    """One of a few names, or a user's `file.py:Name`, which is called with `arguments`."""

    arguments: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> str:
        if value in self.options:
            return str(value)
        if not is_reference(value):
            raise unknown_name(name, value, [*self.options, "file.py:Name"])
        code = UserCode.read(value)
        signature = inspect.signature(code.load())
        try:
            signature.bind(*self.arguments)
        except TypeError as error:
            raise InputError(
                f"As the {name}, {code} is called as {code.name}({', '.join(self.arguments)}), but it "
                f"takes ({', '.join(signature.parameters)}). Change its arguments."
            ) from error
        return code


@dataclass(frozen=True)
class Switch(Parameter):
    """True or false."""

    def check(self, name: str, value: Any) -> bool:
        if isinstance(value, str):
            value = TRUTH_WORDS.get(value.lower(), value)
        if value not in (True, False):
            raise InputError(f"{name} is {value!r}, but must be true or false.")
        return bool(value)


def count(default: int, high: float = 1_000_000, *, low: int = 1) -> Number:
    return Number(default, low=low, high=high)


def positive(default: float, high: float = math.inf) -> Number:
    return Number(float(default), high=high, above_low=True)
