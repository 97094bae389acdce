"""What a user can say about a table file that the file does not say itself."""

from dataclasses import dataclass

from mcm.errors import InputError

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

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}, but must be '.' or ','.")
        if self.skip_rows < 0:
            raise InputError(f"--skip-rows is {self.skip_rows}, but must be 0 or more.")
