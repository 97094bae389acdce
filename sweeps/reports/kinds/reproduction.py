"""Each published cell beside ours, and the largest gaps."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.gaps import LEAST_TOLERANCE, largest_first
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.naming import LARGEST_GAPS
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import table
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.output.table import main_text
from sweeps.reports.results import Results
from sweeps.reports.wording import say

_MOST_GAPS = 10


def _beside(gap: Any) -> Row:
    """The metric, the published value, ours, and their difference."""
    ours = Value(
        gap.ours,
        gap.spread,
        problem=gap.problem,
        warning=gap.warning,
        cell=(gap.study.name, gap.row, gap.column),
    )
    return [gap.metric.label, Value(gap.published), ours, Value(gap.difference, is_gap=True)]


def agreement(gaps: pd.DataFrame) -> str:
    complete = gaps[gaps["problem"] == ""]
    n_stalled = (complete["is_close"] & complete["warning"].ne("")).sum()
    has_spreads = complete["spread"].notna().any()
    return say(
        "tables.agreement", complete["is_close"].sum(), len(complete), n_stalled, has_spreads, LEAST_TOLERANCE
    )


@kind("reproduction")
def reproduction(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.gaps.empty:
        return
    study, gaps = results.study, comparison.gaps[comparison.gaps["column"].isin(results.columns)]
    rows: list[Row] = [
        [
            NO_VALUE if pd.isna(gap.table) else Value.count(int(gap.table)),
            *(gap.row, gap.column, *_beside(gap)),
            NO_VALUE if gap.problem else "yes" if gap.is_close else "no",
            gap.doubt,
            NO_VALUE if math.isnan(gap.learned) else "yes" if gap.learned else "no",
            Value(gap.control, gap.control_spread),
        ]
        for gap in gaps.itertuples()
    ]
    header = ["Table", "Dataset", "Column", "Metric", "Published", "Ours", "Difference", "Within spread"]
    header += ["Doubtful", "Learned", "Control"]
    empty = [
        name
        for name in ("Table", "Learned", "Control")
        if all(main_text(row[header.index(name)]) == NO_VALUE for row in rows)
    ]
    worst = largest_first(gaps[~gaps["is_close"]]).head(3).itertuples()
    caption = say("tables.reproduction", agreement(gaps), list(worst))
    other_protocol = study.record.protocol != "released" and isinstance(study.block.published, str)
    legend = say("tables.reproduction_legend", "Control" not in empty, other_protocol)
    yield table(
        "published beside measured",
        header,
        rows,
        caption,
        legend=legend,
        csv_only=tuple(empty),
        is_folded=True,
    )


def largest_gaps(gaps: pd.DataFrame, comparisons: list[Comparison]) -> Table:
    """`gaps` are the complete ones, the largest first."""
    largest = list(gaps.head(_MOST_GAPS).itertuples())
    rows: list[Row] = [
        [
            gap.study.name,
            gap.study.label(gap.row),
            gap.study.label(gap.column),
            *_beside(gap),
            Value(gap.control, gap.control_spread),
            gap.doubt,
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
    notes = [say("tables.stalled_mark")] if any(gap.warning for gap in largest) else []
    shown = [own.results for own in comparisons if own.study in {gap.study for gap in largest}]
    basis = "; ".join(dict.fromkeys(Method(results).basis for results in shown))
    return Table(
        LARGEST_GAPS,
        "Largest gaps",
        say("tables.largest_gaps", agreement(gaps)),
        header,
        rows,
        notes,
        basis=basis,
    )
