"""Checks the name after `-o`, and writes scores there."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mcm.errors import InputError
from mcm.tables.options import TABLE_SUFFIXES
from mcm.writing import readers_of, replacing

if TYPE_CHECKING:
    import pandas as pd


def _check_output(output: Path, *inputs: Path) -> None:
    """Before the work, so that none is wasted and no input is lost."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"-o {output} would overwrite an input file. Choose another name.")
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise InputError(
            f"-o {output} is not a file in an existing folder. Make the folder, or choose another name."
        )


def check_model_output(output: Path, table: Path) -> None:
    from mcm.detectors.model_files import rows_path

    _check_output(output, table)
    _check_output(rows_path(output), table)
    if output.suffix.lower() in TABLE_SUFFIXES:
        raise InputError(
            f"-o {output} looks like a table, but a model goes there. Try a name like {output.stem}.mcm."
        )


def check_scores_output(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    _check_output(output, *inputs)
    if output.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise InputError(
            f"Scores are written as CSV, not as {output.suffix}. Try -o {output.with_suffix('.csv')}."
        )


def write_scores(chunks: Iterable["pd.DataFrame"], output: Path, *made_from: Path) -> None:
    from mcm.table_commands import write_csv

    with (
        replacing(output, readers_of(made_from, output)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        write_csv(chunks, file)
