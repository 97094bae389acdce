"""Figures that set a study's columns against each other."""

import numpy as np

from sweeps.reports import statistics
from sweeps.reports.differences import SIGNIFICANCE, Difference
from sweeps.reports.figures.canvas import GREY, Canvas, log_ticks, picture
from sweeps.reports.metrics import sign_of
from sweeps.reports.picture import Picture
from sweeps.reports.table import counted, sentences
from sweeps.reports.tables.accuracy import directions
from sweeps.reports.tables.styling import at_its_share
from sweeps.reports.times import SHIPPED_TIMES, seconds_per_fit, timed_rows
from sweeps.reports.view import StudyView

_LEAST_SECONDS = 1e-4


def _height(n_names: int) -> float:
    return 1 + 0.22 * n_names


def _bars(view: StudyView) -> str:
    return "Bars are one standard deviation over seeds." if view.has_spreads else ""


def columns_figure(view: StudyView) -> Picture:
    """Each column's average, over a dot for each dataset."""

    def draw(canvas: Canvas) -> None:
        panels = canvas.panels(len(view.metrics), _height(len(view.columns)), across=3, sharey=True)
        for axes, metric in zip(panels, view.metrics, strict=True):
            matrix = view.matrix(metric)
            means = matrix.shared_means()
            for at, column in enumerate(view.columns):
                dots = means.get(column, [])
                heights = np.full(len(dots), float(at))
                if len(dots) > 10:  # Spread out, so that a hundred dots still show where they crowd
                    heights += np.linspace(-0.25, 0.25, len(dots))
                axes.plot(dots, heights, "o", color=GREY, markersize=3 if len(dots) <= 30 else 1.5)
                average = matrix.average(at)
                error = None if np.isnan(average.spread) else average.spread
                style = canvas.style(column, marker="D", markersize=5, linestyle="")
                axes.errorbar(average.number, at, xerr=error, capsize=3, **style)
            canvas.name_rows(axes, view.columns)
            axes.set(xlabel=metric.label, title=canvas.scope(means.index.tolist()))

    caption = sentences(
        "Dots are datasets, and diamonds their average.",
        _bars(view),
        directions(view.metrics),
        view.text.includes_stalled,
    )
    return picture(view, "columns", "columns compared", caption, draw)


def _ranked_by(view: StudyView) -> str:
    return at_its_share(view, f"{view.metric.label} on {counted(len(view.shared_merits), 'dataset')}")


def critical_difference_figure(view: StudyView, pairs: list[Difference]) -> Picture:
    """A line for each column, since the usual diagram's labels collide beyond a few."""

    def draw(canvas: Canvas) -> None:
        ranked = statistics.best_first(view.shared_merits)
        ranks = statistics.average_ranks(view.shared_merits)[ranked].tolist()
        (axes,) = canvas.panels(1, _height(len(ranked)))
        for at, (column, rank) in enumerate(zip(ranked, ranks, strict=True)):
            axes.plot(rank, at, **canvas.style(column, markersize=6))
            axes.annotate(f"{rank:.2f}", (rank, at), (6, 0), textcoords="offset points", va="center")
        span = len(ranked) - 1
        end = max(ranks) + span * 0.7 / canvas.width
        groups = statistics.alike_groups(ranked, pairs)
        step = span * 0.15 / canvas.width
        for at, (first, last) in enumerate(groups, 1):
            axes.plot(
                [end + at * step] * 2, [first, last], color="#555555", linewidth=2.5, solid_capstyle="round"
            )
        canvas.name_rows(axes, ranked)
        axes.set_xticks(range(1, len(ranked) + 1, 1 + len(ranked) // int(2 * canvas.width)))
        axes.set_xlim(1 - span / 25, end + (len(groups) + 1) * step)
        axes.set(xlabel="Average rank (1 is best)", title=_ranked_by(view))
        if groups:
            canvas.legend({"not told apart": axes.get_lines()[-1]})

    caption = sentences(
        f"A bar joins columns whose means the table of pairs cannot tell apart at p = {SIGNIFICANCE}.",
        view.text.includes_stalled,
    )
    return picture(view, "critical-difference", "critical differences", caption, draw, width=6)


def elo_figure(view: StudyView) -> Picture:
    def draw(canvas: Canvas) -> None:
        elo = statistics.elo_ratings(view.shared_merits).sort_values("elo", ascending=False, kind="stable")
        (axes,) = canvas.panels(1, _height(len(elo)))
        for at, (column, rating, low, high) in enumerate(elo.itertuples()):
            style = canvas.style(column, markersize=6)
            axes.plot([low, high], [at, at], color=style["color"])
            axes.plot(rating, at, **style)
        canvas.name_rows(axes, elo.index.tolist())
        axes.set(xlabel="Elo (higher is better)", title=_ranked_by(view))

    caption = sentences("Lines are 95% bootstrap intervals over datasets.", view.text.includes_stalled)
    return picture(view, "elo", "Elo ratings", caption, draw, width=6)


def time_figure(view: StudyView) -> Picture:
    sign = sign_of(view.metric)

    def draw(canvas: Canvas) -> None:
        matrix, rows = view.matrix(), timed_rows(view)
        seconds = seconds_per_fit(view)
        costs = {"tuning and fitting": seconds["tuning"] + seconds["fitting"], "scoring": seconds["scoring"]}
        costs = {name: cost.clip(lower=_LEAST_SECONDS) for name, cost in costs.items() if cost.notna().any()}
        averages, handles = matrix.averages(), {}
        for axes, (name, cost) in zip(canvas.panels(len(costs), 3), costs.items(), strict=True):
            for column, average in zip(view.columns, averages, strict=True):
                style = canvas.style(column, linestyle="", markersize=6)
                error = None if np.isnan(average.spread) else average.spread
                handles[column] = axes.errorbar(cost[column], average.number, yerr=error, **style)[0]
            points = sorted(
                (spent, average.number)
                for spent, average in zip(cost, averages, strict=True)
                if not np.isnan(spent + average.number)
            )
            best_yet = sign * np.maximum.accumulate([sign * accuracy for _, accuracy in points])
            axes.step([spent for spent, _ in points], best_yet, where="post", color=GREY, zorder=0)
            axes.set_xlim(
                10 ** np.floor(np.log10(cost.min() / 1.3)), 10 ** np.ceil(np.log10(cost.max() * 1.3))
            )
            axes.set(xscale="log", xlabel=f"Seconds of {name}", ylabel=view.metric.label)
            axes.set_title(canvas.scope(rows))
            log_ticks(axes.xaxis)
        canvas.legend(handles)

    better = "Down" if view.metric.lower_is_better else "Up"
    caption = sentences(
        f"Seconds are per dataset and seed. {better} and to the left is better; the grey line is the best "
        "that each time buys.",
        _bars(view),
        SHIPPED_TIMES if view.has_shipped_fits else "",
        view.text.includes_stalled,
    )
    return picture(view, "time", at_its_share(view, "accuracy against time"), caption, draw)
