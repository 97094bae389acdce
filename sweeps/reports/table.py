"""A table, before it is given a file format."""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

DECIMALS = 4
NO_VALUE = "–"


@dataclass(frozen=True)
class Value:
    number: float
    spread: float = math.nan  # The standard deviation over seeds
    text: str | None = None  # Shown in place of the number
    problem: str = ""  # Why some or all seeds are not in the number
    place: Literal["best", "second"] | None = None

    @classmethod
    def count(cls, number: int) -> Self:
        return cls(number, text=f"{number:,}")

    @property
    def main(self) -> str:
        if self.text is not None:
            return self.text
        return NO_VALUE if math.isnan(self.number) else f"{self.number:.{DECIMALS}f}"

    @property
    def tail(self) -> str:
        spread = "" if math.isnan(self.spread) else f" ± {self.spread:.{DECIMALS}f}"
        return spread + (f" † {self.problem}" if self.problem else "")


Row = list[str | Value]


@dataclass
class Table:
    name: str  # Of its files
    title: str
    caption: str
    header: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    footer: list[Row] = field(default_factory=list)
    basis: str = ""  # Protocol and selection in a few words, for CSV, which has no caption

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Value) for row in self.rows)


def duration(seconds: float) -> str:
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3_600, 48)):
        if seconds / size < below:
            return f"{seconds / size:.{int(0 < seconds / size < 10)}f} {unit}"
    return f"{seconds / 86_400:.1f} days"
