"""What a table file does not say itself: what the user says, and what earlier tables have shown."""

from dataclasses import dataclass, field
from typing import Literal

from mcm.errors import InputError

Kind = Literal["number", "boolean", "date", "category"]
# What becomes of a time's UTC offset: it is kept or dropped, or the time is converted to UTC.
Offsets = Literal["kept", "dropped", "converted"]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")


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
class Notation:
    """How a table writes its cells. A model remembers it, for files too short to show it. Plain JSON."""

    decimal: str | None = None
    date_format: str | None = None
    day_first: dict[str, bool] = field(default_factory=dict, hash=False)  # By column
    units: dict[str, str] = field(default_factory=dict, hash=False)  # By column
    # A model goes on reading cells by the rules that it was fitted under.
    percent_exponent: int = -2  # A % sign stands for 10 to this power.
    offsets: Offsets = "kept"
    errors_are_blank: bool = True  # Whether #DIV/0! among categories is a blank
    unit_case_counts: bool = True  # Whether mW is another unit than MW
    checks_percentages: bool = True  # Whether a column that mixes 5% with plain numbers is named as such
    date_format_wins: bool = True  # Whether the stated format is tried before ISO 8601
