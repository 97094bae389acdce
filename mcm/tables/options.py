"""What a table file does not say itself: what the user says, and what earlier tables have shown."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from mcm.errors import InputError

Kind = Literal["number", "boolean", "date", "category"]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES)


@dataclass(frozen=True)
class TableOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    date_format: str | None = None
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}, but must be '.' or ','.")
        if self.skip_rows < 0:
            raise InputError(f"--skip-rows is {self.skip_rows}, but must be 0 or more.")


@dataclass(frozen=True)
class NumberStyle:
    """What training showed of a column of numbers."""

    size: float = 0.0  # The median distance from 0 of those that are not 0
    is_percentage: bool = False
    needs_float64: bool = False


@dataclass(frozen=True)
class TimeStyle:
    """What training showed of a column that has times of day or offsets from UTC."""

    zones: list[str]  # Those that it may be in: none, if its times had no offsets or were from many places
    offsets: list[float]  # Those that it had, in minutes


@dataclass(frozen=True)
class Notation:
    """How a table writes its cells. A model remembers it, and reads later tables by it.

    Each dict is by column.
    """

    decimal: str | None = None
    date_format: str | None = None
    day_first: dict[str, bool] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    currencies: dict[str, str] = field(default_factory=dict)
    written_zones: list[str] = field(default_factory=list)  # Such as CET and +05:30, in any column
    numbers: dict[str, NumberStyle] = field(default_factory=dict)
    times: dict[str, TimeStyle] = field(default_factory=dict)
    former_format: int | None = None  # Of a model whose cells are read by `upgrade.py`

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> Self:
        numbers = {name: NumberStyle(**style) for name, style in facts.get("numbers", {}).items()}
        times = {name: TimeStyle(**style) for name, style in facts.get("times", {}).items()}
        return replace(cls(**facts), numbers=numbers, times=times)
