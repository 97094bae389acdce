"""Reads CSV, TSV, Parquet and Excel files in chunks. Cells of text files and workbooks arrive as text."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mcm.errors import InputError
from mcm.tables.delimited import read_delimited
from mcm.tables.layout import records
from mcm.tables.limits import refuse_oversized_cells, refuse_too_many_columns
from mcm.tables.names import find_column
from mcm.tables.options import TABLE_SUFFIXES, TEXT_SUFFIXES, TableOptions
from mcm.tables.workbooks import read_sheet

CHUNK_ROWS = 50_000


def read_chunks(path: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    """The table's rows, indexed from 1. Blank rows do not count."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. Use one of: {', '.join(TABLE_SUFFIXES)}.")

    if suffix == ".parquet":
        _warn_of_idle_options(options, ["sep", "encoding", "skip_rows", "sheet"], f"the Parquet file {path}")
        chunks = _parquet(path)
    elif suffix in TEXT_SUFFIXES:
        _warn_of_idle_options(options, ["sheet"], f"the text file {path}")
        chunks = records(lambda: read_delimited(path, options, CHUNK_ROWS), path)
    else:
        _warn_of_idle_options(options, ["sep", "encoding"], f"the workbook {path}")
        sheet = read_sheet(path, options.sheet).loc[options.skip_rows :]
        chunks = records(lambda: iter([sheet]), path)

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
    ignored = [find_column(name, table) for name in options.ignore]
    refuse_oversized_cells(table.drop(columns=ignored), path)
    return table


def _warn_of_idle_options(options: TableOptions, names: list[str], file: str) -> None:
    for name in names:
        if getattr(options, name) != getattr(TableOptions(), name):
            warnings.warn(f"--{name.replace('_', '-')} has no effect on {file}.", stacklevel=1)


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    try:
        file = pq.ParquetFile(path)
        refuse_too_many_columns(len(file.schema_arrow), str(path))
        for batch in file.iter_batches(CHUNK_ROWS):
            # Nullable types keep long identifiers exact when one is missing.
            frame = batch.to_pandas(ignore_metadata=True, types_mapper={pa.int64(): pd.Int64Dtype()}.get)
            yield frame.drop(columns="__index_level_0__", errors="ignore")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file. Export it again.") from error
