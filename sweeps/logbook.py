"""`sweeps.log`: the numbers that a detector reports while it trains itself."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import SupportsFloat

MOST_NAMES, MOST_POINTS = 50, 500


@dataclass
class _Curve:
    """When it is full, every other point goes. So it stays evenly spaced, and keeps both ends."""

    points: list[tuple[float, float]] = field(default_factory=list)
    last: tuple[float, float] = (-1, math.nan)
    n_added: int = 0
    stride: int = 1

    def add(self, step: float | None, value: float) -> None:
        self.last = (self.last[0] + 1 if step is None else step, value)
        if self.n_added % self.stride == 0:
            self.points.append(self.last)
        self.n_added += 1
        if len(self.points) == MOST_POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride

    def stored(self) -> dict[str, list[float | None]]:
        points = self.points if self.points[-1] is self.last else [*self.points, self.last]
        return {
            "steps": [step for step, _ in points],
            "values": [value if math.isfinite(value) else None for _, value in points],
        }


class Logbook:
    def __init__(self) -> None:
        self.curves: dict[str, _Curve] = {}

    def to_json(self) -> str | None:
        return (
            json.dumps({name: curve.stored() for name, curve in self.curves.items()}) if self.curves else None
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        """`log` writes here, from any thread."""
        _open.append(self)
        try:
            yield
        finally:
            _open.remove(self)


_open: list[Logbook] = []


def log(step: SupportsFloat | None = None, **values: SupportsFloat) -> None:
    """Store named numbers with the fit that is training. Outside a sweep it does nothing.

    Args:
        step: The epoch or step that they belong to. The default is one more than the name's last.
        values: Numbers, or tensors of one element, such as `loss=0.2`.
    """
    if not _open:
        return
    curves = _open[-1].curves
    if len(curves.keys() | values.keys()) > MOST_NAMES:
        raise ValueError(
            f"sweeps.log takes {MOST_NAMES} names in a fit. Give the epoch as step, not in a name."
        )
    for name, value in values.items():
        number = _number(name, value)
        curves.setdefault(name, _Curve()).add(None if step is None else _number("step", step), number)


def _number(name: str, value: SupportsFloat) -> float:
    try:
        # `float` of a tensor with a gradient warns, and `item` keeps a whole step whole.
        plain = value.item() if hasattr(value, "item") else value
        return plain if type(plain) is int else float(plain)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"sweeps.log takes single numbers, but {name} is {value!r:.60}.") from error
