"""`mcm fit`, `mcm score` and `mcm check`."""

import io
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TABLE_SUFFIXES, TableOptions
from mcm.writing import readers_of, replacing
from sweeps.cli import flags

if TYPE_CHECKING:
    import pandas as pd

    from mcm.detectors.base import Detector
    from mcm.table_commands import Findings

Table = Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file.")]
Identifier = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="An identifier to carry through to the scores.")
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="Marks known anomalies, which are not trained on.")
]
MethodName = Annotated[str, Option("--method", "-m", metavar="mcm-auto|mcm", help="The detector.")]
Budget = Annotated[
    float | None, Option(help="Scales the rows that mcm-auto learns from, and so its time. Default: 1.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the detector.")
]
Contamination = Annotated[
    float | None, Option(help="The share of new, ordinary rows that the threshold flags. Default: 0.01.")
]
Seed = Annotated[int | None, Option(help="Seeds every random choice. Default: 42.")]

_METHODS = ("mcm-auto", "mcm")
FLAGGED_SHARE = 0.01
_CHECK_REASONS = 3
_FLAGS_BY_PARAMETER = {
    "budget": "--budget",
    "contamination": "--contamination",
    "random_state": "--seed",
    "device": "--device",
}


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


def _check_scores_output(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    _check_output(output, *inputs)
    if output.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise InputError(
            f"Scores are written as CSV, not as {output.suffix}. Try -o {output.with_suffix('.csv')}."
        )


def _detector(
    method: str, overrides: list[str] | None, *, clean: bool | str = "auto", **from_flags: object
) -> "Detector":
    """`from_flags` holds the parameters that have flags of their own, and None for a flag that is absent."""
    if method not in _METHODS:
        raise unknown_name("method", method, _METHODS)
    from mcm.detectors.estimators import MCM, AutoMCM

    detector_class = AutoMCM if method == "mcm-auto" else MCM
    model = detector_class(contamination=FLAGGED_SHARE)
    if isinstance(model, AutoMCM):
        model.clean = clean
    given = {name: value for name, value in from_flags.items() if value is not None}
    if method == "mcm" and given.pop("budget", None) is not None:
        _warn("--budget has no effect with -m mcm. To change its time, use --set epochs=N.")

    for key, values in flags.parse_overrides(overrides or []).items():
        if key not in model.get_params():
            raise unknown_name(f"{method} parameter", key, model.get_params())
        if len(values) != 1:
            raise InputError(f"--set {key} needs exactly one value here. To compare values, use `mcm run`.")
        if key in given and given[key] != values[0]:
            _warn(f"{_FLAGS_BY_PARAMETER[key]} has no effect, since --set {key} takes its place.")
        given[key] = values[0]
    model.set_params(**given)

    if model.get_params().get("members") == "neighbours":
        _warn_of_network_flags(model.device, given.get("precision"))
    return model


def _warn_of_network_flags(device: str, precision: object = None) -> None:
    cause = "since this detector has no networks, and finds neighbours on the CPU"
    if device not in ("auto", "cpu"):
        _warn(f"--device {device} has no effect, {cause}.")
    if precision is not None:
        _warn(f"--set precision has no effect, {cause}.")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _none_if_auto(device: str) -> str | None:
    return None if device == "auto" else device


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Each once, on standard error, when the command has succeeded. A failure gets its one line alone."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"Warning: {message}", file=sys.stderr)


def _printable(text: str) -> str:
    """Line breaks and terminal codes in the user's text are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    """Two aligned columns."""
    shown = [(_printable(left), _printable(right)) for left, right in pairs]
    width = max((len(left) for left, _ in shown), default=0)
    for left, right in shown:
        print(f"{left:{width}}  {right}")


def _write_scores(chunks: Iterable["pd.DataFrame"], output: Path, *made_from: Path) -> None:
    from mcm.table_commands import write_csv

    with (
        replacing(output, readers_of(made_from, output)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        write_csv(chunks, file)


def print_model(how_made: str, model: "Detector", files: list[Path]) -> None:
    print(f"{how_made} Scores above {model.threshold_:.4g} are flagged. Model: {files[0]}")
    if len(files) == 1:
        return
    kept = model.ensemble_.kept_rows
    if kept is None:
        content, cure = "cells of the training rows", "With the default scaling and masking, MCM needs none."
    else:
        content = f"{len(kept):,} of the training rows"
        cure = "AutoMCM with members=networks needs none, and is less accurate."
    print(
        f"{files[1]} holds {content}, which the model needs. Only you can read it: guard it as you do the "
        f"table. {cure}"
    )


@warnings_as_lines()
def fit(
    table: Table,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    id_column: Identifier = None,
    label: Label = None,
    method: MethodName = "mcm-auto",
    budget: Budget = None,
    overrides: Overrides = None,
    contamination: Contamination = None,
    seed: Seed = None,
    device: flags.Device = "auto",
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    categorical: flags.Categorical = None,
    ignore: flags.Ignore = None,
    sheet: flags.Sheet = None,
) -> None:
    """Learn what is normal from a table of mostly normal rows."""
    check_model_output(output, table)
    reading = TableOptions(
        sep, decimal, encoding, skip_rows, date_format, tuple(categorical or ()), tuple(ignore or ()), sheet
    )
    model = _detector(
        method,
        overrides,
        budget=budget,
        contamination=contamination,
        random_state=seed,
        device=_none_if_auto(device),
    )
    from mcm.table_commands import fit_table, read_for_fitting

    cells = read_for_fitting(table, reading, id_column=id_column, label=label)
    notes, n_rows = fit_table(model, cells, reading)
    files = model.save(output, made_from=[table])
    print_pairs(notes.items())
    print_model(f"Fitted on {n_rows:,} rows.", model, files)


@warnings_as_lines()
def score(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `mcm fit`, `tune` or `refit`.")],
    table: Table,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A CSV file. Default: standard output.")
    ] = None,
    explain: Annotated[
        int, Option(metavar="N", min=0, help="Add the N columns that contribute most to each score.")
    ] = 0,
    id_column: Identifier = None,
    contamination: Annotated[
        float | None, Option(help="The share of ordinary rows to flag. Default: as at `mcm fit`.")
    ] = None,
    device: flags.Device = "auto",
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    sheet: flags.Sheet = None,
    masking: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="The masking of a model that has one of your own.")
    ] = None,
) -> None:
    """Score each row of a table, and flag the anomalies."""
    from mcm.detectors.model_files import rows_path

    _check_scores_output(output, model, rows_path(model), table)
    reading = TableOptions(sep, decimal, encoding, skip_rows, date_format, sheet=sheet)
    from mcm.detectors.estimators import AutoMCM
    from mcm.detectors.subclasses import changes_scores, needs_subclass
    from mcm.table_commands import score_file, write_csv

    detector = AutoMCM.load(model, device, masking=masking)
    if changes_scores(type(detector)):
        raise needs_subclass(model, type(detector).__name__)
    if not detector.ensemble_.parts:
        _warn_of_network_flags(device)
    if contamination is not None:
        detector.set_contamination(contamination)
        if detector.calibration == "training":
            _warn(f"{model} has no held-out scores, so more rows than that may be flagged. Fit it again.")
    chunks = score_file(detector, table, reading, id_column=id_column, explain=explain)
    if output is not None:
        _write_scores(chunks, output, model, table)
        return
    # Held back until the last row is scored, so that a late error cannot leave a plausible half.
    with tempfile.TemporaryFile() as held, io.TextIOWrapper(held, "utf-8", newline="") as text:
        write_csv(chunks, text)
        text.seek(0)
        sys.stdout.buffer.writelines(held)


@warnings_as_lines()
def check(
    table: Table,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV file: the table with scores and reasons."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many rows to print.")] = 10,
    explain: Annotated[
        int | None, Option(metavar="N", min=0, help="How many reasons get columns in FILE. Default: 3.")
    ] = None,
    id_column: Identifier = None,
    label: Label = None,
    method: MethodName = "mcm-auto",
    budget: Budget = None,
    overrides: Overrides = None,
    contamination: Annotated[
        float | None, Option(help="The share of the rows to flag in FILE. Default: 0.01.")
    ] = None,
    seed: Seed = None,
    device: flags.Device = "auto",
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    categorical: flags.Categorical = None,
    ignore: flags.Ignore = None,
    sheet: flags.Sheet = None,
) -> None:
    """Find the odd rows of one table, and say why they are odd."""
    _check_scores_output(output, table)
    reading = TableOptions(
        sep, decimal, encoding, skip_rows, date_format, tuple(categorical or ()), tuple(ignore or ()), sheet
    )
    model = _detector(
        method,
        overrides,
        clean=False,
        budget=budget,
        contamination=contamination,
        random_state=seed,
        device=_none_if_auto(device),
    )
    from mcm.table_commands import check_file

    if model.calibration != "held-out":
        _warn("--set calibration has no effect on `check`, which always scores rows that are held out.")
    if output is None:
        for flag, value in {"--explain": explain, "--contamination": contamination}.items():
            if value is not None:
                _warn(f"{flag} has no effect without -o, since it bears only on that file.")
    n_reasons = _CHECK_REASONS if explain is None else explain
    found = check_file(model, table, reading, id_column=id_column, label=label, explain=n_reasons)
    if output is not None:
        _write_scores([found.rows], output, table)
    _print_findings(found, top)
    if output is not None:
        print(f"Every row, with its score and reasons: {output}")


def _print_findings(found: "Findings", top: int) -> None:
    from mcm.tables.text import shortened

    print_pairs(found.notes.items())
    if found.unreadable:
        print("\nCells that cannot be read:")
        print_pairs(
            (name, f"{len(cells):,}, such as {shortened(cells.iloc[0])!r} in row {cells.index[0]}")
            for name, cells in found.unreadable.items()
        )
    oddest = found.rows.nlargest(top, "score")
    id_column = found.rows.columns[0]
    typical = found.rows["score"].median()
    print(f"\nThe {len(oddest)} oddest of {len(found.rows):,} rows. A typical row scores {typical:.2g}.")
    print_pairs(
        (f"{id_column} {name}", f"{value:8.3g}  {reason}")
        for name, value, reason in zip(oddest[id_column], oddest["score"], oddest["reason"], strict=True)
    )


COMMANDS = {"fit": fit, "score": score, "check": check}
