"""The command that sweeps a table without labels, and ends in one model file."""

import shlex
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mcm.tables.options import TableOptions
from sweeps.cli import flags
from sweeps.cli.outputs import check_model_output
from sweeps.cli.printing import print_model, print_pairs, warnings_as_lines
from sweeps.ray_job import is_job, job_address, lasting

if TYPE_CHECKING:
    from sweeps.execution.tuning import Candidate

_AUTO = "mcm-auto"
_OF_AUTO = ("budget", "clean", "members")  # As for `mcm fit`, these need no method's name before them.


@warnings_as_lines()
def tune(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    id_column: flags.Identifier = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Marks known anomalies, which weigh the blend. It may be blank."),
    ] = None,
    method: Annotated[
        list[str] | None, Option("--method", "-m", help="Only this method of `mcm list studies portfolio`.")
    ] = None,
    seconds: Annotated[
        float, Option("--time", metavar="SECONDS", help="How long the sweep and the last training may take.")
    ] = 60,
    budget: flags.Budget = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="[METHOD.]KEY=V1,V2", help="Replaces a default or a search."),
    ] = None,
    contamination: flags.Contamination = None,
    seed: flags.Seed = None,
    device: flags.Device = "auto",
    address: Annotated[
        str | None, Option(metavar="HOST:PORT|auto", help="Sweep on this Ray cluster.")
    ] = None,
    executor: Annotated[
        str | None, Option(metavar="ray|inline", help="Default: inline, unless there is a cluster to join.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR|URI", help="Keep the sweep's fits here, for the next run to reuse.")
    ] = None,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    categorical: flags.Categorical = None,
    ignore: flags.Ignore = None,
    sheet: flags.Sheet = None,
) -> None:
    """Try many detectors on a table of mostly normal rows, and train the best blend of them."""
    deadline = time.monotonic() + seconds
    from mcm.detectors.base import CONTAMINATION
    from mcm.detectors.blend import detector_of
    from mcm.parameters import positive
    from mcm.table_commands import fit_table, read_for_fitting
    from sweeps.execution import tuning
    from sweeps.studies.request import Request

    if is_job():
        output = lasting(output)
    check_model_output(output, table)
    positive(60).check("--time", seconds)
    share = CONTAMINATION.check(
        "contamination", flags.FLAGGED_SHARE if contamination is None else contamination
    )
    seed = 42 if seed is None else seed
    reading = TableOptions(
        sep, decimal, encoding, skip_rows, date_format, tuple(categorical or ()), tuple(ignore or ()), sheet
    )
    request = Request(
        [tuning.STUDY],
        methods=method or [],
        seeds=[seed],
        overrides=_overrides(overrides or [], budget),
        device=device,
        address=address,
        executor=executor or ("ray" if address or job_address() else "inline"),
        no_report=True,
        command=shlex.join(["mcm", *sys.argv[1:]]),
    )
    cells = read_for_fitting(table, reading, id_column=id_column, label=label, fewest_rows=tuning.FEWEST_ROWS)
    n_known = int(cells.is_known_anomaly.sum())
    source = tuning.swept_source(table, cells, reading, seed)
    with tempfile.TemporaryDirectory(prefix="mcm-tune-") as scratch:
        request = replace(request, table=source, out=out or scratch)
        candidates = tuning.sweep(request, len(cells.cells) - n_known, deadline)

    kept = sorted((own for own in candidates if own.weight), key=lambda own: -own.weight)
    members = [own.as_member() for own in kept]
    model = detector_of(members, contamination=share, random_state=seed, device=device)
    notes, n_rows = fit_table(model, cells, reading)
    files = model.save(output, made_from=[table])
    print_pairs(notes.items())
    _print_candidates(candidates, source.rows - n_known, n_known)
    print(_why(kept, n_known))
    if caps := [own.most_rows for own in kept if own.most_rows]:
        print(f"To bound the time, members learnt from samples of {min(caps):,} rows or more.")
    print_model(f"Fitted on {n_rows:,} rows.", model, files)


def _overrides(assignments: list[str], budget: float | None) -> dict[str, list[Any]]:
    given = ({} if budget is None else {"budget": [budget]}) | flags.parse_overrides(assignments)
    return {f"{_AUTO}.{key}" if key in _OF_AUTO else key: values for key, values in given.items()}


def _print_candidates(candidates: list["Candidate"], n_rows: int, n_known: int) -> None:
    tried = [(own, own.result) for own in candidates if own.result is not None]
    print(f"\nTried {len(tried)} of {len(candidates)} settings on {n_rows:,} rows, a fifth of them held out.")
    lines = [("Setting", f"Probe AUC  {'Known AUC-PR  ' if n_known else ''}Weight")]
    for own, result in sorted(tried, key=lambda pair: -pair[0].weight):
        if not own.is_sound:
            lines.append((own.label, f"{result['status']}: {result['error']}"))
            continue
        by_labels = f"{result['validation_auc_pr']:12.3f}  " if n_known else ""
        weight = f"{own.weight:.0%}" if own.weight else "-"
        lines.append((own.label, f"{result['probe_auc']:9.3f}  {by_labels}{weight:>6}"))
    if tried:
        print_pairs(lines)
    if untried := dict.fromkeys(own.method.name for own in candidates if own.result is None):
        print(
            f"There was no time for some or all settings of {', '.join(untried)}. Raise --time to try them."
        )


def _why(kept: list["Candidate"], n_known: int) -> str:
    first = kept[0]
    what = first.label if len(kept) == 1 else f"a blend of {len(kept)} settings"
    if first.result is None:
        return f"Kept {what} untried."
    if n_known:
        return (
            f"Kept {what}. Weights go by how far above the held-out rows the {n_known:,} known anomalies "
            "score, and by the probes, which are made-up anomalies."
        )
    if first.method.head_start and len(kept) == 1:
        return (
            f"Kept {what}. Without known anomalies, no blend has beaten it on both clean and dirty tables, "
            "whatever the probes say. A few known anomalies in --label let the others compete."
        )
    return f"Kept {what}. Weights go by the rank in probe AUC: how well a setting finds made-up anomalies."


COMMANDS = {"tune": tune}
