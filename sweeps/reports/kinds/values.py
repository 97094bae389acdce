"""Results and standings as the values of a table."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sweeps.reports.comparison import Difference, Standings
from sweeps.reports.comparison.rules import DECIMALS
from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.output import Table, Value
from sweeps.reports.results import Results
from sweeps.reports.wording import duration, say
from sweeps.reports.wording.phrases import p_text
from sweeps.store.records import Metric

Columns = dict[str, Iterable[str | Value]]  # By heading


def table(subject: str, columns: Columns | list[tuple[str, Any]], caption: str = "", **more: Any) -> Table:
    """Its kind and its study give it its name. A list of columns may repeat a heading, as a user's may."""
    header, cells = zip(*(columns.items() if isinstance(columns, dict) else columns), strict=True)
    return Table("", subject, caption, list(header), [list(row) for row in zip(*cells, strict=True)], **more)


def over_seeds(by_seed: np.ndarray, **more: Any) -> Value:
    mean, spread = mean_and_spread(np.asarray(by_seed, float))
    return Value(float(mean), float(spread), **more)


def cell_values(results: Results, metric: Metric) -> list[Value]:
    """In the order of the cells."""
    by_seed, values = results.by_seed(metric.name), []
    means, spreads = (numbers.tolist() for numbers in mean_and_spread(by_seed))
    for own, lacks_one in zip(results.by_cell, results.lacks(metric.name).any(axis=1), strict=True):
        value = Value(means[own.Index], spreads[own.Index], lower_is_better=metric.lower_is_better)
        value.problem = own.problem or (f"no {metric.label}" if lacks_one else "")
        value.warning, value.cell = own.warning, (results.study.name, own.row, own.column)
        value.cap = own.cap
        values.append(value)
    return values


def anomaly_rates(results: Results) -> dict[str, float]:
    """Among each row's test rows: the AUC-PR and F1 of guessing."""
    rates, _ = mean_and_spread(results.by_seed("anomaly_rate"))
    known = {own.row: float(rates[own.Index]) for own in results.by_cell if rates[own.Index] > 0}
    return dict.fromkeys(results.rows, math.nan) | known


def with_places(values: list[Value]) -> list[Value]:
    """Marks the best and the second best. An incomplete cell takes no place."""
    placed = [value for value in values if not value.problem and not math.isnan(value.number)]
    merits = [round(-value.number if value.lower_is_better else value.number, DECIMALS) for value in placed]
    places: dict[float, Any] = dict(zip(sorted(set(merits), reverse=True), ("best", "second"), strict=False))
    for value, merit in zip(placed, merits, strict=True):
        value.place = places.get(merit) if len(placed) > 1 else None
    return values


def average_values(standings: Standings, columns: Sequence[str]) -> list[Value]:
    averages = [standings.averages.get(name, (math.nan, math.nan)) for name in columns]
    lower = standings.metric.lower_is_better
    return with_places([Value(mean, spread, lower_is_better=lower) for mean, spread in averages])


def rank_values(standings: Standings, columns: Sequence[str]) -> list[Value]:
    ranks = [standings.ranks.get(name, math.nan) for name in columns]
    return with_places([Value.formatted(rank, ".2f", lower_is_better=True) for rank in ranks])


def formatted(numbers: Iterable[float], spec: str) -> list[Value]:
    return [Value.formatted(number, spec) for number in numbers]


def seconds_value(seconds: float) -> Value:
    return Value(seconds, text=None if math.isnan(seconds) else duration(seconds), lower_is_better=True)


def difference_columns(pairs: Sequence[Difference]) -> Columns:
    columns: Columns = {"datasets": [Value.count(pair.datasets) for pair in pairs]}
    for heading, part in (("difference", "mean"), ("low", "low"), ("high", "high")):
        columns[heading] = [Value(getattr(pair, part), is_signed=True) for pair in pairs]
    columns |= {part: [Value.count(getattr(pair, part)) for pair in pairs] for part in ("wins", "losses")}
    texts = [None if math.isnan(pair.p) else p_text(pair.p) for pair in pairs]
    return columns | {
        "p": [Value(pairs[at].p, text=text, lower_is_better=True) for at, text in enumerate(texts)]
    }


def coverage(results: Results, standings: Standings, *, ranks: bool = True) -> str:
    """Says which datasets and columns the averages and ranks leave out, and which they count unseen."""
    label = results.study.label
    return say(
        "rankings.coverage",
        standings,
        left_out=[label(name) for name in standings.all_datasets if name not in standings.datasets],
        apart={label(name): standings.completed[name] for name in standings.apart if name in results.columns},
        unshown=[label(name) for name in standings.columns if ranks and name not in results.columns],
        has_types=ranks and results.cells[0].anomaly_type,
    )
