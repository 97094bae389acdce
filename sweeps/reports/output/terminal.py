"""Prints a table for a person at a terminal, or for a log."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sweeps.reports.output.table import Table, Value

_UNLIMITED = 10_000
_LONG_CELL = 60  # Characters. A longer list, such as a blend's weights, gets a line for each item.


def _grid(table: Table, *, spreads: bool) -> RichTable:
    def cell_text(cell: str | Value) -> Text:
        if isinstance(cell, str):
            return Text(cell.replace("; ", "\n") if len(cell) > _LONG_CELL else cell)
        style = {"best": "bold", "second": "underline", None: ""}[cell.place]
        return Text.assemble((cell.main, style), (cell.tail if spreads else cell.marks, "dim"))

    grid = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for at, name in enumerate(table.header):
        grid.add_column(Text(name), justify="right" if table.is_numeric(at) else "left", no_wrap=True)
    for row in table.rows + table.footer:
        grid.add_row(*map(cell_text, row))
    return grid


def print_table(table: Table, console: Console) -> None:
    """A number is never cut short: a table too wide for the terminal drops its spreads, then runs over."""
    table = table.for_readers()
    wide = Console(file=console.file, width=_UNLIMITED) if not console.is_jupyter else console
    grid = _grid(table, spreads=True)
    if console.is_terminal and wide.measure(grid).maximum > console.width:
        grid = _grid(table, spreads=False)
    console.print(Text(f"\n{table.title}", "bold"), soft_wrap=True)
    wide.print(grid)
    for line in filter(None, [table.full_caption, *table.notes]):
        console.print(Text(line, "dim"), soft_wrap=True)
