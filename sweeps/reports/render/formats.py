"""Tables as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re

from mcm.writing import csv_text
from sweeps.reports.table import Row, Table, Value

_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # After a row's \\ they would be its arguments.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "λ": r"$\lambda$",
        "×": r"$\times$",
        "†": r"\dag{}",
        "–": r"\textendash{}",
    }
)
_LATEX_PAGE_ROWS = 34
_LATEX_LINE_CHARACTERS = 62


def _one_line(text: str) -> str:
    return " ".join(text.split())


def to_csv(table: Table) -> str:
    """Plain numbers under the table's own header; spreads and problems follow in columns of their own."""
    rows = table.rows + table.footer

    def plain(cell: str | Value) -> object:
        return (
            csv_text(cell)
            if isinstance(cell, str)
            else ""
            if math.isnan(cell.number)
            else f"{cell.number:.10g}"
        )

    columns = [(name, [plain(row[at]) for row in rows]) for at, name in enumerate(table.header)]
    for at, name in enumerate(table.header):
        values = [cell if isinstance(cell := row[at], Value) else Value(math.nan) for row in rows]
        if any(not math.isnan(value.spread) for value in values):
            columns.append((f"{name} sd", [plain(Value(value.spread)) for value in values]))
        if any(value.problem for value in values):
            columns.append((f"{name} problem", [value.problem for value in values]))
    if table.basis:
        columns.append(("basis", [table.basis] * len(rows)))
    text = io.StringIO()
    csv.writer(text).writerows(zip(*([csv_text(name), *cells] for name, cells in columns), strict=True))
    return text.getvalue()


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table) -> str:
    def cell_text(cell: str | Value) -> str:
        if isinstance(cell, str):
            return markdown_text(cell)
        wrapper = {"best": "**{}**", "second": "<ins>{}</ins>", None: "{}"}[cell.place]
        return wrapper.format(markdown_text(cell.main)) + cell.tail

    rule = ["---:" if table.is_numeric(at) else ":---" for at in range(len(table.header))]
    grid = [
        [*map(cell_text, table.header)],
        rule,
        *([*map(cell_text, row)] for row in table.rows + table.footer),
    ]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    heading = f"**{markdown_text(table.title)}.** {markdown_text(table.caption)}"
    return "\n\n".join([heading, lines, *map(markdown_text, table.notes)]) + "\n"


def latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX).replace("--", "-{}-")


def _latex_row(row: Row) -> str:
    def cell_text(cell: str | Value) -> str:
        if isinstance(cell, str):
            return latex_text(cell)
        wrapper = {"best": r"\textbf{%s}", "second": r"\underline{%s}", None: "%s"}[cell.place]
        return wrapper % latex_text(cell.main) + (
            rf"\,{{\scriptsize {latex_text(cell.tail)}}}" if cell.tail else ""
        )

    return " & ".join(map(cell_text, row)) + r" \\"


def to_latex(table: Table) -> str:
    """Needs booktabs. With graphicx too, a wide table shrinks to the line. A long one takes several pages."""
    alignment = "".join("r" if table.is_numeric(at) else "l" for at in range(len(table.header)))
    grid: list[Row] = [[*table.header], *table.rows, *table.footer]
    width = sum(
        max(len(c) if isinstance(c, str) else len(c.main + c.tail) for c in column) + 2
        for column in zip(*grid, strict=True)
    )
    title = re.sub(r"^Table \d+: ", "", table.title)  # LaTeX numbers its own tables.
    pages = []
    starts = range(0, max(1, len(table.rows)), _LATEX_PAGE_ROWS)
    for start in starts:
        last = start == starts[-1]
        body = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _latex_row([*table.header]),
            r"\midrule",
            *map(_latex_row, table.rows[start : start + _LATEX_PAGE_ROWS]),
            *([r"\midrule", *map(_latex_row, table.footer)] if last and table.footer else []),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if width > _LATEX_LINE_CHARACTERS:
            body = [r"\providecommand{\resizebox}[3]{#3}", r"\resizebox{\linewidth}{!}{%", *body, "}"]
        caption = rf"\caption{{{latex_text(f'{title}. {table.caption}')}}}\label{{tab:{table.name}}}"
        notes = [
            rf"\par\smallskip{{\footnotesize\raggedright {latex_text(note)}\par}}"
            for note in table.notes * last
        ]
        pages.append(
            "\n".join(
                [
                    r"\begin{table}[tp]",
                    r"\centering\small",
                    *[caption] * (start == 0),
                    *body,
                    *notes,
                    r"\end{table}",
                ]
            )
        )
    return "\n\\clearpage\n".join(pages) + "\n"
