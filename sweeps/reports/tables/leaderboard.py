"""A leaderboard's tables: the best choices, by size of table, on other datasets, and `transfer`."""

import math
from collections.abc import Iterator

from sweeps.reports import standings as ranking
from sweeps.reports.differences import Verdict, difference
from sweeps.reports.matrix import with_places
from sweeps.reports.metrics import sign_of
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.standings import Standing, Standings
from sweeps.reports.table import NO_VALUE, Row, Table, Value, counted, sentences, some
from sweeps.reports.tables.accuracy import directions
from sweeps.reports.tables.claims import lead_in_words
from sweeps.reports.tables.rankings import ELO_IN_WORDS, seconds_value
from sweeps.reports.tables.styling import at_its_share, coverage_notes, study_table
from sweeps.reports.times import SHIPPED_TIMES
from sweeps.reports.transfer import DEFAULT, LABEL_FREE, TRANSFER, Transfer, overall
from sweeps.reports.view import StudyView
from sweeps.values import value_text

_INTERVAL = "Low and high bound its 95% bootstrap interval over datasets."
_AGAINST_THE_FIRST = {
    Verdict.SUPPORTED: "behind",
    Verdict.CONTRADICTED: "ahead by mean",
    Verdict.NO_REAL_DIFFERENCE: "level",
    Verdict.NOT_SETTLED: "not told apart",
}


def _rating(standing: Standing) -> list[Value]:
    return [Value.formatted(number, ".0f") for number in (standing.elo, standing.low, standing.high)]


def _mean(view: StudyView, standing: Standing) -> Value:
    return Value(standing.mean, lower_is_better=view.metric.lower_is_better)


def _left_out(whole: StudyView, standings: Standings) -> Iterator[str]:
    completed = ranking.completed_datasets(whole)
    partial = [column for column in whole.columns if not standings.of(column)]
    if partial:
        listed = some((f"{whole.label(column)} ({completed[column]})" for column in partial), 30)
        yield f"Left out, with the fewer datasets that they completed: {listed}."
    with_labels = [whole.label(own.column) for own in standings.best_first if own.saw_labels]
    if with_labels:
        yield f"Rated but not listed, since labels chose their settings: {some(with_labels)}."


def were_developed(view: StudyView, columns: list[str]) -> str:
    verb = "was" if len(columns) == 1 else "were"
    return f"{some(map(view.label, columns))} {verb} developed"


def development_notes(view: StudyView) -> list[str]:
    return [
        f"{were_developed(view, columns)} on {n_datasets} of the study's {len(view.record.datasets)} "
        "datasets, which flatters the results there."
        for columns, n_datasets in ranking.developed_together(view)
    ]


def leaders_table(whole: StudyView, standings: Standings, tests: PairTests) -> Table:
    view, listed, trade_offs = standings.view, standings.without_labels, standings.best_trade_offs
    rows: list[Row] = []
    for standing in listed:
        against = ""
        if standing is not listed[0]:
            against = _AGAINST_THE_FIRST[tests.between(listed[0].column, standing.column, view.share).verdict]
        trade_off = "yes" if standing in trade_offs else ""
        cost = seconds_value(standing.seconds)
        rows.append([standing.column, *_rating(standing), _mean(view, standing), cost, trade_off, against])
    header = [
        "Column",
        "Elo",
        "Low",
        "High",
        view.metric.label,
        "Time",
        "Best trade-off",
        "Against the first",
    ]
    caption = [
        f"On {counted(standings.n_datasets, 'dataset')}. No label of a dataset had a part in these columns' "
        f"settings for it. {ELO_IN_WORDS} {_INTERVAL} Time is the mean per dataset of tuning, fitting and "
        "scoring, and a best trade-off is faster than every better column. The last column is the paired "
        "test of the means.",
        directions([view.metric]),
    ]
    if view.has_shipped_fits:
        caption.append(SHIPPED_TIMES)
    notes = [*coverage_notes(view, view.matrix()), *_left_out(whole, standings), *development_notes(whole)]
    subject = at_its_share(view, "the best choices without labels")
    return study_table(view, "leaders", subject, header, rows, caption=sentences(*caption), notes=notes)


def _standings_table(standings: Standings, kind: str, subject: str, caption: str, whole: StudyView) -> Table:
    view, completed = standings.view, ranking.completed_datasets(whole)
    rows: list[Row] = [
        [
            standing.column,
            *_rating(standing),
            _mean(view, standing),
            seconds_value(standing.seconds),
            Value.count(int(completed[standing.column])),
        ]
        for standing in standings.best_first
    ]
    header = ["Column", "Elo", "Low", "High", view.metric.label, "Time", "Datasets in the study"]
    caption = sentences(caption, ELO_IN_WORDS, _INTERVAL, directions([view.metric]))
    return study_table(view, kind, at_its_share(view, subject), header, rows, caption=caption)


def in_common_table(standings: Standings) -> Table:
    caption = f"Every column, on the {counted(standings.n_datasets, 'dataset')} that all have completed."
    return _standings_table(
        standings, "in-common", "ranking on the datasets in common", caption, standings.view
    )


def unseen_table(whole: StudyView, standings: Standings) -> Table:
    columns = some(map(whole.label, ranking.development_sets(whole)))
    caption = f"On the {counted(standings.n_datasets, 'dataset')} that were not used to develop {columns}."
    return _standings_table(standings, "unseen", "ranking without the development datasets", caption, whole)


def by_size_table(standings: Standings, bands: dict[str, Standings]) -> Table:
    columns = [standing.column for standing in standings.best_first]
    header = ["Column"]
    rows: list[Row] = [[column] for column in columns]
    for band, own in bands.items():
        header.append(f"{band} ({own.n_datasets})")
        ratings = {standing.column: standing for standing in own.best_first}
        values = [Value(ratings[column].elo, text=rating_in_words(ratings[column])) for column in columns]
        for row, value in zip(rows, with_places(values), strict=True):
            row.append(value)
    caption = (
        "Elo within each band of datasets, with its 95% bootstrap interval. A heading gives the band's "
        "number of datasets; a band with too few is left out. Best in bold, second underlined."
    )
    subject = at_its_share(standings.view, "by size of table")
    return study_table(standings.view, "by-size", subject, header, rows, caption=caption)


def rating_in_words(standing: Standing) -> str:
    if math.isnan(standing.low):
        return f"{standing.elo:.0f}"
    return f"{standing.elo:.0f} ({standing.low:.0f} to {standing.high:.0f})"


def transfer_in_words(view: StudyView, found: list[Transfer]) -> str:
    rivals = {DEFAULT: "the default", LABEL_FREE: "the label-free choice"}
    leads = [f"Its lead over {rivals[pair.rival]} is {lead_in_words(pair)}." for pair in overall(found)]
    opening = (
        "Transfer takes the setting that does best on the other datasets, here averaged over "
        f"{counted(len(found), 'search', 'searches')} by {view.metric.label}."
    )
    return sentences(opening, *leads)


def transfer_table(view: StudyView, found: list[Transfer]) -> Table:
    rules = [DEFAULT, LABEL_FREE, TRANSFER]
    rows: list[Row] = []
    for transfer in found:
        means = sign_of(view.metric) * transfer.merits.mean().reindex(rules)
        values = with_places([Value(mean, lower_is_better=view.metric.lower_is_better) for mean in means])
        pair = difference(transfer.merits, TRANSFER, DEFAULT)
        setting = ", ".join(f"{name}={value_text(value)}" for name, value in transfer.setting.items())
        counts = [Value.count(count) for count in (len(transfer.merits), pair.wins, pair.losses)]
        rows.append([transfer.cell.column, *values, *counts, setting or NO_VALUE])
    caption = (
        f"{transfer_in_words(view, found)} The table has each search's means, and the datasets on which "
        "transfer wins and loses against the default. The best setting is the one with the best mean AUC-PR "
        "on all datasets. On new data like these, expect it to do about as well as Transfer."
    )
    header = ["Column", *rules, "Datasets", "Wins", "Losses", "Best setting"]
    subject = at_its_share(view, "settings from other datasets")
    table = study_table(view, "transfer", subject, header, rows, caption=caption)
    if table.method:
        table.method = f"Elsewhere in this study: {table.method}"
    return table
