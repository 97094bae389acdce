"""The commands that run studies."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mcm.errors import InputError, unknown_name
from mcm.tables.options import TableOptions
from sweeps.cli import flags

if TYPE_CHECKING:
    from sweeps.data.sources import Source

INTERRUPTED = 130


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
        str | None, Option(metavar="released|stated|fair|adbench|given", help="How rows are split.")
    ] = None,
    select: Annotated[
        str | None,
        Option(metavar="RULE", help="What chooses settings: auto, label-free, validation, test or transfer."),
    ] = None,
    published_settings: Annotated[
        bool, Option("--published-settings", help="Skip tuning: start from the published settings.")
    ] = False,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that marks anomalies in your files.")
    ] = None,
    out: Annotated[str, Option(metavar="DIR|URI", help="Where results go.")] = "results",
    name: Annotated[str, Option(metavar="TEXT", help="What status and compare call this run.")] = "",
    track: Annotated[
        list[str] | None, Option(metavar="tensorboard|mlflow", help="Also give each fit to this tracker.")
    ] = None,
    data_dir: flags.DataDir = None,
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
            name=name,
            track=track or [],
            command=command,
        )
        _, complete = carry_out(request, dry_run=dry_run)
    except KeyboardInterrupt:
        from sweeps.secrets import command_without_secrets

        # This may go to a job's log.
        command = command_without_secrets(command, flags.parse_overrides(overrides or []))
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


def list_names(
    kind: Annotated[str, Argument(metavar="studies|datasets|oddbench|methods")],
    name: Annotated[str | None, Argument(metavar="[STUDY]", help="Print this study's file.")] = None,
) -> None:
    """List the built-in studies, datasets or methods."""
    if name is not None:
        from sweeps.studies.loading import study_text

        if kind != "studies":
            raise InputError(f"Only `mcm list studies` takes a name. Try: mcm list {kind}")
        print(study_text(name), end="")
    elif kind == "studies":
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


COMMANDS = {"run": run, "reference": reference, "list": list_names}
