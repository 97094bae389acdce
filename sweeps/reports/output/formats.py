"""Tables as CSV and Markdown. Users' text stays text in each."""

import csv
import io
import math
import re
from functools import lru_cache

from mcm.writing import csv_text
from sweeps.reports.output.table import Table, Value

_NO_NUMBER = Value(math.nan)


def one_line(text: str) -> str:
    return " ".join(text.split())


def _digits(number: float) -> str:
    return "" if math.isnan(number) else f"{number:.10g}"


def to_csv(table: Table) -> str:
    """Plain numbers under the table's own header; spreads and remarks follow in columns of their own."""
    rows = table.rows + table.footer

    def plain(cell: str | Value) -> str:
        return csv_text(cell) if isinstance(cell, str) else cell.csv_text or _digits(cell.number)

    columns = [(name, [plain(row[at]) for row in rows]) for at, name in enumerate(table.header)]
    for at, name in enumerate(table.header):
        cells = [row[at] for row in rows]
        values = [cell if isinstance(cell, Value) else _NO_NUMBER for cell in cells]
        for heading, part in (("sd", "spread"), ("published", "published"), ("cap", "cap")):
            if any(numbers := [_digits(getattr(value, part)) for value in values]):
                columns.append((f"{name} {heading}", numbers))
        for remark in ("problem", "warning"):
            texts = [getattr(value, remark) for value in values]
            if any(texts):
                columns.append((f"{name} {remark}", texts))
    if table.basis:
        columns.append(("basis", [table.basis] * len(rows)))
    text = io.StringIO()
    csv.writer(text).writerows(zip(*([csv_text(name), *cells] for name, cells in columns), strict=True))
    return text.getvalue()


@lru_cache(4_096)
def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_cell(cell: str | Value) -> str:
    if isinstance(cell, str):
        return markdown_text(cell)
    wrapper = {"best": "**{}**", "second": "<ins>{}</ins>", None: "{}"}[cell.place]
    return wrapper.format(markdown_text(cell.main)) + cell.in_full.removeprefix(cell.main)


def markdown_grid(table: Table) -> str:
    table = table.for_readers()
    rule = ["---:" if table.is_numeric(at) else ":---" for at in range(len(table.header))]
    header = [markdown_text(name) for name in table.header]
    body = [[_markdown_cell(cell) for cell in row] for row in table.rows + table.footer]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def to_markdown(table: Table) -> str:
    heading = f"**{markdown_text(table.title)}.** {markdown_text(table.full_caption)}"
    return "\n\n".join([heading, markdown_grid(table), *map(markdown_text, table.notes)]) + "\n"
