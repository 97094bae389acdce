"""Who wins: ranks, ratings, times, win rates and significance."""

import math

from sweeps.reports import statistics
from sweeps.reports.matrix import with_places
from sweeps.reports.statistics import FEWEST_DATASETS, SIGNIFICANCE, Pair
from sweeps.reports.table import DECIMALS, Row, Table, Value, counted, duration, positions, some
from sweeps.reports.tables.accuracy import rank_values
from sweeps.reports.tables.styling import coverage_notes, study_table
from sweeps.reports.times import column_seconds
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import METRICS


def _seconds(seconds: float) -> Value:
    return Value(seconds, text=None if math.isnan(seconds) else duration(seconds))


def ranking_table(view: StudyView) -> Table:
    """Rank, accuracy and time side by side, best first."""
    matrix, means, seconds = view.matrix(view.main_metric), view.dataset_means, column_seconds(view)
    training = seconds["fitting"] + seconds["tuning"]
    columns: dict[str, list[Value] | list[str]] = {
        "Column": view.columns,
        "Average rank": rank_values(matrix),
        **{label: view.matrix(metric).averages() for metric, label in view.metrics.items()},
        "Training time": list(map(_seconds, training)),
        "Share of time": [Value.formatted(share, ".1%") for share in training / training.sum()],
    }
    for_programs = ["Training time", "Share of time"]
    caption = f"{view.text.caption} Ranks are by {METRICS[view.main_metric]}."
    if len(means) > 1:
        elo = statistics.elo_ratings(means).reindex(view.columns)
        columns["Elo"] = with_places([Value.formatted(rating, ".0f") for rating in elo["elo"]])
        caption += " Elo averages 1000, and a lead of 400 is odds of 10 to 1 to win on a dataset"
        if len(means) >= FEWEST_DATASETS:
            columns |= {
                f"Elo {end}": [Value.formatted(x, ".0f") for x in elo[end]] for end in ("low", "high")
            }
            caption += "; low and high bound a 95% bootstrap interval over datasets"
        caption += "."
    columns |= {part.capitalize(): list(map(_seconds, seconds[part])) for part in seconds}
    caption += (
        " Times are sums over the averaged rows and all seeds, on whichever device trained each fit: "
        "fitting and scoring of the chosen settings, and tuning for all other settings tried."
    )
    ranks = [value.number for value in rank_values(matrix)]
    order = sorted(range(len(ranks)), key=lambda at: (math.isnan(ranks[at]), ranks[at]))
    rows: list[Row] = [[values[at] for values in columns.values()] for at in order]
    return study_table(
        view,
        "ranking",
        "ranking",
        list(columns),
        rows,
        caption=caption,
        notes=coverage_notes(view, matrix),
        csv_only=positions(list(columns), *for_programs),
    )


def win_rate_table(view: StudyView) -> Table:
    ranked, rates = statistics.best_first(view.dataset_means), statistics.win_rates(view.dataset_means)
    rows: list[Row] = [
        [
            name,
            *(
                Value.formatted(math.nan if rival == name else rates.loc[name, rival], ".0%")
                for rival in ranked
            ),
        ]
        for name in ranked
    ]
    caption = (
        f"The share of the {counted(len(view.dataset_means), 'dataset')} on which the row has a higher "
        f"{METRICS[view.main_metric]} than the column. A tie counts half. {view.text.caption}"
    )
    header = ["Column", *ranked]
    return study_table(view, "win-rates", "win rates", header, rows, caption=caption, notes=view.text.notes)


def statistics_table(view: StudyView, pairs: list[Pair]) -> Table:
    means = view.dataset_means
    enough = len(means) >= FEWEST_DATASETS
    notes = [f"Complete for every column: {len(means)} of {len(view.record.datasets)} datasets."]
    if not enough:
        notes.append(
            f"Too few datasets for a significance test, which needs {FEWEST_DATASETS}: no p-value is given."
        )
    elif means.shape[1] > 2:
        p = statistics.friedman_p(means)
        notes.append(f"Friedman test that all {means.shape[1]} columns rank alike: p = {p:.3g}.")
    rows: list[Row] = [
        [
            pair.first,
            pair.second,
            *map(Value.count, (pair.wins, pair.ties, pair.losses)),
            *(Value.formatted(p, ".3g") for p in (pair.p, pair.holm_p) if enough),
        ]
        for pair in pairs
    ]
    header = ["Column", "Against", "Wins", "Ties", "Losses", *["Wilcoxon p", "Holm p"] * enough]
    subject = f"wins, ties and losses in {METRICS[view.main_metric]}"
    notes += view.text.notes
    return study_table(view, "statistics", subject, header, rows, caption=view.text.caption, notes=notes)


def winner(view: StudyView, pairs: list[Pair]) -> str:
    """Who ranks first, and whether that is significant."""
    means = view.dataset_means
    ranks = statistics.average_ranks(means).round(DECIMALS)
    field = f"among {len(ranks)} methods on {counted(len(means), 'dataset')}"
    leaders = ranks.index[ranks == ranks.min()]
    if len(leaders) > 1:
        return f"{some(map(view.label, leaders), 4)} share the best average rank {field}."
    own = [pair for pair in pairs if pair.first == leaders[0]]
    first, second = view.label(own[0].first), view.label(own[0].second)
    averages = means[[own[0].first, own[0].second]].mean().tolist()
    text = (
        f"{first} has the best average rank {field}, then {second} "
        f"(mean {METRICS[view.main_metric]} {averages[0]:.3f} and {averages[1]:.3f})."
    )
    if len(means) < FEWEST_DATASETS:
        return f"{text} Too few datasets to tell whether that is significant."
    beaten = sum(pair.holm_p < SIGNIFICANCE for pair in own)
    verdict = "significant" if own[0].holm_p < SIGNIFICANCE else "not significant"
    others = f"; it differs significantly from {beaten} of the {len(own)} others" * (len(own) > 1)
    return f"{text} That lead is {verdict} (Holm p = {own[0].holm_p:.2g}){others}."
