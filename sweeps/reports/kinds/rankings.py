"""Who wins: ranks, ratings, times, win rates and significance."""

import math
from collections.abc import Iterator, Sequence

from sweeps.reports.comparison import MOST_COLUMNS, Comparison, rules
from sweeps.reports.comparison.ratings import win_rates
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import (
    average_values,
    coverage,
    difference_values,
    p_value,
    rank_values,
    rating_values,
    seconds_value,
    table,
    with_places,
)
from sweeps.reports.output import Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.wording import say


def is_ranked(comparison: Comparison) -> bool:
    is_wanted = comparison.study.compares_methods or "ranking" in comparison.study.block.tables
    return is_wanted and 1 < len(comparison.results.columns) <= MOST_COLUMNS


def best_first(results: Results, comparison: Comparison) -> list[str]:
    return [column for column in comparison.main.ranks if column in results.columns]


@kind("ranking", when=is_ranked, at_one_share=True, printed="always")
def ranking(results: Results, comparison: Comparison) -> Iterator[Table]:
    """Rank, accuracy and time side by side. The columns that stand apart come last."""
    main, metrics = comparison.main, results.study.metrics
    names = list(dict.fromkeys(best_first(results, comparison) + results.columns))
    seconds = comparison.seconds(main).reindex(names)
    columns: dict[str, Sequence[str | Value]] = {"Column": names, "Average rank": rank_values(main, names)}
    columns |= {metric.label: average_values(comparison.of(metric), names) for metric in metrics}
    columns["Training time"] = [*map(seconds_value, seconds["fitting"] + seconds["tuning"])]
    if len(main.datasets) > 1 and len(main.columns) > 1:
        elo = main.elo.reindex(names)
        columns["Elo"] = with_places(rating_values(elo["elo"]))
        columns |= {
            f"Elo {end}": rating_values(elo[end]) for end in ("low", "high") if elo[end].notna().any()
        }
    columns |= {part.capitalize(): [*map(seconds_value, seconds[part])] for part in seconds}
    legend = say(
        "rankings.ranking",
        main,
        metrics,
        "Elo" in columns,
        "Elo low" in columns,
        results.chosen["shipped"].any(),
    )
    rows: list[Row] = [[*row] for row in zip(*columns.values(), strict=True)]
    yield table(
        "ranking", columns, rows, legend=legend, notes=[coverage(results, main)], csv_only=("Training time",)
    )


@kind("statistics", at_one_share=True)
def statistics(results: Results, comparison: Comparison) -> Iterator[Table]:
    main = comparison.main
    names = [column for column in results.columns if main.completed[column]]
    if not 1 < len(names) <= MOST_COLUMNS:
        return
    pairs = comparison.pairs(names)
    columns: dict[str, Sequence[str | Value]] = {
        "Column": [pair.column for pair in pairs],
        "Against": [pair.rival for pair in pairs],
    }
    for count in ("datasets", "wins", "ties", "losses"):
        columns[count.capitalize()] = [Value.count(getattr(pair, count)) for pair in pairs]
    columns["Difference"], low, high = zip(*map(difference_values, pairs), strict=True)
    friedman = None
    if is_tested := any(pair.is_tested for pair in pairs):
        wilcoxon = rules.wilcoxon_p(main.values, [(pair.column, pair.rival) for pair in pairs])
        ranked = [
            p if pair.rival in main.columns else math.nan for p, pair in zip(wilcoxon, pairs, strict=True)
        ]
        holm = [min(p * factor, 1.0) for p, factor in zip(ranked, rules.holm_factors(ranked), strict=True)]
        columns |= {"Low": low, "High": high, "p": [p_value(pair.p) for pair in pairs]}
        columns |= {"Wilcoxon p": [*map(Value, wilcoxon)], "Holm p": [*map(Value, holm)]}
    if len(main.datasets) >= rules.FEWEST_DATASETS and len(main.columns) > 2:
        friedman = rules.friedman_p(main.merits)
    yield table(
        f"wins, ties and losses in {main.metric.label}",
        columns,
        [[*row] for row in zip(*columns.values(), strict=True)],
        say("rankings.statistics", main, is_tested, rules.FEWEST_DATASETS),
        notes=[say("rankings.statistics_note", main, is_tested, rules.FEWEST_DATASETS, friedman)],
        csv_only=("Wilcoxon p", "Holm p"),
        is_folded=True,
    )


@kind("win-rates", when=is_ranked, at_one_share=True)
def win_rate_table(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.can_rank:
        main, names = comparison.main, best_first(results, comparison)
        rates = win_rates(main.merits).to_dict("index")
        rows: list[Row] = [
            [
                name,
                *(
                    Value.formatted(math.nan if rival == name else rates[name][rival], ".0%")
                    for rival in names
                ),
            ]
            for name in names
        ]
        notes = [coverage(results, main, ranks=False)]
        yield table(
            "win rates",
            ["Column", *names],
            rows,
            say("rankings.win_rates", main),
            notes=notes,
            is_folded=True,
        )
