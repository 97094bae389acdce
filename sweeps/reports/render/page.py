"""The report as one HTML file that needs no network."""

import base64
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from sweeps.reports.glossary import glossary_of
from sweeps.reports.joining import JoinedRuns
from sweeps.reports.overview import Overview, fits_behind, provenance_table
from sweeps.reports.render.formats import to_csv
from sweeps.reports.render.latex import to_latex
from sweeps.reports.render.layout import Item, front_groups, is_at_the_front
from sweeps.reports.render.lookup import Lookup
from sweeps.reports.section import Section
from sweeps.reports.status import status_table
from sweeps.reports.table import Table, some
from sweeps.reports.view import StudyView
from sweeps.store.damage import damage_notes
from sweeps.store.records import RunRecord
from sweeps.store.store import Contents

_WRAPPED_TEXT = 18  # Characters to which the page can narrow a column of long text
_MOST_CELLS = 6_000  # Of one table. Beyond that a browser grows slow, and the CSV serves better.


def _base64(content: bytes | str) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def _characters(table: Table) -> int:
    """Its least width, from which the styles pick a layout for phones and a type size for print."""
    return sum(min(width, _WRAPPED_TEXT) + 2 for width in table.widths())


def _most_rows(table: Table) -> int:
    return max(1, _MOST_CELLS // len(table.header))


def _anchor(item: Item) -> str:
    """A table and a figure may share a name."""
    return item.name if isinstance(item, Table) or item.number else f"picture-{item.name}"


@cache  # It keeps the compiled template.
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("sweeps.reports.render", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "latex": to_latex,
        "csv": to_csv,
        "base64": _base64,
        "characters": _characters,
        "most_rows": _most_rows,
        "anchor": _anchor,
    }
    environment.tests |= {"at_the_front": is_at_the_front, "table": lambda item: isinstance(item, Table)}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _runs_shown(views: Sequence[StudyView]) -> list[tuple[RunRecord, list[str]]]:
    """Each with the studies that it gave cells to."""
    runs: dict[str, tuple[RunRecord, list[str]]] = {}
    for view in views:
        for run in view.study.runs:
            runs.setdefault(run.id, (run, []))[1].append(view.title)
    return [runs[run_id] for run_id in sorted(runs)]


def render_page(overview: Overview, sections: list[Section], joined: JoinedRuns, contents: Contents) -> str:
    views = overview.views
    counts, complete = status_table([view.record for view in views], contents.fits)
    glossary = glossary_of(views)
    template = _environment().get_template("page.html")
    return template.render(
        answers=overview.answers(contents.fits, joined.left_out),
        groups=front_groups(sections, leaderboard_first=overview.leaderboard_first),
        sections=sections,
        unfolded=[overview.sections[view].anchor for view in overview.just_run if not view.block.leaderboard],
        glossary=glossary,
        lookup=Lookup(views, glossary),
        counts=counts,
        complete=complete,
        warnings=[
            *joined.faults,
            *damage_notes(contents.damaged),
            *(note for view in views for note in view.study.versions),
            *dict.fromkeys(warning for view in views for warning in view.text.below_chance),
        ],
        flattered=some((view.title for view in views if view.text.used_test_labels), 3),
        left_out=joined.left_out,
        runs=_runs_shown(views),
        origins=provenance_table(fits_behind(views, contents.fits)),
    )
