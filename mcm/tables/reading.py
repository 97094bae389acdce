"""Reads CSV, TSV, Parquet and Excel files in chunks. Cells of text files and workbooks arrive as text."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum

from mcm.errors import InputError, unknown_name
from mcm.tables.layout import records, refuse_doubtful_total
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from mcm.tables.text import name_key

CHUNK_ROWS = 50_000
_SNIFFED_LINES = 200
_SPARE_COLUMNS = 2  # They catch the cells of rows that are too long.
_SEPARATORS = ("\t", ";", "|", ",")  # In order of preference; the comma turns up inside cells most.
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def read_chunks(path: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    """The table's rows, indexed from 1. Blank rows do not count."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. Use one of: {', '.join(TABLE_SUFFIXES)}.")
    if suffix == ".parquet":
        chunks = _parquet(path)
    else:
        chunks = records((_text if suffix in _TEXT_SUFFIXES else _workbook)(path, options), path)
    n_rows = 0
    for chunk in chunks:
        if len(chunk):
            yield chunk.set_axis(pd.RangeIndex(n_rows + 1, n_rows + len(chunk) + 1))
            n_rows += len(chunk)
    if not n_rows:
        raise InputError(f"{path} has no rows. A table needs a header and at least one row below it.")


def read_table(path: Path, options: TableOptions) -> pd.DataFrame:
    """The whole table, to learn from."""
    table = pd.concat(read_chunks(path, options))
    refuse_doubtful_total(table, path)
    return table


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    try:
        for batch in pq.ParquetFile(path).iter_batches(CHUNK_ROWS):
            # Nullable types keep long identifiers exact when one is missing.
            frame = batch.to_pandas(ignore_metadata=True, types_mapper={pa.int64(): pd.Int64Dtype()}.get)
            yield frame.drop(columns="__index_level_0__", errors="ignore")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file. Export it again.") from error


def _workbook(path: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    try:
        with pd.ExcelFile(path, engine="calamine") as workbook:
            name = _sheet_name(workbook, options.sheet, path)
            sheet = pd.read_excel(
                workbook, name, header=None, dtype=object, na_filter=False, skiprows=options.skip_rows
            )
    except InputError:
        raise
    except (CalamineError, ValueError, OSError) as error:
        raise InputError(f"{path} is not a readable workbook. Save it again as .xlsx or .csv.") from error
    yield sheet.map(_cell_text).astype("str")


def _sheet_name(workbook: pd.ExcelFile, wanted: str | None, path: Path) -> str:
    sheets = [sheet for sheet in workbook.book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        by_key = {name_key(sheet.name): sheet.name for sheet in sheets}
        if name_key(wanted) not in by_key:
            raise unknown_name("sheet", wanted, by_key.values())
        return by_key[name_key(wanted)]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise InputError(f"{path} has no visible sheet of cells. Name a hidden one with --sheet.")
    if len(visible) == 1:
        return visible[0]
    sizes = ((name, workbook.book.get_sheet_by_name(name)) for name in visible)
    chosen = next((name for name, sheet in sizes if min(sheet.width, sheet.height) > 1), visible[0])
    others = ", ".join(repr(name) for name in visible if name != chosen)
    warnings.warn(f"Read the sheet {chosen!r} of {path}. --sheet chooses another: {others}.", stacklevel=1)
    return chosen


def _cell_text(cell: object) -> str:
    """A stored number gets a form that cannot be taken for thousands: 5.125 becomes 5.1250."""
    text = str(cell)
    return f"{text}0" if isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def _text(path: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    try:
        with path.open(encoding=options.encoding) as file:
            head = list(islice(file, options.skip_rows, options.skip_rows + _SNIFFED_LINES))
        sep, n_columns = _find_separator(head, options.sep)
        with pd.read_csv(
            path,
            encoding=options.encoding,
            sep=sep if len(sep) == 1 else re.escape(sep),
            engine="c" if len(sep.encode()) == 1 else "python",
            skiprows=options.skip_rows,
            names=range(n_columns + _SPARE_COLUMNS),
            dtype="str",
            na_filter=False,
            skipinitialspace=True,
            chunksize=CHUNK_ROWS,
        ) as chunks:
            yield from chunks
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {options.encoding} text. "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"{path} is not a regular table ({cause}). Look for an unclosed quote or a row with "
            "too many cells, or give --sep and --skip-rows."
        ) from error


def _find_separator(lines: list[str], given: str | None) -> tuple[str, int]:
    """The separator under which the most lines agree in length, and the most cells that it gives a line.

    Sniffers go by the most columns, which in "1,5;2,5" makes it the decimal comma.
    """
    if given:
        sep = given.replace("\\t", "\t")
        return sep, max((line.count(sep) + 1 for line in lines), default=1)
    lengths = {
        sep: Counter(map(len, csv.reader(lines, delimiter=sep, skipinitialspace=True))) for sep in _SEPARATORS
    }
    agreeing = {
        sep: max((n for length, n in lengths[sep].items() if length > 1), default=0) for sep in lengths
    }
    sep = max(_SEPARATORS, key=agreeing.__getitem__)
    return sep, max(lengths[sep], default=1)
