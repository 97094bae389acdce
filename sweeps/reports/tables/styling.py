"""Gives a study's table the name, title and look that its `report:` block asks for."""

from collections.abc import Sequence
from dataclasses import replace

from sweeps.reports.matrix import Matrix
from sweeps.reports.naming import file_stem
from sweeps.reports.table import Row, Table, Value, some
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import Marked, TableStyle

PLACES = "Best in bold, second underlined."


def style_of(view: StudyView, kind: str) -> TableStyle:
    return view.block.tables.get(kind, TableStyle())


def study_table(
    view: StudyView,
    kind: str,
    subject: str,
    header: list[str],
    rows: list[Row],
    *,
    caption: str,
    notes: list[str],
    footer: Sequence[Row] = (),
    csv_only: frozenset[int] = frozenset(),
) -> Table:
    block, style = view.block, style_of(view, kind)
    digits = block.digits if style.digits is None else style.digits
    spreads = block.spreads if style.spreads is None else style.spreads

    def styled(cell: str | Value) -> str | Value:
        return (
            view.label(cell) if isinstance(cell, str) else replace(cell, digits=digits, shows_spread=spreads)
        )

    title = style.title or f"{view.record.name}: {subject}"
    if style.number:
        title = f"Table {style.number}: {style.title or subject[0].upper() + subject[1:]}"
    if not spreads:
        caption = caption.replace("Mean ± standard deviation over", "Mean over")
    own_caption = style.caption.text if isinstance(style.caption, Marked) else style.caption
    return Table(
        file_stem(view.record.name, kind, style.number),
        title,
        caption if own_caption is None else own_caption,
        [view.label(name) for name in [style.heading or header[0], *header[1:]]],
        [list(map(styled, row)) for row in rows],
        notes,
        [list(map(styled, row)) for row in footer],
        view.text.basis,
        csv_only,
        style.number,
        style.label,
        {own.text: own.latex for own in [*block.names.values(), style.caption] if isinstance(own, Marked)},
    )


def coverage_notes(view: StudyView, matrix: Matrix) -> list[str]:
    """The study's notes, and which rows the averages leave out."""
    left_out = [
        view.label(row) for row, shared in zip(matrix.rows, matrix.shared_rows, strict=True) if not shared
    ]
    if not left_out:
        return view.text.notes
    covered = f"{matrix.shared_rows.sum()} of {len(matrix.rows)} rows"
    return [
        *view.text.notes,
        f"Averages cover {covered}, the same for every column. Left out as incomplete: {some(left_out)}.",
    ]
