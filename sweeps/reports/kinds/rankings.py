"""Who wins: ranks, ratings, times, win rates and significance."""

import math
from collections.abc import Iterator

import numpy as np

from sweeps.reports.comparison import MOST_COLUMNS, Comparison, rules
from sweeps.reports.comparison.ratings import win_rates
from sweeps.reports.kinds import values
from sweeps.reports.kinds.registry import kind
from sweeps.reports.kinds.values import Columns, coverage, formatted, table
from sweeps.reports.output import Table, Value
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
    columns: Columns = {"Column": names, "Average rank": values.rank_values(main, names)}
    columns |= {metric.label: values.average_values(comparison.of(metric), names) for metric in metrics}
    columns["Training time"] = map(values.seconds_value, seconds["fitting"] + seconds["tuning"])
    if len(main.datasets) > 1 and len(main.columns) > 1:
        elo = main.elo.reindex(names).dropna(axis=1, how="all")
        columns["Elo"] = values.with_places(formatted(elo.get("elo", [math.nan] * len(names)), ".0f"))
        columns |= {f"Elo {end}": formatted(elo[end], ".0f") for end in ("low", "high") if end in elo}
    columns |= {part.capitalize(): map(values.seconds_value, seconds[part]) for part in seconds}
    legend = say("rankings.ranking", main, metrics, columns, results.chosen["shipped"].any())
    yield table(
        "ranking", columns, legend=legend, notes=[coverage(results, main)], csv_only=("Training time",)
    )


@kind("statistics", at_one_share=True, is_folded=True)
def statistics(results: Results, comparison: Comparison) -> Iterator[Table]:
    main = comparison.main
    names = [column for column in results.columns if main.completed[column]]
    if not 1 < len(names) <= MOST_COLUMNS:
        return
    pairs, friedman, fewest = comparison.pairs(names), None, rules.FEWEST_DATASETS
    found = values.difference_columns(pairs) | {"ties": [Value.count(pair.ties) for pair in pairs]}
    columns: Columns = {"Column": [pair.column for pair in pairs], "Against": [pair.rival for pair in pairs]}
    columns |= {
        part.capitalize(): found[part] for part in ("datasets", "wins", "ties", "losses", "difference")
    }
    if is_tested := any(pair.is_tested for pair in pairs):
        wilcoxon = np.array([pair.uncorrected_p for pair in pairs])
        ranked = np.where([pair.rival in main.columns for pair in pairs], wilcoxon, np.nan)
        holm = np.minimum(ranked * rules.holm_factors(ranked.tolist()), 1)
        columns["Typical"] = [Value(pair.typical, is_signed=True) for pair in pairs]
        columns |= {"Low": found["low"], "High": found["high"], "p": found["p"]}
        columns |= {"Wilcoxon p": map(Value, wilcoxon), "Holm p": map(Value, holm)}
    if len(main.datasets) >= fewest and len(main.columns) > 2:
        friedman = rules.friedman_p(main.merits)
    subject = f"wins, ties and losses in {main.metric.label}"
    caption = say("rankings.statistics", main, is_tested, fewest)
    notes = [say("rankings.statistics_note", main, is_tested, fewest, friedman)]
    yield table(subject, columns, caption, notes=notes, csv_only=("Wilcoxon p", "Holm p"))


@kind("win-rates", when=is_ranked, at_one_share=True, is_folded=True)
def win_rate_table(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.can_rank:
        main, names = comparison.main, best_first(results, comparison)
        rates = win_rates(main.merits).loc[names, names].mask(np.eye(len(names), dtype=bool))
        columns = [("Column", names), *((rival, formatted(rates[rival], ".0%")) for rival in names)]
        notes = [coverage(results, main, ranks=False)]
        yield table("win rates", columns, say("rankings.win_rates", main), notes=notes)
