"""The report as one HTML file that needs no network."""

import base64
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from sweeps.reports.joining import JoinedRuns
from sweeps.reports.overview import Finding, fits_behind, provenance_table
from sweeps.reports.render.formats import to_csv
from sweeps.reports.render.latex import to_latex
from sweeps.reports.section import Section
from sweeps.reports.status import damage_notes, status_table
from sweeps.reports.table import Table
from sweeps.reports.view import StudyView
from sweeps.store.records import RunRecord
from sweeps.store.store import Contents

_WRAPPED_TEXT = 18  # Characters to which the page can narrow a column of long text


def _base64(content: bytes | str) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def _characters(table: Table) -> int:
    """Its least width, from which the styles pick a layout for phones and a type size for print."""
    return sum(min(width, _WRAPPED_TEXT) + 2 for width in table.widths())


def render_page(
    sections: list[Section],
    answers: dict[str, list[Finding]],
    views: Sequence[StudyView],
    joined: JoinedRuns,
    contents: Contents,
) -> str:
    environment = Environment(
        loader=PackageLoader("sweeps.reports.render", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"latex": to_latex, "csv": to_csv, "base64": _base64, "characters": _characters}
    counts, complete = status_table([view.record for view in views], contents.fits)
    runs: dict[str, tuple[RunRecord, list[str]]] = {}
    for view in views:
        for run in view.study.runs:
            runs.setdefault(run.id, (run, []))[1].append(view.record.name)
    return environment.get_template("page.html").render(
        sections=sections,
        answers=answers,
        counts=counts,
        complete=complete,
        warnings=[
            *joined.faults,
            *damage_notes(contents.damaged),
            *dict.fromkeys(warning for view in views for warning in view.text.below_chance),
        ],
        flattered=[view.record.name for view in views if view.text.used_test_labels],
        left_out=joined.left_out,
        runs=[runs[run_id] for run_id in sorted(runs)],
        origins=provenance_table(fits_behind(views, contents.fits)),
    )
