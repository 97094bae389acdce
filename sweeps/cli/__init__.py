"""The `mcm` command. Commands import what they need when they run, so that help is instant."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from mcm import __version__
from mcm.errors import InputError
from sweeps.cli import doctor, refit, reports, studies, tables, tune

app = typer.Typer(
    help="Rerun, check and extend the MCM paper, or find anomalies in your own table.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (studies, refit, reports, tables, tune, doctor):
    for name, command in module.COMMANDS.items():
        app.command(name)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mcm-sweeps {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Flags that stand before the command."""


def main() -> None:
    # Also where a shell has started us with Ctrl-C ignored, as it does for background jobs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A console without λ must not cost a finished run its table.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            app(prog_name="mcm")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        print(
            f"Error: Cannot use {error.filename!s:.200}: {error.strerror}. Check the name and its access.",
            file=sys.stderr,
        )
        sys.exit(2)
