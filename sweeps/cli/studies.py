"""The commands that run studies."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TableOptions
from sweeps.cli import flags

if TYPE_CHECKING:
    from sweeps.data.sources import Source

INTERRUPTED = 130

DataDir = Annotated[
    str | None,
    Option(metavar="DIR", help="Where datasets are kept. Default: $MCM_DATA_DIR, then your cache."),
]


def run(
    studies: Annotated[list[str], Argument(metavar="STUDY...", help="Built-in names or YAML files.")],
    dataset: Annotated[
        list[str] | None,
        Option("--dataset", "-d", help="A name, suite, file or folder; replaces the study's."),
    ] = None,
    method: Annotated[
        list[str] | None, Option("--method", "-m", help="A name, file.py:Class, import path, or all.")
    ] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="Replaces the study's seeds.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="[METHOD.]KEY=V1,V2", help="Replaces a default or a tuning axis."),
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="released|fair|adbench|given", help="How rows are split.")
    ] = None,
    select: Annotated[
        str | None,
        Option(metavar="RULE", help="What chooses a setting: test, validation, label-free or transfer."),
    ] = None,
    published_settings: Annotated[
        bool, Option("--published-settings", help="Skip tuning: start from the published settings.")
    ] = False,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that marks anomalies in your files.")
    ] = None,
    out: Annotated[str, Option(metavar="DIR|URI", help="Where results go.")] = "results",
    data_dir: DataDir = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Run without the datasets that cannot be had.")
    ] = False,
    device: flags.Device = "auto",
    address: Annotated[str | None, Option(metavar="HOST:PORT|auto", help="Join this Ray cluster.")] = None,
    executor: Annotated[
        str, Option(metavar="ray|inline", help="Inline trains in this process, without Ray.")
    ] = "ray",
    wait: Annotated[
        float, Option(metavar="SECONDS", min=1, help="How long to wait for a cluster to supply a worker.")
    ] = 900,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="End a fit that takes longer, and store it as failed.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Train at most N packs at once. Default: one per usable core.")
    ] = None,
    packs_per_gpu: Annotated[
        int | None,
        Option(metavar="N", help="How many packs share a GPU. Default: two, where the card allows it."),
    ] = None,
    no_report: Annotated[
        bool, Option("--no-report", help="Print the tables, but write no report files.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the fits and the time, and train nothing.")
    ] = False,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = "utf-8",
    skip_rows: flags.SkipRows = 0,
    date_format: flags.DateFormat = None,
    categorical: flags.Categorical = None,
    ignore: flags.Ignore = None,
    sheet: flags.Sheet = None,
) -> None:
    """Train a study's missing fits, then report. Run it again to resume."""
    command = shlex.join(["mcm", *sys.argv[1:]])
    try:
        from sweeps.api.running import carry_out
        from sweeps.studies.request import Request

        request = Request(
            studies,
            datasets=dataset or [],
            methods=method or [],
            seeds=flags.parse_seeds(seeds),
            overrides=flags.parse_overrides(overrides or []),
            protocol=protocol,
            select=select,
            published_settings=published_settings,
            label=label,
            table_options=TableOptions(
                sep=sep,
                decimal=decimal,
                encoding=encoding,
                skip_rows=skip_rows,
                date_format=date_format,
                categorical=tuple(categorical or ()),
                ignore=tuple(ignore or ()),
                sheet=sheet,
            ),
            out=out,
            data_dir=data_dir,
            skip_missing=skip_missing,
            device=device,
            address=address,
            executor=executor,
            wait=wait,
            timeout=timeout,
            workers=workers,
            packs_per_gpu=packs_per_gpu,
            no_report=no_report,
            command=command,
        )
        _, complete = carry_out(request, dry_run=dry_run)
    except KeyboardInterrupt:
        print(
            f"\nInterrupted. Finished fits are stored. To resume, run the same command again:\n  {command}",
            file=sys.stderr,
        )
        raise Exit(INTERRUPTED) from None
    raise Exit(0 if complete else 1)


def reference(out: Annotated[str, Option(metavar="DIR|URI", help="Where results go.")] = "results") -> None:
    """Show the shipped reproduction of the paper. Later runs into that folder reuse its fits."""
    from sweeps.api import running

    print(f"Report: {running.reference(out)}")


def refit(
    out: Annotated[str, Argument(metavar="OUT", help="The folder or s3:// address that a run wrote to.")],
    study: Annotated[str, Argument(metavar="STUDY", help="A study that ran there.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    dataset: Annotated[str | None, Option("--dataset", "-d", help="Needed if the study has several.")] = None,
    column: Annotated[
        str | None, Option("--column", "--method", "-m", help="Needed if the study has several.")
    ] = None,
    seed: Annotated[int | None, Option(help="Whose setting and rows to take. Default: the first.")] = None,
    data_dir: DataDir = None,
    device: flags.Device = "auto",
) -> None:
    """Train the MCM or AutoMCM setting that a study chose again, into a model file for `mcm score`."""
    from sweeps.execution import refit as refitting
    from sweeps.store.store import Store

    if output.suffix.lower() != ".mcm" or not output.parent.is_dir():
        raise InputError(f"-o {output} must be a .mcm file in an existing folder, such as model.mcm.")
    winner = refitting.find_winner(Store(out).read(), study, dataset, column, seed)
    row = winner.row
    if not winner.method.has_model_file:
        raise InputError(
            f"{row['method']} has no model file. In Python, sweeps.refit gives you the detector."
        )
    refitting.refit(winner, data_dir, device).save(output)
    print(
        f"Refitted {row['method']} on {row['dataset']}, seed {row['seed']}, as chosen by the "
        f"{winner.rule} rule (test AUC-PR {row['auc_pr']:.4f}). Model: {output}"
    )


def list_names(kind: Annotated[str, Argument(metavar="studies|datasets|oddbench|methods")]) -> None:
    """List the built-in studies, datasets or methods."""
    if kind == "studies":
        from sweeps.studies.loading import built_in_studies, load_study

        for name in built_in_studies():
            print(f"{name:18}{load_study(name)[1].description}")
    elif kind == "datasets":
        from sweeps.data.sources import catalogue

        _print_datasets(catalogue())
    elif kind == "oddbench":
        from sweeps.data import oddbench

        _print_datasets(oddbench.catalogue())
    elif kind == "methods":
        from sweeps.methods.registry import built_in_methods

        for method in built_in_methods().values():
            defaults = " ".join(f"{name}={rule.default}" for name, rule in method.parameters.items())
            print(f"{method.name:12}{method.description}\n{'':12}  {defaults}")
    else:
        raise unknown_name("list", kind, ("studies", "datasets", "oddbench", "methods"))


def _print_datasets(sources: dict[str, "Source"]) -> None:
    width = max(map(len, sources)) + 2
    print(f"{'name':{width}}{'rows':>8}{'features':>10}{'anomalies':>11}  suites")
    for name, source in sources.items():
        counts = (source.rows, source.features, source.anomalies)
        rows, features, anomalies = counts if source.is_sized else ("?", "?", "?")
        print(f"{name:{width}}{rows:>8}{features:>10}{anomalies:>11}  {', '.join(source.suites)}")


COMMANDS = {"run": run, "reference": reference, "refit": refit, "list": list_names}
