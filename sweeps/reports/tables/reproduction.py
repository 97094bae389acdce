"""Each published cell beside ours, and the largest gaps."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sweeps.reports.matrix import Measured
from sweeps.reports.naming import LARGEST_GAPS
from sweeps.reports.published import Printed, printed_for
from sweeps.reports.table import NO_VALUE, Row, Table, Value, counted, positions
from sweeps.reports.tables.styling import study_table
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import METRICS

LEAST_TOLERANCE = 0.01
_MOST_GAPS = 10
_CONTROL = "Control is a method that trains nothing, on the same test rows."


class Controls:
    """Each control's results, also for the studies that share its protocol, seeds and data but lack it."""

    def __init__(self, views: Iterable[StudyView]) -> None:
        self._found: dict[tuple[object, ...], Measured] = {}
        for view in views:
            for item in view.measured():
                if item.cell.column in view.block.controls and not item.problem:
                    self._found.setdefault(self._scene(view, item), item)
                    self._found.setdefault((view.record.name, item.row), item)

    @staticmethod
    def _scene(view: StudyView, item: Measured) -> tuple[object, ...]:
        record = view.record
        split = view.stored.get(item.keys[0], "split_key") if item.keys else None
        return record.protocol, record.select, *record.seeds, item.row, split

    def beside(self, view: StudyView, item: Measured, metric: str) -> Value:
        control = self._found.get((view.record.name, item.row)) or self._found.get(self._scene(view, item))
        return control.value(metric) if control else Value(math.nan)


@dataclass(frozen=True)
class Gap:
    view: StudyView
    item: Measured
    metric: str
    printed: Printed
    ours: Value
    control: Value

    @property
    def difference(self) -> Value:
        return Value(self.ours.number - self.printed.value, is_gap=True)

    @property
    def within(self) -> bool:
        tolerance = (
            LEAST_TOLERANCE if math.isnan(self.ours.spread) else max(self.ours.spread, LEAST_TOLERANCE)
        )
        return round(abs(self.difference.number), 9) <= tolerance

    @property
    def where(self) -> str:
        return f"{self.view.label(self.item.cell.column)} on {self.view.label(self.item.row)}"


def gaps_of(view: StudyView, controls: Controls) -> list[Gap]:
    return [
        Gap(view, item, metric, printed, item.value(metric), controls.beside(view, item, metric))
        for item in view.measured()
        for metric in METRICS
        if (printed := printed_for(view.block, metric, item.cell))
    ]


def distinct_complete(gaps: Iterable[Gap]) -> list[Gap]:
    """Largest first. Studies share fits, and a fit that two of them set beside one number counts once."""
    distinct = {(*gap.item.keys, gap.metric, gap.printed.value): gap for gap in gaps if not gap.ours.problem}
    return sorted(distinct.values(), key=lambda gap: -abs(gap.difference.number))


def agreement(gaps: Sequence[Gap]) -> str:
    complete = [gap for gap in gaps if not gap.ours.problem]
    close = [gap for gap in complete if gap.within]
    text = (
        f"{len(close):,} of {counted(len(complete), 'complete cell')} lie within one standard deviation over "
        f"our seeds of the published value, or {LEAST_TOLERANCE} if that is more."
    )
    if stalled := sum(bool(gap.ours.warning) for gap in close):
        text += f" In {stalled:,} of those a fit did not learn (‡), so they show no working method."
    return text


def worst_few(gaps: Sequence[Gap], most: int = 3) -> str:
    worst = [gap for gap in distinct_complete(gaps) if not gap.within][:most]
    several = len({gap.view for gap in gaps}) > 1
    listed = "; ".join(
        f"{gap.where}{f' ({gap.view.record.name})' * several}, "
        f"{METRICS[gap.metric]} {gap.difference.number:+.3f}"
        for gap in worst
    )
    return f" Largest gaps: {listed}." * bool(worst)


def reproduction_table(view: StudyView, gaps: list[Gap]) -> Table:
    def learned(gap: Gap) -> str:
        known = {view.stored.learned(key) for key in gap.item.keys} - {None}
        return NO_VALUE if not known else "yes" if all(known) else "no"

    rows: list[Row] = [
        [
            NO_VALUE if gap.printed.table is None else Value.count(gap.printed.table),
            gap.item.row,
            gap.item.cell.column,
            METRICS[gap.metric],
            Value(gap.printed.value),
            gap.ours,
            gap.difference,
            NO_VALUE if gap.ours.problem else "yes" if gap.within else "no",
            gap.printed.doubt,
            learned(gap),
            gap.control,
        ]
        for gap in gaps
    ]
    header = ["Table", "Dataset", "Column", "Metric", "Published", "Ours", "Difference", "Within spread"]
    header += ["Doubtful", "Learned", "Control"]
    empty = [name for name in ("Table", "Learned", "Control") if _is_empty(rows, header.index(name))]
    caption = (
        f"{agreement(gaps)}{worst_few(gaps)} {f'{_CONTROL} ' * ('Control' not in empty)}{view.text.caption}"
    )
    if view.record.protocol != "released" and isinstance(view.block.published, str):
        caption += " The published cells come from the released protocol, so differences are to be expected."
    return study_table(
        view,
        "reproduction",
        "published beside measured",
        header,
        rows,
        caption=caption,
        notes=view.text.notes,
        csv_only=positions(header, *empty),
    )


def _is_empty(rows: list[Row], column: int) -> bool:
    return all((cell if isinstance(cell := row[column], str) else cell.main) == NO_VALUE for row in rows)


def largest_gaps_table(gaps: Iterable[Gap]) -> Table:
    largest = distinct_complete(gaps)[:_MOST_GAPS]
    rows: list[Row] = [
        [
            gap.view.record.name,
            *map(gap.view.label, (gap.item.row, gap.item.cell.column)),
            METRICS[gap.metric],
            Value(gap.printed.value),
            gap.ours,
            gap.difference,
            gap.control,
            gap.printed.doubt,
        ]
        for gap in largest
    ]
    header = [
        "Study",
        "Dataset",
        "Column",
        "Metric",
        "Published",
        "Ours",
        "Difference",
        "Control",
        "Doubtful",
    ]
    caption = (
        "The complete cells that are furthest from the published ones. Each study's own table has all its "
        f"cells and says how they were made. {_CONTROL}"
    )
    notes = ["‡ marks a chosen fit that did not learn."] * any(gap.ours.warning for gap in largest)
    basis = "; ".join(dict.fromkeys(gap.view.text.basis for gap in largest))
    return Table(LARGEST_GAPS, "Largest gaps", caption, header, rows, notes, basis=basis)
