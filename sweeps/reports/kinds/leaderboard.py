"""A leaderboard's tables, and the rankings that differ from the main one in their datasets or their rule."""

from collections.abc import Iterator

from sweeps.reports.comparison import Comparison, Standings, transfer
from sweeps.reports.comparison.rules import difference
from sweeps.reports.kinds.registry import in_a_leaderboard, kind
from sweeps.reports.kinds.values import (
    average_values,
    coverage,
    rating_values,
    seconds_value,
    table,
    with_places,
)
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import UNTUNED, Results, Study
from sweeps.reports.wording import say
from sweeps.values import value_text


def _ratings(standings: Standings, column: str) -> list[Value]:
    mean = Value(standings.means[column], lower_is_better=standings.metric.lower_is_better)
    return [*rating_values(standings.elo.loc[column]), mean]


def developed_together(study: Study) -> list[tuple[list[str], int]]:
    """Columns that were developed on the same datasets, and the number of those."""
    by_datasets: dict[tuple[str, ...], list[str]] = {}
    for column, datasets in study.development_sets.items():
        by_datasets.setdefault(tuple(datasets), []).append(column)
    return [(columns, len(datasets)) for datasets, columns in by_datasets.items()]


@kind("leaders", when=in_a_leaderboard, at_one_share=True, printed="alone")
def leaders(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, main = results.study, comparison.main
    if not comparison.can_rank or (listed := comparison.leaders(main)).empty:
        return
    rows: list[Row] = []
    for own in listed[listed.index.isin(results.columns)].itertuples():
        first, column = listed.index[0], own.Index
        against = (
            ""
            if column == first
            else say("rankings.against_the_first", comparison.between(first, column, main.share).verdict)
        )
        rows.append(
            [column, *_ratings(main, column), seconds_value(own.seconds), "yes" * own.is_trade_off, against]
        )
    header = [
        "Column",
        "Elo",
        "Low",
        "High",
        main.metric.label,
        "Time",
        "Best trade-off",
        "Against the first",
    ]
    with_labels = [study.label(column) for column in main.ranks if column in comparison.with_labels]
    notes = [
        coverage(results, main),
        say("rankings.unlisted", with_labels),
        say("rankings.developed", study, developed_together(study)),
    ]
    caption = say("rankings.leaders", main, results.chosen["shipped"].any())
    yield table("the best choices without labels", header, rows, caption, notes=notes, group="leaderboard")


@kind("by-size", when=in_a_leaderboard, at_one_share=True)
def by_size(results: Results, comparison: Comparison) -> Iterator[Table]:
    if not (comparison.can_rank and comparison.by_size):
        return
    names = [column for column in comparison.main.ranks if column in results.columns]
    bands = [
        with_places(
            [
                Value(own.elo, text=say("rankings.rating", own))
                for own in standings.elo.loc[names].itertuples()
            ]
        )
        for standings in comparison.by_size.values()
    ]
    header = ["Column", *(f"{band} ({len(own.datasets)})" for band, own in comparison.by_size.items())]
    yield table(
        "by size of table",
        header,
        [[*row] for row in zip(names, *bands, strict=True)],
        say("rankings.by_size"),
    )


def _other_ranking(
    results: Results, comparison: Comparison, standings: Standings, subject: str, caption: str
) -> Iterator[Table]:
    if standings.datasets and len(standings.columns) > 1:
        seconds = comparison.seconds_per_fit(standings).sum(axis=1)
        rows: list[Row] = [
            [
                name,
                *_ratings(standings, name),
                seconds_value(seconds[name]),
                Value.count(standings.completed[name]),
            ]
            for name in standings.ranks
            if name in results.columns
        ]
        header = ["Column", "Elo", "Low", "High", standings.metric.label, "Time", "Datasets in the study"]
        yield table(subject, header, rows, caption)


@kind("in-common", at_one_share=True)
def in_common(results: Results, comparison: Comparison) -> Iterator[Table]:
    main = comparison.main
    if len((everyone := main.among(main.all_columns)).columns) > len(main.columns):
        caption = say("rankings.in_common", everyone, main)
        yield from _other_ranking(results, comparison, everyone, "ranking on the datasets in common", caption)


@kind("unseen", at_one_share=True)
def unseen(results: Results, comparison: Comparison) -> Iterator[Table]:
    if standings := comparison.unseen:
        caption = say(
            "rankings.unseen",
            standings,
            comparison.main,
            map(results.study.label, results.study.development_sets),
        )
        yield from _other_ranking(
            results, comparison, standings, "ranking without the development datasets", caption
        )


def _wants_transfer(comparison: Comparison) -> bool:
    return in_a_leaderboard(comparison) or "transfer" in map(
        comparison.study.rule_of, comparison.results.cells
    )


@kind("transfer", when=_wants_transfer, at_one_share=True, fits="by other rules")
def transfer_table(results: Results, comparison: Comparison) -> Iterator[Table]:
    columns = [name for name in transfer.searches(comparison) if name in results.columns]
    rows: list[Row] = []
    for column in columns:
        by_rule = {rule: comparison.under(rule) for rule in transfer.RULES}
        means = with_places([average_values(standings, [column])[0] for standings in by_rule.values()])
        merits = (
            by_rule["transfer"]
            .merits[[column]]
            .join(by_rule[UNTUNED].merits.filter([column]), rsuffix=" untuned")
        )
        pair = difference(merits, column, f"{column} untuned")
        setting = ", ".join(
            f"{name}={value_text(value)}" for name, value in results.best_setting(column).items()
        )
        rows.append(
            [column, *means, *map(Value.count, (len(merits), pair.wins, pair.losses)), setting or NO_VALUE]
        )
    if rows:
        caption = say("rankings.transfer", comparison.main, len(columns), transfer.leads(comparison, columns))
        header = ["Column", "Default", "Label-free", "Transfer", "Datasets", "Wins", "Losses", "Best setting"]
        yield table("settings from other datasets", header, rows, caption)
