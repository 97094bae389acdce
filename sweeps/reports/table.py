"""A table, before it is given a file format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

DECIMALS = 4  # Values that agree to this many are ties.
NO_VALUE = "–"

CellName = tuple[str, str, str]  # Study, row and column


@dataclass(frozen=True)
class Value:
    number: float
    spread: float = math.nan  # The standard deviation over seeds
    text: str | None = None  # Shown in place of the number
    csv_text: str | None = None  # In CSV in place of the number, where 1 and 1.0 must differ
    problem: str = ""  # Why some or all seeds are not in the number
    warning: str = ""  # Why a whole number may mislead
    place: Literal["best", "second"] | None = None
    lower_is_better: bool = False
    is_signed: bool = False  # Shown with its plus
    is_gap: bool = False  # Shown with its sign, and sorted by its size
    digits: int = DECIMALS
    shows_spread: bool = True
    cell: CellName | None = None  # On the page it leads to that cell's settings and seeds.

    @classmethod
    def count(cls, number: int) -> Self:
        return cls(number, text=f"{number:,}")

    @classmethod
    def formatted(cls, number: float, spec: str, problem: str = "", *, lower_is_better: bool = False) -> Self:
        text = None if math.isnan(number) else format(number, spec)
        return cls(number, text=text, problem=problem, lower_is_better=lower_is_better)

    @property
    def main(self) -> str:
        if self.text is not None:
            return self.text
        if math.isnan(self.number):
            return NO_VALUE
        sign = "+" if self.is_gap or self.is_signed else ""
        return f"{self.number:{sign}z.{self.digits}f}"

    @property
    def marks(self) -> str:
        """The short form of `tail`."""
        text = ""
        if self.problem:
            text += " †"
        if self.warning:
            text += " ‡"
        return text

    @property
    def tail(self) -> str:
        text = ""
        if self.shows_spread and not math.isnan(self.spread):
            text += f" ± {self.spread:.{self.digits}f}"
        if self.problem:
            text += f" † {self.problem}"
        if self.warning:
            text += " ‡"
        return text


Row = list[str | Value]


def main_text(cell: str | Value) -> str:
    return cell if isinstance(cell, str) else cell.main


@dataclass
class Table:
    name: str  # Of its files
    title: str
    caption: str  # What it holds
    header: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    footer: list[Row] = field(default_factory=list)
    method: str = ""  # How the study's numbers were made. It follows the caption.
    legend: str = ""  # How to read the table. It comes last.
    basis: str = ""  # Protocol and selection in a few words, for CSV, which has no caption
    csv_only: frozenset[int] = frozenset()  # Columns for programs, which a reader is spared
    number: str | None = None
    featured: str = ""  # The group at the page's front that it stands in, if it has no number
    label: str | None = None  # For LaTeX's \ref
    latex: dict[str, str] = field(default_factory=dict)  # The user's own, by the text that it replaces

    @property
    def full_caption(self) -> str:
        return sentences(self.caption, self.method, self.legend)

    def values_in(self, column: int) -> list[Value]:
        cells = [row[column] for row in self.rows + self.footer]
        return [cell for cell in cells if isinstance(cell, Value)]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Value) for row in self.rows + self.footer)

    def for_readers(self) -> "Table":
        kept = [at for at in range(len(self.header)) if at not in self.csv_only]
        return replace(
            self,
            header=[self.header[at] for at in kept],
            rows=[[row[at] for at in kept] for row in self.rows],
            footer=[[row[at] for at in kept] for row in self.footer],
            csv_only=frozenset(),
        )

    def widths(self) -> list[int]:
        """Of each column, in characters, with headings wrapped at their spaces and without spreads."""
        longest_words = [max(name.split(), key=len, default="") for name in self.header]
        columns = zip(longest_words, *self.rows, *self.footer, strict=True)
        return [max(len(main_text(cell)) for cell in column) for column in columns]


def positions(header: list[str], *names: str) -> frozenset[int]:
    return frozenset(header.index(name) for name in names)


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{max(1, round(1_000 * seconds))} ms"
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3_600, 48)):
        amount = seconds / size
        if amount < below:
            decimals = 1 if 0 < amount < 10 else 0
            return f"{amount:.{decimals}f} {unit}"
    return f"{seconds / 86_400:.1f} days"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def sentences(*parts: str) -> str:
    """Those that are not empty, as one text."""
    return " ".join(part for part in parts if part)


def some(names: Iterable[str], most: int = 10, separator: str = ", ") -> str:
    """A list for a sentence, which stays short with a hundred datasets."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) == most + 1:  # Its name is no longer than "and 1 more".
        most += 1
    if any(separator in name for name in distinct):  # Such as "wine, 1% contaminated"
        separator = "; "
    listed = separator.join(distinct[:most])
    if len(distinct) > most:
        return f"{listed} and {len(distinct) - most:,} more"
    return listed


def in_a_row(parts: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str, plural: str = "") -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"
