"""Each published cell beside ours, and the largest gaps."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from sweeps.fits import PAPER_PROTOCOLS
from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.gaps import LEAST_TOLERANCE, largest_first
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import LARGEST_GAPS
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import Columns, table
from sweeps.reports.output import NO_VALUE, Table, Value
from sweeps.reports.output.table import main_text
from sweeps.reports.results import Results
from sweeps.reports.wording import say

_MOST_GAPS = 10
_YES_OR_NO = {True: "yes", False: "no"}


def _columns(gaps: pd.DataFrame) -> dict[str, list[str | Value]]:
    rows = list(gaps.itertuples())
    ours = [
        Value(gap.ours, gap.spread, problem=gap.problem, warning=gap.warning, cap=gap.cap) for gap in rows
    ]
    for value, gap in zip(ours, rows, strict=True):
        value.cell = gap.study.name, gap.row, gap.column
    return {
        "Study": [gap.study.name for gap in rows],
        "Table": [NO_VALUE if pd.isna(gap.table) else Value.count(int(gap.table)) for gap in rows],
        "Dataset": [gap.row for gap in rows],
        "Column": [gap.column for gap in rows],
        "Metric": [gap.metric.label for gap in rows],
        "Published": [Value(gap.published) for gap in rows],
        "Ours": [*ours],
        "Difference": [Value(gap.difference, is_gap=True) for gap in rows],
        "Within spread": [NO_VALUE if gap.problem else _YES_OR_NO[gap.is_close] for gap in rows],
        "Doubtful": [gap.doubt for gap in rows],
        "Learned": [_YES_OR_NO.get(gap.learned, NO_VALUE) for gap in rows],
        "Control": [Value(gap.control, gap.control_spread) for gap in rows],
    }


def agreement(gaps: pd.DataFrame) -> str:
    complete = gaps[gaps["problem"] == ""]
    close = complete[complete["is_close"]]
    counts = len(close), len(complete), close["warning"].ne("").sum()
    return say("tables.agreement", *counts, complete["spread"].notna().any(), LEAST_TOLERANCE)


@kind("reproduction", is_folded=True)
def reproduction(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.gaps.empty:
        return
    study, gaps = results.study, comparison.gaps[comparison.gaps["column"].isin(results.columns)]
    columns = _columns(gaps)
    empty = [
        name for name in ("Table", "Learned", "Control") if {*map(main_text, columns[name])} == {NO_VALUE}
    ]
    worst = largest_first(gaps[~gaps["is_close"]]).head(3).itertuples()
    caption = say("tables.reproduction", agreement(gaps), list(worst))
    is_other_protocol = study.record.protocol not in PAPER_PROTOCOLS and isinstance(
        study.block.published, str
    )
    legend = say("tables.reproduction_legend", "Control" not in empty, is_other_protocol)
    yield table(
        "published beside measured", [*columns.items()][1:], caption, legend=legend, csv_only=(*empty,)
    )


def largest_gaps(gaps: pd.DataFrame, comparisons: list[Comparison]) -> Table:
    """`gaps` are the complete ones, the largest first."""
    largest = gaps.head(_MOST_GAPS)
    found = _columns(largest)
    for name in ("Dataset", "Column"):
        found[name] = [study.label(text) for study, text in zip(largest["study"], found[name], strict=True)]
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
    columns: Columns = {name: found[name] for name in header}
    notes = [say("tables.stalled_mark")] if largest["warning"].any() else []
    if largest["cap"].notna().any():
        notes.append(say("method.capped"))
    bases = {Method(own.results).basis: None for own in comparisons if own.study in set(largest["study"])}
    made = table("Largest gaps", columns, say("tables.largest_gaps", agreement(gaps)), notes=notes)
    return replace(made, name=LARGEST_GAPS, basis="; ".join(bases))
