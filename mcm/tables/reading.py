"""Reads CSV, TSV, Parquet and Excel files in chunks. Cells of text files arrive as text."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from mcm.errors import InputError
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from mcm.tables.parsing import looks_numeric, name_key

CHUNK_ROWS = 50_000
_HEADER_SEARCH_ROWS = 50
_SPARE_COLUMNS = 2
_SEPARATORS = ("\t", ";", "|", ",")  # In order of preference; the comma turns up inside cells most.
_DIALECT = """header=false, comment='', quote='"', escape='"'"""
_TOTALS = ("total", "totals", "grand total", "sum")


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
        grid = _text(path, options) if suffix in (".csv", ".tsv", ".txt") else _workbook(path, options)
        chunks = _below_header(grid, path)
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
    for _, cells in table.items():
        last = cells.iloc[-1]
        if isinstance(last, str) and name_key(last).rstrip(":") in _TOTALS and (cells == last).sum() == 1:
            raise InputError(
                f"The last row of {path} is marked {last!r}, so it is no record. Delete that row."
            )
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
        sheet = pd.read_excel(
            path, engine="calamine", header=None, dtype=object, na_filter=False, skiprows=options.skip_rows
        )
    except (CalamineError, ValueError, OSError) as error:
        raise InputError(f"{path} is not a readable workbook. Save it again as .xlsx or .csv.") from error
    yield sheet.map(str).astype("str")


def _text(path: Path, options: TableOptions) -> Iterator[pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        # A UTF-8 copy gives DuckDB any encoding, and a name that it cannot take for a pattern.
        copy = Path(folder, "table.csv")
        try:
            with path.open(encoding=options.encoding) as source, copy.open("w", encoding="utf-8") as target:
                for _ in range(options.skip_rows):
                    source.readline()
                target.writelines("\n" if line.isspace() else line for line in source)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path} cannot be read as {options.encoding} text. "
                "Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from error

        try:
            yield from _csv_cells(copy, options.sep)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0].replace(str(copy), path.name).rstrip(".")
            raise InputError(
                f"{path} is not a regular table ({cause}). Look for an unclosed quote or a row with "
                "too many cells, or give --sep and --skip-rows."
            ) from error


def _find_separator(connection: duckdb.DuckDBPyConnection, path: Path, given: str | None) -> tuple[str, int]:
    """The separator that explains the most lines, and the number of columns that it gives.

    DuckDB would go by the most columns, which in "1,5;2,5" makes it the decimal comma.
    """
    query = f"SELECT len(Columns), SkipRows FROM sniff_csv(?, sep=?, all_varchar=true, {_DIALECT})"
    found = []
    for sep in _SEPARATORS if given is None else [given.replace("\\t", "\t")]:
        with suppress(duckdb.InvalidInputException):  # The lines do not agree under this one.
            ((n_columns, n_skipped),) = connection.execute(query, [str(path), sep]).fetchall()
            found.append(((n_columns == 1, n_skipped), sep, n_columns))
    if not found:
        raise duckdb.InvalidInputException("its rows have different numbers of cells")
    return min(found, key=lambda candidate: candidate[0])[1:]


def _csv_cells(path: Path, given: str | None) -> Iterator[pd.DataFrame]:
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        sep, n_columns = _find_separator(connection, path, given)
        # Left to itself, DuckDB may skip rows that it takes for titles. With padding it keeps every line,
        # and the spare columns catch the cells of rows that are too long.
        columns = {str(position): "VARCHAR" for position in range(n_columns + _SPARE_COLUMNS)}
        rows = connection.sql(
            f"FROM read_csv(?, {_DIALECT}, sep=?, columns=?, auto_detect=false, null_padding=true, "
            "parallel=false)",
            params=[str(path), sep, columns],
        )
        for batch in rows.to_arrow_reader(CHUNK_ROWS):
            yield batch.to_pandas()


def _below_header(grid: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """Find the header below any title, and name the columns after it."""
    chunks = (chunk for chunk in map(_without_blanks, grid) if len(chunk))
    first = next(chunks, None)
    if first is None:
        return
    filled = first.head(_HEADER_SEARCH_ROWS).notna().sum(axis=1).to_numpy()
    # A title fills a cell or two. A header fills all, or all but that of an unnamed index.
    at = int((filled >= max(filled.max() * 0.6, min(filled.max(), 2))).argmax())
    header = first.iloc[at]
    names = _column_names(header.dropna(), path)
    if len(names) == 1 and any(mark in names[0] for mark in ",;\t|"):
        raise InputError(
            f"{path} reads as a single column, {names[0]!r}. Look for an unclosed quote or a row with too "
            "few or too many cells, or give the separator with --sep."
        )

    unnamed = header.isna().to_numpy(copy=True)
    unnamed[0] = False  # pandas and R write their row numbers there.
    for chunk in chain([first.iloc[at + 1 :]], chunks):
        stray = chunk.loc[:, unnamed].stack().dropna()
        if len(stray):
            raise InputError(
                f"{path} has the cell {stray.iloc[0]!r} in a column without a header. Name that column, "
                "quote cells that hold the separator, or give --sep or --skip-rows."
            )
        yield chunk.loc[:, header.notna()].set_axis(names, axis=1)


def _without_blanks(chunk: pd.DataFrame) -> pd.DataFrame:
    stripped = chunk.astype("str").apply(lambda cells: cells.str.strip())
    return stripped.where(stripped != "").dropna(how="all")


def _column_names(header: pd.Series, path: Path) -> list[str]:
    names = [str(name) for name in header]
    numbered = all(name.isdigit() for name in names) and all(
        int(name) == int(names[0]) + position for position, name in enumerate(names)
    )
    if not numbered and looks_numeric(header.astype("str")).mean() > 0.5:
        raise InputError(
            f"The first row of {path} holds numbers ({', '.join(names[:3])}), not column names. "
            "Add a header row, or give --sep if the columns were split wrongly."
        )
    repeated = pd.Index([name_key(name) for name in names]).duplicated()
    if repeated.any():
        raise InputError(
            f"{path} has two columns named {names[repeated.argmax()]!r}. "
            "Rename one, or give --skip-rows if that row is not the header."
        )
    return names
