"""A leaderboard's tables, and the rankings that differ from the main one in their datasets or their rule."""

from collections.abc import Iterator

from sweeps.reports.comparison import MOST_COLUMNS, Comparison, Standings, transfer
from sweeps.reports.kinds import values
from sweeps.reports.kinds.rankings import best_first
from sweeps.reports.kinds.registry import in_a_leaderboard, kind
from sweeps.reports.kinds.values import Columns, table, with_places
from sweeps.reports.output import NO_VALUE, Row, Table, Value
from sweeps.reports.results import Results
from sweeps.reports.wording import say
from sweeps.values import value_text


def _ratings(comparison: Comparison, standings: Standings, names: list[str]) -> Columns:
    metric, seconds = standings.metric, comparison.seconds_per_fit(standings).sum(axis=1)
    columns: Columns = {"Column": names}
    columns |= {part.capitalize(): values.formatted(own[names], ".0f") for part, own in standings.elo.items()}
    columns[metric.label] = [
        Value(standings.means[name], lower_is_better=metric.lower_is_better) for name in names
    ]
    return columns | {"Time": map(values.seconds_value, seconds[names])}


@kind("leaders", when=in_a_leaderboard, at_one_share=True, printed="alone")
def leaders(results: Results, comparison: Comparison) -> Iterator[Table]:
    study, main = results.study, comparison.main
    if not comparison.can_rank or (listed := comparison.leaders(main)).empty:
        return
    names = [name for name in listed.index if name in results.columns]
    verdicts = {pair.rival: pair.verdict for pair in comparison.leads([*listed.index], main.share)}
    columns = _ratings(comparison, main, names)
    columns["Best trade-off"] = ["yes" if listed.loc[name, "is_trade_off"] else "" for name in names]
    columns["Against the first"] = [say("rankings.against_the_first", verdicts.get(name)) for name in names]
    unlisted = study.labels(name for name in main.ranks if name in comparison.with_labels)
    notes = [
        values.coverage(results, main),
        say("rankings.unlisted", unlisted),
        say("rankings.developed", study),
    ]
    caption = say("rankings.leaders", main, results.chosen["shipped"].any())
    yield table("the best choices without labels", columns, caption, notes=notes, group="leaderboard")


@kind("by-size", when=in_a_leaderboard, at_one_share=True)
def by_size(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.can_rank and comparison.by_size:
        names = best_first(results, comparison)
        columns: Columns = {"Column": names}
        for band, own in comparison.by_size.items():
            ratings = [
                Value(one.elo, text=say("rankings.rating", one)) for one in own.elo.loc[names].itertuples()
            ]
            columns[f"{band} ({len(own.datasets)})"] = with_places(ratings)
        yield table("by size of table", columns, say("rankings.by_size"))


def _other_ranking(results: Results, comparison: Comparison, standings: Standings) -> Columns:
    names = [name for name in standings.ranks if name in results.columns]
    completed = [Value.count(standings.completed[name]) for name in names]
    return _ratings(comparison, standings, names) | {"Datasets in the study": completed}


@kind("in-common", at_one_share=True)
def in_common(results: Results, comparison: Comparison) -> Iterator[Table]:
    main = comparison.main
    everyone = main.among(main.all_columns)
    if everyone.datasets and len(main.columns) < len(everyone.columns) <= MOST_COLUMNS:
        columns = _other_ranking(results, comparison, everyone)
        yield table("ranking on the datasets in common", columns, say("rankings.in_common", everyone, main))


@kind("unseen", at_one_share=True)
def unseen(results: Results, comparison: Comparison) -> Iterator[Table]:
    if comparison.unseen:
        columns = _other_ranking(results, comparison, comparison.unseen)
        caption = say("rankings.unseen", comparison.unseen, comparison.main, results.study)
        yield table("ranking without the development datasets", columns, caption)


def _wants_transfer(comparison: Comparison) -> bool:
    rules = map(comparison.study.rule_of, comparison.results.cells)
    return in_a_leaderboard(comparison) or "transfer" in rules


@kind("transfer", when=_wants_transfer, at_one_share=True, fits="by other rules")
def transfer_table(results: Results, comparison: Comparison) -> Iterator[Table]:
    names = [name for name in transfer.searches(comparison) if name in results.columns]
    rules = transfer.rules(comparison)
    rows: list[Row] = []
    for name in names:
        means = [values.average_values(comparison.under(rule), [name])[0] for rule in rules]
        wins, losses = transfer.against_the_default(comparison, name)
        counts = map(Value.count, (len(comparison.main.datasets), wins, losses))
        setting = ", ".join(f"{key}={value_text(value)}" for key, value in results.best_setting(name).items())
        rows.append([name, *with_places(means), *counts, setting or NO_VALUE])
    if rows:
        caption = say("rankings.transfer", comparison.main, len(names), transfer.leads(comparison, names))
        header = [
            "Column",
            *map(transfer.RULES.__getitem__, rules),
            "Datasets",
            "Wins",
            "Losses",
            "Best setting",
        ]
        yield Table("", "settings from other datasets", caption, header, rows)
