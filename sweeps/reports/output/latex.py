"""Tables as LaTeX, for one or two columns. Users' text stays text, unless they gave its LaTeX themselves."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from functools import lru_cache

from sweeps.reports.output.formats import one_line
from sweeps.reports.output.table import Row, Table, Value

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
# Lengths are in characters and lines of \small type.
_COLUMN_WIDTH = 50  # What fits one column of two
_WIDEST = 112  # A table that shrinks to the line can still be read.
_LINE_WIDTH = 80
_PAGE_LINES = 44
_LONGEST_CAPTION = 5 * _LINE_WIDTH
_WRAPPINGS = (44, 36, 28, 22, 16)  # For a column of text; the first at which the table fits
_Lines = list[list[str]]  # A row's cells, each as its lines


@lru_cache(4_096)
def _escaped(text: str) -> str:
    return text.translate(_ESCAPES).replace("--", "-{}-")


def latex_text(text: str, own: Mapping[str, str]) -> str:
    longest_first = sorted(filter(None, own), key=len, reverse=True)
    if not longest_first:
        return one_line(_escaped(text))
    names = "|".join(map(re.escape, longest_first))
    pieces = re.split(rf"(?<![\w-])({names})(?![\w-])", text)  # Every second piece is a name.
    return one_line("".join(own[piece] if at % 2 else _escaped(piece) for at, piece in enumerate(pieces)))


@lru_cache(4_096)
def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _stacked(value: Value) -> list[str]:
    """A number with its remarks under it."""
    spread, mark, problem = value.tail.removesuffix(" ‡").partition(" †")
    under = [spread, *_wrapped(mark + problem, 12), value.printed]
    return [value.main + (" ‡" if value.warning else ""), *filter(None, under)]


def _laid_out(table: Table) -> tuple[list[_Lines], list[int]]:
    """The header and all rows in the roomiest form that fits, and each column's width."""
    rows = table.rows + table.footer
    plain = [
        [cell if isinstance(cell, str) else f"{cell.main}{cell.tail} {cell.printed}".rstrip() for cell in row]
        for row in rows
    ]
    widths = [2 + max(map(len, column)) for column in zip(table.header, *plain, strict=True)]
    if sum(widths) <= _WIDEST:
        return [[[text] for text in row] for row in [table.header, *plain]], widths
    columns = [
        [cell if isinstance(cell, str) else _stacked(cell) for cell in column]
        for column in zip(table.header, *rows, strict=True)
    ]
    for width in _WRAPPINGS:
        laid_out = [
            [_wrapped(cell, width) if isinstance(cell, str) else cell for cell in column[1:]]
            for column in columns
        ]
        for lines, name in zip(laid_out, table.header, strict=True):
            lines.insert(0, _wrapped(name, max([12, *(len(line) for cell in lines for line in cell)])))
        widths = [2 + max(len(line) for cell in lines for line in cell) for lines in laid_out]
        if sum(widths) <= _WIDEST or not any(
            len(cell) > _WRAPPINGS[-1] for column in columns for cell in column[1:]
        ):
            break
    return [list(row) for row in zip(*laid_out, strict=True)], widths


def _column_parts(widths: list[int], repeated: int) -> Iterator[list[int]]:
    """A table that is still too wide is cut into even parts, which each repeat its first columns."""
    n_parts = math.ceil(sum(widths[repeated:]) / max(_COLUMN_WIDTH, _WIDEST - sum(widths[:repeated])))
    size = math.ceil((len(widths) - repeated) / max(1, n_parts)) or 1
    for start in range(repeated, max(len(widths), repeated + 1), size):
        yield [*range(repeated), *range(start, min(start + size, len(widths)))]


def _cell(cell: str | Value, lines: list[str], own: Mapping[str, str], alignment: str) -> str:
    if isinstance(cell, str):
        # A name with its own LaTeX must not be cut in two.
        texts = [
            latex_text(line, own)
            for line in ([cell] if any(name in cell for name in own if " " in name) else lines)
        ]
    else:
        wrapper = {"best": r"\textbf{%s}", "second": r"\underline{%s}", None: "%s"}[cell.place]
        beside, *under = (_escaped(line.strip()) for line in [lines[0].removeprefix(cell.main), *lines[1:]])
        number = wrapper % re.sub("^-", "$-$", _escaped(cell.main))
        texts = [number + (rf"\,{{\scriptsize {beside}}}" if beside else "")]
        texts += [rf"{{\scriptsize {line}}}" for line in under]
    if len(texts) < 2:
        return "".join(texts)
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}" + r" \\ ".join(texts) + r"\end{tabular}"


def _caption_and_notes(table: Table) -> tuple[str, list[str]]:
    """A long caption keeps its first sentence and the protocol. The rest goes under the table."""
    title = table.title.removeprefix(f"Table {table.number}: ")  # LaTeX numbers its own tables.
    if len(table.full_caption) <= _LONGEST_CAPTION or not (table.method or table.legend or table.notes):
        return f"{title}. {table.full_caption}", table.notes
    first = re.split(r"(?<=\.) ", table.caption, maxsplit=1)[0]
    basis = f" ({table.basis})" if table.method and len(table.basis) < 2 * _LINE_WIDTH else ""
    return f"{title}{basis}. {first}", [table.full_caption.removeprefix(first), *table.notes]


def _height(text: str) -> int:
    return 1 + math.ceil(len(text) / _LINE_WIDTH)


def to_latex(table: Table) -> str:
    """Needs booktabs. With graphicx too, a wide table shrinks to the line. A long one is split."""
    table = table.for_readers()
    own, (laid_out, widths) = table.latex, _laid_out(table)
    rows: list[Row] = [[*table.header], *table.rows, *table.footer]
    alignments = ["r" if table.is_numeric(at) else "l" for at in range(len(widths))]
    caption, notes = _caption_and_notes(table)
    label = table.label or f"tab:{table.name}"
    floats = [[rf"\caption{{{latex_text(caption, own)}}}\label{{{label}}}\smallskip"]]
    room = _PAGE_LINES - _height(caption)
    for part in _column_parts(widths, repeated=min(2, alignments.index("r")) if "r" in alignments else 1):
        header, *body = [
            (
                " & ".join(_cell(row[at], lines[at], own, alignments[at]) for at in part) + r" \\",
                max(len(lines[at]) for at in part),
            )
            for row, lines in zip(rows, laid_out, strict=True)
        ]
        if table.rows and table.footer:
            body.insert(len(table.rows), (r"\midrule", 0))
        pages: list[list[str]] = [[]]
        room -= header[1] + 3
        for line, height in body:
            if height > room:
                pages.append([])
                room = _PAGE_LINES - header[1] - 3
            pages[-1].append(line)
            room -= height
        for at, page in enumerate(pages):
            if at:
                floats.append([])
            if page or not body:
                floats[-1] += [
                    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                    rf"\begin{{tabular}}{{{''.join(alignments[at] for at in part)}}}",
                    *(
                        r"\toprule",
                        header[0],
                        r"\midrule",
                        *page,
                        r"\bottomrule",
                        r"\end{tabular}}\par\smallskip",
                    ),
                ]
    for note in notes:
        if (room := room - _height(note)) < 0:
            floats.append([])
            room = _PAGE_LINES - _height(note)
        floats[-1].append(rf"{{\footnotesize\raggedright {latex_text(note, own)}\par}}\smallskip")
    environment = (
        "table*" if sum(widths) > _COLUMN_WIDTH or len(table.full_caption) > _LONGEST_CAPTION else "table"
    )
    opening = [
        rf"\begin{{{environment}}}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
    ]
    return "\\clearpage\n".join(
        "\n".join([*opening, *lines, rf"\end{{{environment}}}", ""]) for lines in floats
    )
