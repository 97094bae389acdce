"""Reads a CSV or TSV file as a grid of text, in chunks."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from mcm.errors import InputError
from mcm.tables.limits import refuse_too_many_columns
from mcm.tables.options import TableOptions

_SNIFFED_LINES = 200
_SNIFFED_CHARACTERS = 2**22
_SPARE_COLUMNS = 2  # They catch the cells of rows that are too long.
_SEPARATORS = ("\t", ";", "|", ",")  # In order of preference; the comma turns up inside cells most.


def read_delimited(path: Path, options: TableOptions, chunk_rows: int) -> Iterator[pd.DataFrame]:
    try:
        head = _first_lines(path, options)
        sep = options.sep.replace("\\t", "\t") if options.sep else _find_separator(head)
        n_columns = max(_row_lengths(head, sep), default=1)
        refuse_too_many_columns(n_columns, str(path))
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
            chunksize=chunk_rows,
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


def _first_lines(path: Path, options: TableOptions) -> list[str]:
    lines, n_characters = [], 0
    with path.open(encoding=options.encoding) as file:
        for line in islice(file, options.skip_rows, options.skip_rows + _SNIFFED_LINES):
            lines.append(line)
            n_characters += len(line)
            if n_characters > _SNIFFED_CHARACTERS:
                break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The separator under which the most rows agree in length.

    Sniffers go by the most columns, which in "1,5;2,5" makes it the decimal comma.
    """

    def n_agreeing_rows(sep: str) -> int:
        counts = Counter(length for length in _row_lengths(lines, sep) if length > 1)
        return max(counts.values(), default=0)

    return max(_SEPARATORS, key=n_agreeing_rows)


def _row_lengths(lines: list[str], sep: str) -> list[int]:
    if len(sep) > 1:
        return [line.count(sep) + 1 for line in lines]
    # Under a wrong separator a whole line is one cell, and may pass the limit of the csv module.
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        return [len(row) for row in csv.reader(lines, delimiter=sep, skipinitialspace=True)]
    finally:
        csv.field_size_limit(usual_limit)
