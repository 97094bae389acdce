"""The settings that a search may try."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from sweeps.studies.schema import Range
from sweeps.values import Params, to_json

Values = Range | list[Any]
_MOST_DRAWS_PER_SETTING = 200


@dataclass(frozen=True)
class Space:
    values: dict[str, Values] = field(default_factory=dict)
    # By parameter: the values that others must have for it to be passed at all
    conditions: dict[str, dict[str, list[Any]]] = field(default_factory=dict)

    @property
    def size(self) -> float:
        """At most this many settings differ."""
        return math.prod(_n_values(values) for values in self.values.values())

    @property
    def has_range(self) -> bool:
        return any(isinstance(values, Range) for values in self.values.values())

    def default(self, defaults: Params) -> Params:
        """The method's default wherever the space admits it, and otherwise the space's first value."""
        return {name: _default_among(values, defaults.get(name)) for name, values in self.values.items()}

    def in_effect(self, setting: Params, others: Params) -> Params:
        """The setting without the parameters whose `when` is not met. `others` holds the fixed values."""
        known = others | setting

        def applies(name: str) -> bool:
            return all(
                applies(parent) and to_json(known.get(parent)) in map(to_json, wanted)
                for parent, wanted in self.conditions.get(name, {}).items()
            )

        return {name: value for name, value in setting.items() if applies(name)}

    def grid(self) -> list[Params]:
        return combinations(self.values)

    def sample(self, first: Params, count: int, identity: Callable[[Params], str]) -> list[Params]:
        """`first`, then random settings of different identities. A larger count only adds to a smaller's."""
        settings = {identity(first): first}
        draws = self._draws()
        for _ in range(count * _MOST_DRAWS_PER_SETTING):
            if len(settings) >= count:
                break
            setting = next(draws)
            settings.setdefault(identity(setting), setting)
        return list(settings.values())

    def _draws(self) -> Iterator[Params]:
        # Only `random()` is promised to stay the same across Python versions, and keys depend on it.
        generator = random.Random(0)
        while True:
            yield {name: _value_at(values, generator.random()) for name, values in self.values.items()}


def combinations(values: dict[str, Any]) -> list[Params]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


def position(value: Any, values: list[Any]) -> int:
    """As `values.index`, for which 1, 1.0 and true would be one value."""
    return [to_json(other) for other in values].index(to_json(value))


def _n_values(values: Values) -> float:
    if not isinstance(values, Range):
        return len(values)
    if values.whole:
        return math.floor(values.high) - math.ceil(values.low) + 1
    return math.inf


def _default_among(values: Values, default: Any) -> Any:
    if isinstance(values, Range):
        if isinstance(default, int | float) and values.low <= default <= values.high:
            return default
        return math.ceil(values.low) if values.whole else values.low
    if to_json(default) in map(to_json, values):
        return values[position(default, values)]
    if default in values:  # In another type, such as 1 for 1.0
        return values[values.index(default)]
    return values[0]


def _value_at(values: Values, share: float) -> Any:
    if not isinstance(values, Range):
        return values[int(share * len(values))]
    if values.log:
        return tidied(values.low * (values.high / values.low) ** share, values)
    return tidied(values.low + share * (values.high - values.low), values)


def tidied(value: float, within: Range) -> float:
    """Whole, or with four digits, so that a table can show exactly what was trained."""
    if within.whole:
        return min(max(round(value), math.ceil(within.low)), math.floor(within.high))
    return min(max(float(f"{value:.4g}"), within.low), within.high)
