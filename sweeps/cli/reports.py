"""The commands that read a store."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

Out = Annotated[str, Argument(metavar="OUT", help="The folder or s3:// address that a run wrote to.")]


def report(
    out: Out,
    run_id: Annotated[
        str | None, Option("--run", metavar="ID", help="Show this run, not each study's latest.")
    ] = None,
) -> None:
    """Rebuild the tables, figures and page from stored results."""
    from sweeps.api.reading import damage_notes
    from sweeps.reports.build import write_report
    from sweeps.store.store import Store

    store = Store(out)
    contents = store.read()
    for note in damage_notes(store, contents):
        print(note, file=sys.stderr)
    write_report(store, contents, run_id)
    print(f"Report: {store.location.describe('report/index.html')}")


def status(out: Out) -> None:
    """Count done, failed and missing fits, also while a run is going."""
    from rich.console import Console

    from sweeps.api.reading import damage_notes
    from sweeps.reports.render.terminal import print_table
    from sweeps.reports.status import status_table
    from sweeps.store.records import latest_studies
    from sweeps.store.store import Store

    store = Store(out)
    contents = store.read()
    table, complete = status_table(
        (study for _, study in latest_studies(contents.runs).values()), contents.fits
    )
    table.notes += damage_notes(store, contents)
    print_table(table, Console())
    raise Exit(0 if complete else 1)


COMMANDS = {"report": report, "status": status}
