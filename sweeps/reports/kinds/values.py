"""Results and standings as the values of a table."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sweeps.reports.comparison import Difference, Standings
from sweeps.reports.comparison.rules import DECIMALS
from sweeps.reports.comparison.standings import mean_and_spread
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.wording import duration, say
from sweeps.reports.wording.phrases import p_text
from sweeps.store.records import Metric


def table(subject: str, header: Iterable[str], rows: list[Row], caption: str = "", **more: Any) -> Table:
    """It gets its name and its whole title from its kind and its study."""
    return Table("", subject, caption, list(header), rows, **more)


def over_seeds(by_seed: np.ndarray, **more: Any) -> Value:
    mean, spread = mean_and_spread(np.asarray(by_seed, float))
    return Value(float(mean), float(spread), **more)


def cell_values(results: Results, metric: Metric) -> list[Value]:
    """In the order of the cells."""
    by_seed, name = results.by_seed(metric.name), results.study.name
    columns = map(results.of_cells, ("row", "column", "problem", "warning"))
    numbers = [part.tolist() for part in (*mean_and_spread(by_seed), np.isnan(by_seed).any(axis=1))]
    return [
        Value(
            mean,
            spread,
            problem=problem or (f"no {metric.label}" if lacks_one else ""),
            warning=warning,
            lower_is_better=metric.lower_is_better,
            cell=(name, row, column),
        )
        for row, column, problem, warning, mean, spread, lacks_one in zip(*columns, *numbers, strict=True)
    ]


def anomaly_rates(results: Results) -> dict[str, float]:
    """Among each row's test rows: the AUC-PR and F1 of guessing."""
    rates = zip(
        results.of_cells("row"), mean_and_spread(results.by_seed("anomaly_rate"))[0].tolist(), strict=True
    )
    return dict.fromkeys(results.rows, math.nan) | {row: rate for row, rate in rates if rate > 0}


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
    return with_places(
        [
            Value.formatted(standings.ranks.get(name, math.nan), ".2f", lower_is_better=True)
            for name in columns
        ]
    )


def rating_values(ratings: Iterable[float]) -> list[Value]:
    return [Value.formatted(rating, ".0f") for rating in ratings]


def seconds_value(seconds: float) -> Value:
    return Value(seconds, text=None if math.isnan(seconds) else duration(seconds), lower_is_better=True)


def difference_values(pair: Difference) -> list[Value]:
    """The mean and the ends of its interval."""
    return [Value(number, is_signed=True) for number in (pair.mean, pair.low, pair.high)]


def p_value(p: float) -> Value:
    return Value(p, text=None if math.isnan(p) else p_text(p), lower_is_better=True)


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
