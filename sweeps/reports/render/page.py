"""The report as one HTML file that needs no network."""

import base64
import json
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from sweeps.reports.render.formats import to_latex
from sweeps.reports.status import status_table
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.store import Contents

if TYPE_CHECKING:
    from sweeps.reports.section import Section


def render_page(
    sections: "list[Section]", shown: dict[str, tuple[RunRecord, StudyRecord]], contents: Contents
) -> str:
    environment = Environment(
        loader=PackageLoader("sweeps.reports.render", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"latex": to_latex, "base64": lambda content: base64.b64encode(content).decode()}
    records = [record for _, record in shown.values()]
    counts, complete = status_table(records, contents.fits)
    fits = contents.fits[contents.fits["key"].isin([key for record in records for key in record.keys()])]  # noqa: SIM118
    runs: dict[str, tuple[RunRecord, list[str]]] = {}
    for name, (run, _) in shown.items():
        runs.setdefault(run.id, (run, []))[1].append(name)
    return environment.get_template("page.html").render(
        sections=sections,
        counts=counts,
        complete=complete,
        damaged=contents.damaged,
        flattered=[record.name for record in records if any(_used_test_labels(record))],
        runs=runs.values(),
        hardware=fits["device_name"].value_counts().to_dict(),
        software=[json.loads(text) for text in fits["versions"].unique()],
    )


def _used_test_labels(record: StudyRecord) -> list[bool]:
    return [
        cell.tuned_by == "published" or (cell.tried > 1 and record.select == "test") for cell in record.cells
    ]
