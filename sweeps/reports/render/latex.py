"""Tables as LaTeX, for one or two columns. Users' text stays text, unless they gave its LaTeX themselves."""

import re
from collections.abc import Mapping

from sweeps.reports.render.formats import one_line
from sweeps.reports.table import Row, Table, Value, main_text

_ESCAPES = str.maketrans(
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
        "‡": r"\ddag{}",
        "“": "``",
        "”": "''",
        "–": r"\textendash{}",
    }
)
_PAGE_ROWS = 32
_COLUMN_CHARACTERS = 50  # What fits one column of two
_MOST_WRAPPED_ROWS = 16
_LONGEST_UNWRAPPED = 26  # Characters, as are the next two
_LONGEST_NARROW = 80
_LONGEST_WRAPPED_WORD = 16


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES).replace("--", "-{}-")


def latex_text(text: str, own: Mapping[str, str]) -> str:
    longest_first = sorted(filter(None, own), key=len, reverse=True)
    if not longest_first:
        return one_line(_escaped(text))
    names = "|".join(map(re.escape, longest_first))
    pieces = re.split(rf"(?<![\w-])({names})(?![\w-])", text)  # Every second piece is a name.
    return one_line("".join(own[piece] if at % 2 else _escaped(piece) for at, piece in enumerate(pieces)))


def _row(row: Row, own: Mapping[str, str]) -> str:
    def cell_text(cell: str | Value) -> str:
        if isinstance(cell, str):
            return latex_text(cell, own)
        wrapper = {"best": r"\textbf{%s}", "second": r"\underline{%s}", None: "%s"}[cell.place]
        tail = rf"\,{{\scriptsize {latex_text(cell.tail, {})}}}" if cell.tail else ""
        return wrapper % re.sub("^-", "$-$", latex_text(cell.main, {})) + tail

    return " & ".join(map(cell_text, row)) + r" \\"


def _widths(table: Table) -> list[int]:
    return [
        max(len(cell) if isinstance(cell, str) else len(cell.main + cell.tail) for cell in column)
        for column in zip(table.header, *table.rows, *table.footer, strict=True)
    ]


def _alignment(table: Table, column: int, width: int) -> str:
    if table.is_numeric(column):
        return "r"
    # Wrapped text makes rows taller, which only a short table has room for.
    if width <= _LONGEST_UNWRAPPED or len(table.rows) > _MOST_WRAPPED_ROWS:
        return "l"
    words = [word for row in table.rows for word in main_text(row[column]).split()]
    if any(len(word) > _LONGEST_WRAPPED_WORD for word in words):
        return "l"
    return "p{20em}" if width > _LONGEST_NARROW else "p{8em}"


def to_latex(table: Table) -> str:
    """Needs booktabs. With graphicx too, a wide table shrinks to the line. A long one is split."""
    table = table.for_readers()
    own, widths = table.latex, _widths(table)
    alignment = "".join(_alignment(table, column, width) for column, width in enumerate(widths))
    environment = "table*" if sum(widths) + 3 * len(widths) > _COLUMN_CHARACTERS else "table"
    title = table.title.removeprefix(f"Table {table.number}: ")  # LaTeX numbers its own tables.
    caption = latex_text(f"{title}. {table.full_caption}", own)
    label = table.label or f"tab:{table.name}"
    starts = range(0, max(1, len(table.rows)), _PAGE_ROWS)
    floats = []
    for start in starts:
        is_last = start == starts[-1]
        lines = [rf"\begin{{{environment}}}[tp]", r"\centering\small"]
        if start == 0:
            lines.append(rf"\caption{{{caption}}}\label{{{label}}}\smallskip")
        lines += [
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _row([*table.header], own),
            r"\midrule",
            *(_row(row, own) for row in table.rows[start : start + _PAGE_ROWS]),
        ]
        if is_last and table.footer:
            lines += [r"\midrule", *(_row(row, own) for row in table.footer)]
        lines += [r"\bottomrule", r"\end{tabular}}"]
        if is_last:
            for note in table.notes:
                lines.append(rf"\par\smallskip{{\footnotesize\raggedright {latex_text(note, own)}\par}}")
        lines.append(rf"\end{{{environment}}}")
        floats.append("\n".join(lines))
    return "\n\\clearpage\n".join(floats) + "\n"
