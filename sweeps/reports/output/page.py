"""The report as one HTML file that needs no network. Its own ids hold a `_`, which no file's name does."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from html import escape
from typing import Any, NamedTuple

from sweeps.reports.output.figure import Figure
from sweeps.reports.output.table import CellName, Row, Table, Value, main_text

Item = Table | Figure
_WRAPPED_TEXT = 18  # Characters to which the page can narrow a column of long text
_GROUPS = {"verdicts": "Verdicts", "tables": "Tables", "figures": "Figures", "leaderboard": "Leaderboard"}


class Finding(NamedTuple):
    """A sentence at the top of the page. Text between backticks is a command."""

    text: str
    anchor: str  # Where on the page its evidence is
    lead: str = ""  # Shown in bold before the text


@dataclass
class Section:
    anchor: str
    title: str
    summary: str
    items: list[Item] = field(default_factory=list)
    is_open: bool = False


@dataclass
class Links:
    """What leads to a pop-up."""

    cells: dict[CellName, int] = field(default_factory=dict)
    names: dict[str, tuple[str, str]] = field(default_factory=dict)  # By its text: a dataset or a method


def anchor_of(item: Item) -> str:
    return item.name if isinstance(item, Table) or item.number else f"figure_{item.name}"


def _group_of(item: Item) -> str:
    """Where it stands at the front of the page, if it does."""
    if isinstance(item, Figure) and item.part:
        return ""
    return ("tables" if isinstance(item, Table) else "figures") if item.number else item.group


def _front(sections: Sequence[Section], first: str) -> list[Section]:
    def in_order_of_number(item: Item) -> tuple[int, str]:
        digits, letter = re.findall(r"(\d+)(\D*)", item.number or "1000")[0]
        return int(digits), letter

    items = sorted((item for section in sections for item in section.items), key=in_order_of_number)
    groups = [
        Section(
            f"part_{group}",
            title,
            "",
            [item for item in items if _group_of(item) == group],
            group != "figures",
        )
        for group, title in sorted(_GROUPS.items(), key=lambda entry: entry[0] != first)
    ]
    return [group for group in groups if group.items]


def _characters(table: Table) -> int:
    """Its least width, from which the styles pick a layout for phones and a type size for print."""
    longest_words = [max(name.split(), key=len, default="") for name in table.header]
    columns = zip(longest_words, *table.rows, *table.footer, strict=True)
    return sum(min(max(len(main_text(cell)) for cell in column), _WRAPPED_TEXT) + 2 for column in columns)


def _rows(links: Links, rows: list[Row], header: list[str]) -> str:
    """As HTML. A template would take seconds for a leaderboard's cells."""

    @cache
    def text_cell(text: str, name: str | None) -> str:
        content = escape(text)
        if text in links.names:
            kind, target = links.names[text]
            content = f'<button type="button" data-{kind}="{escape(target)}">{content}</button>'
        classes = "text" + " long" * (len(text) > (18 if name else 24)) + " longer" * (len(text) > 80)
        if name is None:
            return f'<th scope="row" class="{classes}">{content}</th>'
        return f'<td data-name="{name}" class="{classes}">{content}</td>'

    def number_cell(value: Value, name: str) -> str:
        tag, attributes = "span", f' class="{value.place}"' if value.place else ""
        if value.cell in links.cells:
            tag, attributes = "button", f'{attributes} type="button" data-cell="{links.cells[value.cell]}"'
        remarks = filter(None, [value.tail.replace("‡", f"‡ {value.warning}").strip(), value.printed])
        under = "".join(f"<small>{escape(text)}</small>" for text in remarks)
        marks = " data-lower" * value.lower_is_better + ' class="problem"' * bool(
            value.problem or value.warning
        )
        order = abs(value.number) if value.is_gap else value.number
        content = f"<{tag}{attributes}>{escape(value.main)}</{tag}>{under}"
        return f'<td data-name="{name}" data-number="{order:.8g}"{marks}>{content}</td>'

    html, names = [], [escape(name) for name in header]
    for row in rows:
        html.append("<tr>")
        for at, (cell, name) in enumerate(zip(row, names, strict=True)):
            html.append(
                text_cell(cell, name if at else None) if isinstance(cell, str) else number_cell(cell, name)
            )
        html.append("</tr>\n")
    return "".join(html)


def render_page(
    sections: list[Section], first_group: str, links: Links, files: Mapping[str, bytes], **parts: Any
) -> str:
    """`files` has the tables' other formats, which the page carries with it. page.html names the parts."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__, ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "characters": _characters,
        "anchor": anchor_of,
        "rows": partial(_rows, links),
    }
    environment.tests |= {"at_the_front": _group_of, "table": lambda item: isinstance(item, Table)}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html")
    return page.render(sections=sections, groups=_front(sections, first_group), files=files, **parts)
