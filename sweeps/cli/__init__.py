"""The `mcm` command. Commands import what they need when they run, so that help is instant."""

import io
import signal
import sys

import typer

from mcm.errors import InputError
from sweeps.cli import studies, tables

app = typer.Typer(
    help="Rerun, check and extend the MCM paper, or find anomalies in your own table.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (studies.run, studies.report, studies.status, tables.fit, tables.score):
    app.command()(command)
app.command("list")(studies.list_names)


def main() -> None:
    # Also where a shell has started us with Ctrl-C ignored, as it does for background jobs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A console without λ must not cost a finished run its table.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="mcm")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
