"""Who wins: ranks, ratings, times, win rates and significance."""

import math
from itertools import combinations

import numpy as np

from sweeps.reports import statistics
from sweeps.reports.differences import FEWEST_DATASETS, Difference, Verdict
from sweeps.reports.matrix import with_places
from sweeps.reports.metrics import sign_of
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.table import DECIMALS, Row, Table, Value, counted, duration, positions, sentences, some
from sweeps.reports.tables.accuracy import directions, rank_values
from sweeps.reports.tables.claims import TEST_IN_WORDS, difference_values, lead_in_words, p_value
from sweeps.reports.tables.styling import at_its_share, coverage_notes, study_table
from sweeps.reports.times import SHIPPED_TIMES, column_seconds
from sweeps.reports.view import StudyView

ELO_IN_WORDS = "Elo averages 1000, and a lead of 400 is odds of 10 to 1 to win on a dataset."


def seconds_value(seconds: float) -> Value:
    return Value(seconds, text=None if math.isnan(seconds) else duration(seconds), lower_is_better=True)


def ranking_table(view: StudyView) -> Table:
    """Rank, accuracy and time side by side, best first."""
    matrix, merits, seconds = view.matrix(), view.shared_merits, column_seconds(view)
    training = seconds["fitting"] + seconds["tuning"]
    ranks = rank_values(matrix)
    columns: dict[str, list[Value] | list[str]] = {
        "Column": view.columns,
        "Average rank": ranks,
        **{metric.label: view.matrix(metric).averages() for metric in view.metrics},
        "Training time": [seconds_value(total) for total in training],
        "Share of time": [Value.formatted(share, ".1%") for share in training / training.sum()],
    }
    legend = [f"Ranks are by {view.metric.label}.", directions(view.metrics)]
    if len(merits) > 1:
        elo = statistics.elo_ratings(merits).reindex(view.columns)
        columns["Elo"] = with_places([Value.formatted(rating, ".0f") for rating in elo["elo"]])
        legend.append(ELO_IN_WORDS)
        if len(merits) >= FEWEST_DATASETS:
            for end in ("low", "high"):
                columns[f"Elo {end}"] = [Value.formatted(rating, ".0f") for rating in elo[end]]
            legend.append("Low and high bound its 95% bootstrap interval over datasets.")
    for part in seconds:
        columns[part.capitalize()] = [seconds_value(total) for total in seconds[part]]
    legend.append(
        "Times are sums over the averaged rows and all seeds, on whichever device trained each fit: "
        "fitting and scoring of the chosen settings, and tuning for all other settings tried."
    )
    if view.has_shipped_fits:
        legend.append(SHIPPED_TIMES)
    order = np.argsort([rank.number for rank in ranks], kind="stable")  # Those without a rank come last.
    return study_table(
        view,
        "ranking",
        at_its_share(view, "ranking"),
        list(columns),
        [[values[at] for values in columns.values()] for at in order],
        legend=sentences(*legend),
        notes=coverage_notes(view, matrix),
        csv_only=positions(list(columns), "Training time", "Share of time"),
    )


def win_rate_table(view: StudyView) -> Table:
    ranked, rates = statistics.best_first(view.shared_merits), statistics.win_rates(view.shared_merits)
    rows: list[Row] = []
    for name in ranked:
        shares = [math.nan if rival == name else rates.loc[name, rival] for rival in ranked]
        rows.append([name, *(Value.formatted(share, ".0%") for share in shares)])
    caption = (
        f"The share of the {counted(len(view.shared_merits), 'dataset')} on which the row has a better "
        f"{view.metric.label} than the column. A tie counts half."
    )
    subject = at_its_share(view, "win rates")
    return study_table(view, "win-rates", subject, ["Column", *ranked], rows, caption=caption)


def ranked_pairs(view: StudyView, tests: PairTests) -> list[Difference]:
    """Every pair of the view's columns, the better ranked first."""
    ranked = statistics.best_first(view.shared_merits)
    return [tests.between(column, rival, view.share) for column, rival in combinations(ranked, 2)]


def statistics_table(view: StudyView, tests: PairTests) -> Table:
    merits, pairs = view.shared_merits, ranked_pairs(view, tests)
    header = ["Column", "Against", "Wins", "Ties", "Losses", "Difference"]
    rows: list[Row] = []
    for pair in pairs:
        counts = [Value.count(count) for count in (pair.wins, pair.ties, pair.losses)]
        rows.append([pair.column, pair.rival, *counts, Value(pair.mean, is_signed=True)])
    caption = f"Differences are in mean {view.metric.label}, and a positive one favours the first column."
    notes = [f"Complete for every column: {len(merits)} of {len(view.record.datasets)} datasets."]
    if any(pair.is_tested for pair in pairs):
        header += ["Low", "High", "p"]
        for row, pair in zip(rows, pairs, strict=True):
            row += [*difference_values(pair)[1:], p_value(pair.p)]
        caption += (
            f" {TEST_IN_WORDS} A pair that a claim or `versus` names is corrected as it is there, and any "
            "other over all pairs."
        )
    else:
        notes.append(
            f"Too few datasets for a significance test, which needs {FEWEST_DATASETS}: no p-value is given."
        )
    for_programs = []
    if len(merits) >= FEWEST_DATASETS:
        for_programs = ["Wilcoxon p", "Holm p"]
        wilcoxon = np.array([statistics.wilcoxon_p(merits, pair.column, pair.rival) for pair in pairs])
        for row, p, holm_p in zip(rows, wilcoxon, statistics.holm(wilcoxon), strict=True):
            row += [Value(p), Value(holm_p)]
        if merits.shape[1] > 2:
            p = statistics.friedman_p(merits)
            notes.append(f"Friedman test that all {merits.shape[1]} columns rank alike: p = {p:.3g}.")
    header += for_programs
    return study_table(
        view,
        "statistics",
        at_its_share(view, f"wins, ties and losses in {view.metric.label}"),
        header,
        rows,
        caption=caption,
        notes=notes,
        csv_only=positions(header, *for_programs),
    )


def winner(view: StudyView, tests: PairTests) -> str:
    """Who ranks first, and whether its lead over the second is significant."""
    merits = view.shared_merits
    ranks = statistics.average_ranks(merits).round(DECIMALS)
    field = at_its_share(view, f"among {len(ranks)} methods on {counted(len(merits), 'dataset')}")
    leaders = ranks.index[ranks == ranks.min()]
    if len(leaders) > 1:
        return f"{some(map(view.label, leaders), 4)} share the best average rank {field}."
    leader, *others = statistics.best_first(merits)
    means = sign_of(view.metric) * merits.mean()
    text = (
        f"{view.label(leader)} has the best average rank {field}, then {view.label(others[0])} "
        f"(mean {view.metric.label} {means[leader]:.3f} and {means[others[0]]:.3f})."
    )
    pairs = [tests.between(leader, other, view.share) for other in others]
    if not pairs[0].is_tested:
        return f"{text} Too few datasets to tell whether that is significant."
    text += f" Its lead is {lead_in_words(pairs[0])}."
    if len(pairs) > 1:
        beaten = sum(pair.verdict == Verdict.SUPPORTED for pair in pairs)
        text += f" It is significantly ahead of {beaten} of the {len(pairs)} others."
    return text
