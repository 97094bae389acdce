"""The table that `mcm compare` prints."""

from sweeps.reports.comparison.rules import FEWEST_DATASETS
from sweeps.reports.comparison.two_sides import Change
from sweeps.reports.kinds.method import Method
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.results.study import with_share
from sweeps.reports.wording import say


def change_table(change: Change, first: Results, second: Results) -> Table:
    rows: list[Row] = [
        [
            cell.row,
            Value(cell.first, cell.first_sd),
            Value(cell.second, cell.second_sd),
            Value(cell.difference, problem=cell.problem, is_gap=True),
            Value(cell.spread),
            Value.formatted(cell.p_seeds, ".2g"),
        ]
        for cell in change.cells.itertuples()
    ]
    before, after = change.averages
    average: Row = ["Average", Value(before), Value(after), Value(after - before, is_gap=True), "", ""]
    sides = {"First": first, "Second": second}
    notes = [
        say("tables.side", side, own.study.runs[0], Method(own).in_words(spreads=True))
        for side, own in sides.items()
    ]
    old, new = first.study.record, second.study.record
    other_data = [name for name in change.cells["dataset"] if old.datasets[name] != new.datasets[name]]
    notes.append(say("tables.sides_differ", other_data, old.protocol != new.protocol))
    title = f"{with_share(change.cells['column'].iloc[0], change.share)}: {change.metric.label}"
    caption = say("tables.change", change.metric, change.test, FEWEST_DATASETS)
    return Table(
        "comparison",
        title,
        caption,
        ["Dataset", "First", "Second", "Difference", "Spread", "p"],
        rows,
        notes,
        [average],
    )
