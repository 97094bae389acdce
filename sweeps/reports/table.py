"""A table, before it is given a file format."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

DECIMALS = 4  # Values that agree to this many are ties.
NO_VALUE = "–"


@dataclass(frozen=True)
class Value:
    number: float
    spread: float = math.nan  # The standard deviation over seeds
    text: str | None = None  # Shown in place of the number
    problem: str = ""  # Why some or all seeds are not in the number
    warning: str = ""  # Why a whole number may mislead
    place: Literal["best", "second"] | None = None
    is_gap: bool = False  # Shown with its sign, and sorted by its size
    digits: int = DECIMALS
    shows_spread: bool = True

    @classmethod
    def count(cls, number: int) -> Self:
        return cls(number, text=f"{number:,}")

    @classmethod
    def formatted(cls, number: float, spec: str, problem: str = "") -> Self:
        return cls(number, text=None if math.isnan(number) else format(number, spec), problem=problem)

    @property
    def main(self) -> str:
        if self.text is not None:
            return self.text
        return NO_VALUE if math.isnan(self.number) else f"{self.number:{'+' * self.is_gap}z.{self.digits}f}"

    @property
    def marks(self) -> str:
        return " †" * bool(self.problem) + " ‡" * bool(self.warning)

    @property
    def tail(self) -> str:
        spread = f" ± {self.spread:.{self.digits}f}" * (self.shows_spread and not math.isnan(self.spread))
        return spread + f" † {self.problem}" * bool(self.problem) + " ‡" * bool(self.warning)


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
    csv_only: frozenset[int] = frozenset()  # Columns for programs, which a reader is spared
    number: str | None = None
    label: str | None = None  # For LaTeX's \ref
    latex: dict[str, str] = field(default_factory=dict)  # The user's own, by the text that it replaces

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Value) for row in self.rows + self.footer)

    def for_readers(self) -> "Table":
        kept = [at for at in range(len(self.header)) if at not in self.csv_only]
        rows, footer = ([[row[at] for at in kept] for row in part] for part in (self.rows, self.footer))
        header = [self.header[at] for at in kept]
        return replace(self, header=header, rows=rows, footer=footer, csv_only=frozenset())

    def widths(self) -> list[int]:
        """Of each column, in characters, with headings wrapped at their spaces and without spreads."""
        longest_words = (max(name.split(), key=len, default="") for name in self.header)
        return [
            max(len(cell if isinstance(cell, str) else cell.main) for cell in column)
            for column in zip(longest_words, *self.rows, *self.footer, strict=True)
        ]


def positions(header: list[str], *names: str) -> frozenset[int]:
    return frozenset(header.index(name) for name in names)


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{max(1, round(1_000 * seconds))} ms"
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3_600, 48)):
        if seconds / size < below:
            return f"{seconds / size:.{int(0 < seconds / size < 10)}f} {unit}"
    return f"{seconds / 86_400:.1f} days"


def some(names: Iterable[str], most: int = 10) -> str:
    """A list for a sentence, which stays short with a hundred datasets."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + f" and {len(distinct) - most} more" * (len(distinct) > most)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
