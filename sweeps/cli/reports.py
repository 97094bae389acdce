"""The commands that read a store."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

Out = Annotated[str, Argument(metavar="OUT", help="The folder or s3:// address that a run wrote to.")]


def report(
    out: Out,
    run_id: Annotated[str | None, Option("--run", metavar="ID", help="Show this run alone.")] = None,
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metric", metavar="auc_pr|auc_roc|f1", help="Replaces the studies' metrics; the first ranks."
        ),
    ] = None,
) -> None:
    """Rebuild the tables, figures and page from stored results."""
    from sweeps.reports.build import write_report
    from sweeps.store.damage import damage_notes
    from sweeps.store.store import Store

    store = Store(out)
    contents = store.read()
    for note in damage_notes(contents.damaged, store.location.describe("")):
        print(note, file=sys.stderr)
    for fault in write_report(store, contents, run_id, metrics or ()):
        print(fault, file=sys.stderr)
    print(f"Report: {store.location.describe('report/index.html')}")


def status(
    out: Out,
    show_tracebacks: Annotated[
        bool, Option("--traceback", help="Show where each failed fit failed, and what it printed.")
    ] = False,
    watch: Annotated[bool, Option("--watch", help="Keep it up to date until the run ends.")] = False,
) -> None:
    """Show whether a run is going, how far it has got, and each column's best so far."""
    from rich.console import Console

    from sweeps.status import watching
    from sweeps.status.view import read_status
    from sweeps.store.store import Store

    store, console = Store(out), Console()
    if watch:
        found = watching.watch(store, console)
    else:
        found = read_status(store)
        watching.show(found, console)
    for text in found.tracebacks if show_tracebacks else ():
        print(f"\n{text}")
    raise Exit(0 if found.is_complete else 1)


def compare(
    out: Out,
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="A second store.")] = None,
    study: Annotated[str | None, Option(metavar="NAME", help="Needed where there are several.")] = None,
    runs: Annotated[
        list[str] | None, Option("--run", metavar="ID", help="The first side's run; again for the second's.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="NAME", help="Only this column; again for another to set against it."),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="auc_pr|auc_roc|f1", help="Default: the study's first.")
    ] = None,
) -> None:
    """Set a study's latest results beside its earlier ones, another store's, or another column's."""
    from rich.console import Console

    from sweeps.api.reading import comparison_tables
    from sweeps.reports.output.terminal import print_table

    for table in comparison_tables(out, other, study, runs or [], columns or [], metric):
        print_table(table, Console())


COMMANDS = {"report": report, "status": status, "compare": compare}
