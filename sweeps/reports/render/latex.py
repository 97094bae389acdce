"""Tables as LaTeX, for one or two columns. Users' text stays text, unless they gave its LaTeX themselves."""

import re
from collections.abc import Mapping

from sweeps.reports.render.formats import one_line
from sweeps.reports.table import Row, Table, Value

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
        "–": r"\textendash{}",
    }
)
_PAGE_ROWS = 32
_COLUMN_CHARACTERS = 50  # What fits one column of two
_MOST_WRAPPED_ROWS, _LONGEST_UNWRAPPED, _LONGEST_WRAPPED_WORD = 10, 26, 16


def latex_text(text: str, own: Mapping[str, str]) -> str:
    names = "|".join(map(re.escape, sorted(filter(None, own), key=len, reverse=True)))
    pieces = re.split(rf"(?<![\w-])({names})(?![\w-])", text) if names else [text]
    escaped = (
        own[piece] if at % 2 else piece.translate(_ESCAPES).replace("--", "-{}-")
        for at, piece in enumerate(pieces)
    )
    return one_line("".join(escaped))


def _row(row: Row, own: Mapping[str, str]) -> str:
    def cell_text(cell: str | Value) -> str:
        if isinstance(cell, str):
            return latex_text(cell, own)
        wrapper = {"best": r"\textbf{%s}", "second": r"\underline{%s}", None: "%s"}[cell.place]
        tail = rf"\,{{\scriptsize {latex_text(cell.tail, {})}}}" if cell.tail else ""
        return wrapper % re.sub("^-", "$-$", latex_text(cell.main, {})) + tail

    return " & ".join(map(cell_text, row)) + r" \\"


def to_latex(table: Table) -> str:
    """Needs booktabs. With graphicx too, a wide table shrinks to the line. A long one is split."""
    table, own = table.for_readers(), table.latex
    widths = [
        max(len(cell) if isinstance(cell, str) else len(cell.main + cell.tail) for cell in column)
        for column in zip(table.header, *table.rows, *table.footer, strict=True)
    ]
    # Wrapped text makes rows taller, which only a short table has room for.
    wraps = [
        len(table.rows) <= _MOST_WRAPPED_ROWS
        and width > _LONGEST_UNWRAPPED
        and all(len(word) <= _LONGEST_WRAPPED_WORD for row in table.rows for word in str(row[at]).split())
        for at, width in enumerate(widths)
    ]
    alignment = "".join(
        "r" if table.is_numeric(at) else "p{8em}" if wrap else "l" for at, wrap in enumerate(wraps)
    )
    environment = "table*" if sum(widths) + 3 * len(widths) > _COLUMN_CHARACTERS else "table"
    title = table.title.removeprefix(f"Table {table.number}: ")  # LaTeX numbers its own tables.
    caption = latex_text(f"{title}. {table.caption}", own)
    starts = range(0, max(1, len(table.rows)), _PAGE_ROWS)
    floats = []
    for start in starts:
        last = start == starts[-1]
        lines = [
            rf"\begin{{{environment}}}[tp]",
            r"\centering\small",
            *[rf"\caption{{{caption}}}\label{{{table.label or f'tab:{table.name}'}}}\smallskip"]
            * (start == 0),
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _row([*table.header], own),
            r"\midrule",
            *(_row(row, own) for row in table.rows[start : start + _PAGE_ROWS]),
            *([r"\midrule", *(_row(row, own) for row in table.footer)] if last and table.footer else []),
            r"\bottomrule",
            r"\end{tabular}}",
            *(
                rf"\par\smallskip{{\footnotesize\raggedright {latex_text(note, own)}\par}}"
                for note in table.notes * last
            ),
            rf"\end{{{environment}}}",
        ]
        floats.append("\n".join(lines))
    return "\n\\clearpage\n".join(floats) + "\n"
