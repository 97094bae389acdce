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
        "§": r"\S{}",
        "“": "``",
        "”": "''",
        "–": r"\textendash{}",
    }
)
# Lengths are in characters and lines of \small type.
_COLUMN_WIDTH = 50  # What fits one column of two
_WIDEST = 118  # A table that shrinks to the line can still be read.
_WIDEST_UNCUT = 150  # Numbers bear more shrinking, and are better seen side by side.
_LINE_WIDTH = 80
_PAGE_LINES = 44
_LONGEST_CAPTION = 5 * _LINE_WIDTH
_LONGEST_UNWRAPPED, _NARROWEST_TEXT = 28, 18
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
    spread, mark, problem = value.tail.removesuffix(value.cautions).partition(" †")
    under = [spread, *_wrapped(mark + problem, 12), value.printed]
    return [value.main + value.cautions, *filter(None, under)]


def _laid_out(table: Table) -> tuple[list[_Lines], list[int]]:
    """Each row's cells as their lines, from the header down, and each column's width."""
    rows: list[Row] = [[*table.header], *table.rows, *table.footer]
    plain = [[cell if isinstance(cell, str) else cell.in_full for cell in row] for row in rows]
    widths = [2 + max(map(len, column)) for column in zip(*plain, strict=True)]
    if sum(widths) <= _WIDEST:
        return [[[text] for text in row] for row in plain], widths
    # Remarks go under their numbers, and columns of long text share the room that the others leave.
    body = [[[cell] if isinstance(cell, str) else _stacked(cell) for cell in row] for row in rows[1:]]
    widths = [max([0, *(len(line) for row in body for line in row[at])]) for at in range(len(widths))]
    widths = [
        max(width, *map(len, name.split() or " ")) for width, name in zip(widths, table.header, strict=True)
    ]
    wishes = {at: math.sqrt(width) for at, width in enumerate(widths) if width > _LONGEST_UNWRAPPED}
    room = _WIDEST - sum(2 if at in wishes else 2 + width for at, width in enumerate(widths))
    for at, wish in wishes.items():
        widths[at] = min(widths[at], max(_NARROWEST_TEXT, int(room * wish / sum(wishes.values()))))
        for row in body:
            row[at] = [line for text in row[at] for line in _wrapped(text, widths[at])]
    header = [_wrapped(name, width) for name, width in zip(table.header, widths, strict=True)]
    return [header, *body], [2 + width for width in widths]


def _column_parts(widths: list[int], repeated: int) -> Iterator[list[int]]:
    """A table that is still too wide is cut into even parts, which each repeat its first columns."""
    n_parts = math.ceil(sum(widths[repeated:]) / max(_COLUMN_WIDTH, _WIDEST_UNCUT - sum(widths[:repeated])))
    size = math.ceil((len(widths) - repeated) / max(1, n_parts)) or 1
    for start in range(repeated, max(len(widths), repeated + 1), size):
        yield [*range(repeated), *range(start, min(start + size, len(widths)))]


def _cell(cell: str | Value, lines: list[str], alignment: str, own: Mapping[str, str]) -> str:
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
    basis = f" Under the {table.basis}." if table.method and len(table.basis) < 2 * _LINE_WIDTH else ""
    return f"{title}.{basis} {first}", [table.full_caption.removeprefix(first), *table.notes]


def _height(text: str) -> int:
    return 1 + math.ceil(len(text) / _LINE_WIDTH)


def _tabular(header: str, lines: list[str], alignment: str) -> list[str]:
    shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    opening = [shrink, rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
    return [*opening, *lines, r"\bottomrule", r"\end{tabular}}\par\smallskip"]


def to_latex(table: Table) -> str:
    """Needs booktabs. With graphicx too, a wide table shrinks to the line. A long one is split."""
    table = table.for_readers()
    own, (laid_out, widths) = table.latex, _laid_out(table)
    alignments = ["r" if table.is_numeric(at) else "l" for at in range(len(widths))]
    rows: list[Row] = [[*table.header], *table.rows, *table.footer]
    cells = [
        [_cell(cell, lines[at], alignments[at], own) for at, cell in enumerate(row)]
        for row, lines in zip(rows, laid_out, strict=True)
    ]
    caption, notes = _caption_and_notes(table)
    floats = [
        [rf"\caption{{{latex_text(caption, own)}}}\label{{{table.label or f'tab:{table.name}'}}}\smallskip"]
    ]
    room = _PAGE_LINES - _height(caption)
    for part in _column_parts(widths, repeated=min(2, [*alignments, "r"].index("r"))):
        header, *body = [" & ".join(row[at] for at in part) + r" \\" for row in cells]
        header_height, *heights = [max(len(lines[at]) for at in part) for lines in laid_out]
        if table.rows and table.footer:
            body[len(table.rows)] = "\\midrule\n" + body[len(table.rows)]
        alignment, start, room = "".join(alignments[at] for at in part), 0, room - header_height - 3
        for at, height in enumerate(heights):
            if height > room:
                floats[-1] += _tabular(header, body[start:at], alignment) if at > start else []
                floats.append([])
                start, room = at, _PAGE_LINES - header_height - 3
            room -= height
        floats[-1] += _tabular(header, body[start:], alignment)
    for note in notes:
        if (room := room - _height(note)) < 0:
            floats.append([])
            room = _PAGE_LINES - _height(note)
        floats[-1].append(rf"{{\footnotesize\raggedright {latex_text(note, own)}\par}}\smallskip")
    name = "table*" if sum(widths) > _COLUMN_WIDTH or len(table.full_caption) > _LONGEST_CAPTION else "table"
    setup = r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}"
    texts = ["\n".join([rf"\begin{{{name}}}[tp]", setup, *lines, rf"\end{{{name}}}", ""]) for lines in floats]
    return "\\clearpage\n".join(texts)
