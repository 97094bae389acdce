"""Each published cell beside ours, and the largest gaps."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sweeps.reports.controls import Controls
from sweeps.reports.matrix import Measured
from sweeps.reports.naming import LARGEST_GAPS
from sweeps.reports.published import Printed, printed_for
from sweeps.reports.table import NO_VALUE, Row, Table, Value, counted, main_text, positions, sentences
from sweeps.reports.tables.styling import study_table
from sweeps.reports.view import StudyView
from sweeps.store.records import Metric

LEAST_TOLERANCE = 0.01
_MOST_GAPS = 10
_MOST_NAMED_GAPS = 3
_CONTROL = "Control is the study's first control, on the same test rows."


@dataclass(frozen=True)
class Gap:
    view: StudyView
    item: Measured
    metric: Metric
    printed: Printed
    ours: Value
    control: Value

    @property
    def difference(self) -> Value:
        return Value(self.ours.number - self.printed.value, is_gap=True)

    @property
    def within(self) -> bool:
        spread = 0.0 if math.isnan(self.ours.spread) else self.ours.spread
        return round(abs(self.difference.number), 9) <= max(spread, LEAST_TOLERANCE)


def gaps_of(view: StudyView, controls: Controls) -> list[Gap]:
    gaps = []
    for item in view.measured():
        for metric in view.known_metrics.values():
            if printed := printed_for(view.block, metric.name, item.cell):
                control = controls.beside(view, item, metric)
                gaps.append(Gap(view, item, metric, printed, item.value(metric), control))
    return gaps


def distinct_complete(gaps: Iterable[Gap]) -> list[Gap]:
    """Largest first. Studies share fits, and a fit that two of them set beside one number counts once."""
    distinct = {(*gap.item.keys, gap.metric, gap.printed.value): gap for gap in gaps if not gap.ours.problem}
    return sorted(distinct.values(), key=lambda gap: -abs(gap.difference.number))


def agreement(gaps: Sequence[Gap]) -> str:
    complete = [gap for gap in gaps if not gap.ours.problem]
    close = [gap for gap in complete if gap.within]
    if any(gap.view.has_spreads for gap in complete):
        tolerance = "one standard deviation over our seeds of the published value"
        tolerance += f", or {LEAST_TOLERANCE} if that is more"
    else:
        tolerance = f"{LEAST_TOLERANCE} of the published value"
    text = f"{len(close):,} of {counted(len(complete), 'complete cell')} lie within {tolerance}."
    stalled = sum(bool(gap.ours.warning) for gap in close)
    if stalled:
        text += f" In {stalled:,} of those a fit did not learn, so they show no working method."
    return text


def _worst_few(gaps: Sequence[Gap]) -> str:
    worst = [gap for gap in distinct_complete(gaps) if not gap.within][:_MOST_NAMED_GAPS]
    if not worst:
        return ""
    listed = [
        f"{gap.view.label(gap.item.cell.column)} on {gap.view.label(gap.item.row)}, "
        f"{gap.metric.label} {gap.difference.number:+.3f}"
        for gap in worst
    ]
    return f"Largest gaps: {'; '.join(listed)}."


def _yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"


def _learned(gap: Gap) -> str:
    known = {gap.view.stored.learned(key) for key in gap.item.keys} - {None}
    return _yes_or_no(all(known)) if known else NO_VALUE


def reproduction_table(view: StudyView, gaps: list[Gap]) -> Table:
    rows: list[Row] = [
        [
            NO_VALUE if gap.printed.table is None else Value.count(gap.printed.table),
            gap.item.row,
            gap.item.cell.column,
            gap.metric.label,
            Value(gap.printed.value),
            gap.ours,
            gap.difference,
            NO_VALUE if gap.ours.problem else _yes_or_no(gap.within),
            gap.printed.doubt,
            _learned(gap),
            gap.control,
        ]
        for gap in gaps
    ]
    header = ["Table", "Dataset", "Column", "Metric", "Published", "Ours", "Difference", "Within spread"]
    header += ["Doubtful", "Learned", "Control"]
    empty = [
        name
        for name in ("Table", "Learned", "Control")
        if all(main_text(row[header.index(name)]) == NO_VALUE for row in rows)
    ]
    legend = []
    if "Control" not in empty:
        legend.append(_CONTROL)
    if view.record.protocol != "released" and isinstance(view.block.published, str):
        legend.append(
            "The published cells come from the released protocol, so differences are to be expected."
        )
    return study_table(
        view,
        "reproduction",
        "published beside measured",
        header,
        rows,
        caption=sentences(agreement(gaps), _worst_few(gaps)),
        legend=sentences(*legend),
        csv_only=positions(header, *empty),
    )


def largest_gaps_table(gaps: Iterable[Gap]) -> Table:
    complete = distinct_complete(gaps)
    largest = complete[:_MOST_GAPS]
    rows: list[Row] = [
        [
            gap.view.record.name,
            gap.view.label(gap.item.row),
            gap.view.label(gap.item.cell.column),
            gap.metric.label,
            Value(gap.printed.value),
            gap.ours,
            gap.difference,
            gap.control,
            gap.printed.doubt,
        ]
        for gap in largest
    ]
    header = ["Study", "Dataset", "Column", "Metric", "Published", "Ours", "Difference"]
    header += ["Control", "Doubtful"]
    caption = (
        f"{agreement(complete)} These are the furthest, of any method. Each study's own table has all its "
        f"cells and says how they were made. {_CONTROL}"
    )
    notes = []
    if any(gap.ours.warning for gap in largest):
        notes.append("‡ marks a chosen fit that did not learn.")
    basis = "; ".join(dict.fromkeys(gap.view.text.basis for gap in largest))
    return Table(LARGEST_GAPS, "Largest gaps", caption, header, rows, notes, basis=basis)
