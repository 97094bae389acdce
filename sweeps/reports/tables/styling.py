"""Gives a study's table the name, title and look that its `report:` block asks for."""

from collections.abc import Sequence
from dataclasses import replace

from sweeps.reports.matrix import Matrix
from sweeps.reports.naming import capitalised, file_stem
from sweeps.reports.table import Row, Table, Value, percent, some
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import Marked, TableStyle

PLACES = "Best in bold, second underlined."


def style_of(view: StudyView, kind: str) -> TableStyle:
    return view.block.tables.get(kind, TableStyle())


def at_its_share(view: StudyView, subject: str) -> str:
    return subject if view.share is None else f"{subject} at {percent(view.share)} contamination"


def study_table(
    view: StudyView,
    kind: str,
    subject: str,
    header: list[str],
    rows: list[Row],
    *,
    caption: str = "",
    legend: str = "",
    notes: Sequence[str] = (),
    footer: Sequence[Row] = (),
    csv_only: frozenset[int] = frozenset(),
    holds_results: bool = True,
) -> Table:
    """A table that `holds_results` says how they were made, and explains the marks that it shows."""
    block, style = view.block, style_of(view, kind)
    digits = block.digits if style.digits is None else style.digits
    spreads = block.spreads if style.spreads is None else style.spreads

    def styled(cell: str | Value) -> str | Value:
        if isinstance(cell, str):
            return view.label(cell)
        return replace(cell, digits=digits, shows_spread=spreads)

    title = style.title or f"{view.title}: {subject}"
    if style.number:
        title = f"Table {style.number}: {style.title or capitalised(subject)}"
        if view.study.edition:
            title += f" ({view.study.edition})"
    own_latex = [own for own in [*block.names.values(), style.caption] if isinstance(own, Marked)]
    table = Table(
        name=file_stem(view.record.name, kind, style.number),
        title=title,
        caption=caption,
        header=[view.label(name) for name in [style.heading or header[0], *header[1:]]],
        rows=[[styled(cell) for cell in row] for row in rows],
        notes=list(notes),
        footer=[[styled(cell) for cell in row] for row in footer],
        legend=legend,
        basis=view.text.basis,
        csv_only=csv_only,
        number=style.number,
        label=style.label,
        latex={own.text: own.latex for own in own_latex},
    )
    if holds_results:
        values = [cell for row in table.rows for cell in row if isinstance(cell, Value)]
        table.method = view.text.method(spreads=any("±" in value.tail for value in values))
        table.notes = [
            *view.text.notes(
                marks_incomplete=any(value.problem for value in values),
                marks_stalled=any(value.warning for value in values),
            ),
            *notes,
        ]
    if style.caption is not None:
        own_caption = style.caption.text if isinstance(style.caption, Marked) else style.caption
        table = replace(table, caption=own_caption, method="", legend="")
    return table


def coverage_notes(view: StudyView, matrix: Matrix) -> list[str]:
    """Which rows the averages leave out."""
    left_out = [
        view.label(row)
        for part in matrix.by_share().values()
        for row, shared in zip(part.rows, part.shared_rows, strict=True)
        if not shared
    ]
    if not left_out:
        return []
    covered = f"{len(matrix.rows) - len(left_out)} of {len(matrix.rows)} rows"
    return [f"Averages cover {covered}, the same for every column. Left out as incomplete: {some(left_out)}."]
