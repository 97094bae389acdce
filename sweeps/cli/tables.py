"""`mcm fit` and `mcm score`."""

import io
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from mcm.writing import replacing
from sweeps.cli import flags

Table = Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file.")]
Identifier = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="An identifier to carry through to the scores.")
]


def _check_output(output: Path, *inputs: Path) -> None:
    """Before the work, so that none is wasted and no input is lost."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"-o {output} would overwrite an input file. Choose another name.")
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise InputError(
            f"-o {output} is not a file in an existing folder. Make the folder, or choose another name."
        )


def fit(
    table: Table,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    id_column: Identifier = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Marks known anomalies, which are not trained on.")
    ] = None,
    method: Annotated[
        str, Option("--method", "-m", metavar="mcm-auto|mcm", help="The detector.")
    ] = "mcm-auto",
    budget: Annotated[float, Option(help="Scales mcm-auto's training time.")] = 1.0,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the detector.")
    ] = None,
    contamination: Annotated[
        float, Option(help="The share of the training rows that the threshold flags.")
    ] = 0.01,
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 42,
    device: flags.Device = "auto",
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    categorical: flags.Categorical = None,
    ignore: flags.Ignore = None,
) -> None:
    """Learn what is normal from a table of mostly normal rows."""
    _check_output(output, table)
    if output.suffix.lower() in TABLE_SUFFIXES:
        raise InputError(
            f"-o {output} looks like a table, but a model goes there. Try a name like {output.stem}.mcm."
        )
    if method not in ("mcm-auto", "mcm"):
        raise unknown_name("method", method, ("mcm-auto", "mcm"))
    reading = TableOptions(
        sep, decimal, encoding, skip_rows, date_format, (*(categorical or ()),), (*(ignore or ()),)
    )
    from mcm.detectors.estimators import MCM, AutoMCM
    from mcm.table_commands import fit_file

    model = AutoMCM(budget=budget) if method == "mcm-auto" else MCM()
    model.set_params(contamination=contamination, random_state=seed, device=device)
    for key, values in flags.parse_overrides(overrides or []).items():
        if key not in model.get_params():
            raise unknown_name(f"{method} parameter", key, model.get_params())
        if len(values) != 1:
            raise InputError(f"--set {key} needs exactly one value here. To compare values, use `mcm run`.")
        model.set_params(**{key: values[0]})
    notes = fit_file(model, table, reading, id_column=id_column, label=label)
    model.save(output)
    width = max(map(len, notes))
    for column, note in notes.items():
        print(f"{column:{width}}  {note}")
    print(
        f"Fitted on {len(model.labels_):,} rows. Scores above {model.threshold_:.4g} are flagged. "
        f"Model: {output}"
    )


def score(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `mcm fit`.")],
    table: Table,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A CSV file. Default: standard output.")
    ] = None,
    explain: Annotated[
        int, Option(metavar="N", min=0, help="Add the N columns that contribute most to each score.")
    ] = 0,
    id_column: Identifier = None,
    device: flags.Device = "auto",
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
) -> None:
    """Score each row of a table, and flag the anomalies."""
    if output is not None:
        _check_output(output, model, table)
        if output.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
            raise InputError(
                f"Scores are written as CSV, not as {output.suffix}. Try -o {output.with_suffix('.csv')}."
            )
    reading = TableOptions(sep, decimal, encoding, skip_rows, date_format)
    from mcm.detectors.estimators import AutoMCM
    from mcm.table_commands import score_file, write_csv

    chunks = score_file(AutoMCM.load(model, device), table, reading, id_column=id_column, explain=explain)
    if output is not None:
        with replacing(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(chunks, file)
        return
    # Held back until the last row is scored, so that a late error cannot leave a plausible half.
    with tempfile.TemporaryFile() as held, io.TextIOWrapper(held, "utf-8", newline="") as text:
        write_csv(chunks, text)
        text.seek(0)
        sys.stdout.buffer.writelines(held)


COMMANDS = {"fit": fit, "score": score}
