"""A table, before it is given a file format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self

NO_VALUE = "–"
CellName = tuple[str, str, str]  # Study, row and column


@dataclass(slots=True)
class Value:
    number: float
    spread: float = math.nan  # The standard deviation over seeds
    text: str | None = None  # Shown in place of the number
    csv_text: str | None = None  # In CSV in place of the number, where 1 and 1.0 must differ
    problem: str = ""  # Why some or all seeds are not in the number
    warning: str = ""  # Why a whole number may mislead
    cap: float = math.nan  # Of its training rows, where another cell of its row had more
    published: float = math.nan
    place: Literal["best", "second"] | None = None
    lower_is_better: bool = False
    is_signed: bool = False  # Shown with its plus
    is_gap: bool = False  # Shown with its sign, and sorted by its size
    digits: int = 4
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
        return (" †" if self.problem else "") + self.cautions

    @property
    def cautions(self) -> str:
        """The marks of a whole number."""
        return (" ‡" if self.warning else "") + ("" if math.isnan(self.cap) else " §")

    @property
    def tail(self) -> str:
        spread = (
            f" ± {self.spread:.{self.digits}f}" if self.shows_spread and not math.isnan(self.spread) else ""
        )
        return spread + (f" † {self.problem}" if self.problem else "") + self.cautions

    @property
    def printed(self) -> str:
        return "" if math.isnan(self.published) else f"[{self.published:.{self.digits}f}]"

    @property
    def in_full(self) -> str:
        return f"{self.main}{self.tail} {self.printed}".rstrip()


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
    basis: str = ""  # Protocol and selection in a few words, for where the method has no room
    csv_only: tuple[str, ...] = ()  # Headings of columns for programs, which a reader is spared
    number: str | None = None
    group: str = ""  # Where it stands at the page's front, if it has no number
    is_folded: bool = False
    label: str | None = None  # For LaTeX's \ref
    latex: dict[str, str] = field(default_factory=dict)  # The user's own, by the text that it replaces

    @property
    def full_caption(self) -> str:
        return " ".join(filter(None, [self.caption, self.method, self.legend]))

    def values(self) -> Iterator[Value]:
        return (cell for row in self.rows + self.footer for cell in row if isinstance(cell, Value))

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Value) for row in self.rows + self.footer)

    def for_readers(self) -> "Table":
        if not self.csv_only:
            return self
        kept = [at for at, name in enumerate(self.header) if name not in self.csv_only]
        rows, footer = ([[row[at] for at in kept] for row in part] for part in (self.rows, self.footer))
        return replace(self, header=[self.header[at] for at in kept], rows=rows, footer=footer, csv_only=())
