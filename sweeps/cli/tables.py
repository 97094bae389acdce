"""`mcm fit`, `mcm score` and `mcm check`."""

import io
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TableOptions
from sweeps.cli import flags
from sweeps.cli.outputs import check_model_output, check_scores_output, write_scores
from sweeps.cli.printing import print_model, print_pairs, warn, warnings_as_lines

if TYPE_CHECKING:
    from mcm.detectors.base import Detector
    from mcm.table_commands import Findings

Table = Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="Marks known anomalies, which are not trained on.")
]
MethodName = Annotated[str, Option("--method", "-m", metavar="mcm-auto|mcm", help="The detector.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the detector.")
]

_METHODS = ("mcm-auto", "mcm")
_CHECK_REASONS = 3
_FLAGS_BY_PARAMETER = {
    "budget": "--budget",
    "contamination": "--contamination",
    "random_state": "--seed",
    "device": "--device",
}


def _detector(
    method: str, overrides: list[str] | None, *, clean: bool | str = "auto", **from_flags: object
) -> "Detector":
    """`from_flags` holds the parameters that have flags of their own, and None for a flag that is absent."""
    if method not in _METHODS:
        raise unknown_name("method", method, _METHODS)
    from mcm.detectors.estimators import MCM, AutoMCM

    detector_class = AutoMCM if method == "mcm-auto" else MCM
    model = detector_class(contamination=flags.FLAGGED_SHARE)
    if isinstance(model, AutoMCM):
        model.clean = clean
    given = {name: value for name, value in from_flags.items() if value is not None}
    if method == "mcm" and given.pop("budget", None) is not None:
        warn("--budget has no effect with -m mcm. To change its time, use --set epochs=N.")

    for key, values in flags.parse_overrides(overrides or []).items():
        if key not in model.get_params():
            raise unknown_name(f"{method} parameter", key, model.get_params())
        if len(values) != 1:
            raise InputError(f"--set {key} needs exactly one value here. To compare values, use `mcm run`.")
        if key in given and given[key] != values[0]:
            warn(f"{_FLAGS_BY_PARAMETER[key]} has no effect, since --set {key} takes its place.")
        given[key] = values[0]
    model.set_params(**given)

    if model.get_params().get("members") == "neighbours":
        _warn_of_network_flags(model.device, given.get("precision"))
    return model


def _warn_of_network_flags(device: str, precision: object = None) -> None:
    cause = "since this detector has no networks, and finds neighbours on the CPU"
    if device not in ("auto", "cpu"):
        warn(f"--device {device} has no effect, {cause}.")
    if precision is not None:
        warn(f"--set precision has no effect, {cause}.")


def _none_if_auto(device: str) -> str | None:
    return None if device == "auto" else device


@warnings_as_lines()
def fit(
    table: Table,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    id_column: flags.Identifier = None,
    label: Label = None,
    method: MethodName = "mcm-auto",
    budget: flags.Budget = None,
    overrides: Overrides = None,
    contamination: flags.Contamination = None,
    seed: flags.Seed = None,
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
    id_column: flags.Identifier = None,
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

    check_scores_output(output, model, rows_path(model), table)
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
            warn(f"{model} has no held-out scores, so more rows than that may be flagged. Fit it again.")
    chunks = score_file(detector, table, reading, id_column=id_column, explain=explain)
    if output is not None:
        write_scores(chunks, output, model, table)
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
    id_column: flags.Identifier = None,
    label: Label = None,
    method: MethodName = "mcm-auto",
    budget: flags.Budget = None,
    overrides: Overrides = None,
    contamination: Annotated[
        float | None, Option(help="The share of the rows to flag in FILE. Default: 0.01.")
    ] = None,
    seed: flags.Seed = None,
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
    check_scores_output(output, table)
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
        warn("--set calibration has no effect on `check`, which always scores rows that are held out.")
    if output is None:
        for flag, value in {"--explain": explain, "--contamination": contamination}.items():
            if value is not None:
                warn(f"{flag} has no effect without -o, since it bears only on that file.")
    n_reasons = _CHECK_REASONS if explain is None else explain
    found = check_file(model, table, reading, id_column=id_column, label=label, explain=n_reasons)
    if output is not None:
        write_scores([found.rows], output, table)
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
