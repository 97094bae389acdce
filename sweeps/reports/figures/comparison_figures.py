"""Figures that set a study's columns against each other."""

import numpy as np

from sweeps.reports import statistics
from sweeps.reports.figures.canvas import COLOURS, GREY, Canvas, line_style, log_ticks, picture
from sweeps.reports.picture import Picture
from sweeps.reports.table import counted
from sweeps.reports.times import column_seconds, timed_rows
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import METRICS

_LEAST_SECONDS = 1e-4


def _height(n_names: int) -> float:
    return 1 + 0.22 * n_names


def columns_figure(view: StudyView) -> Picture:
    """Each column's average, over a dot for each dataset."""

    def draw(canvas: Canvas) -> None:
        panels = canvas.panels(len(view.metrics), _height(len(view.columns)), across=3, sharey=True)
        for axes, (metric, label) in zip(panels, view.metrics.items(), strict=True):
            matrix = view.matrix(metric)
            means = matrix.shared_means()
            for at, column in enumerate(view.columns):
                dots = means.get(column, [])
                # Spread out, so that a hundred dots still show where they crowd
                heights = at + np.linspace(-0.25, 0.25, len(dots)) * (len(dots) > 10)
                axes.plot(dots, heights, "o", color=GREY, markersize=3 if len(dots) <= 30 else 1.5)
                average = matrix.average(at)
                error = np.nan_to_num(average.spread)
                axes.errorbar(
                    average.number, at, xerr=error, fmt="D", color=COLOURS[0], markersize=5, capsize=3
                )
            canvas.name_rows(axes, view.columns)
            axes.set(xlabel=label, title=canvas.scope(means.index.tolist()))

    caption = "Dots are datasets. Diamonds are their average, with one standard deviation over seeds."
    return picture(view, "columns", "columns compared", f"{caption} {view.text.figure_caption}", draw)


def _ranked_by(view: StudyView) -> str:
    return f"{METRICS[view.main_metric]} on {counted(len(view.dataset_means), 'dataset')}"


def critical_difference_figure(view: StudyView, pairs: list[statistics.Pair]) -> Picture:
    """A line for each column, since the usual diagram's labels collide beyond a few."""

    def draw(canvas: Canvas) -> None:
        ranked = statistics.best_first(view.dataset_means)
        ranks = statistics.average_ranks(view.dataset_means)[ranked].tolist()
        (axes,) = canvas.panels(1, _height(len(ranked)))
        axes.plot(ranks, range(len(ranks)), "o", color=COLOURS[0])
        for at, rank in enumerate(ranks):
            axes.annotate(f"{rank:.2f}", (rank, at), (6, 0), textcoords="offset points", va="center")
        span = len(ranked) - 1
        end = max(ranks) + span * 0.7 / canvas.width
        groups = statistics.alike_groups(ranked, pairs)
        step = span * 0.15 / canvas.width
        for at, (first, last) in enumerate(groups, 1):
            axes.plot(
                [end + at * step] * 2, [first, last], color=COLOURS[1], linewidth=2.5, solid_capstyle="round"
            )
        canvas.name_rows(axes, ranked)
        axes.set_xticks(range(1, len(ranked) + 1, 1 + len(ranked) // int(2 * canvas.width)))
        axes.set_xlim(1 - span / 25, end + (len(groups) + 1) * step)
        axes.set(xlabel="Average rank (1 is best)", title=_ranked_by(view))
        canvas.legend({"not told apart": axes.get_lines()[-1]} if groups else {})

    caption = (
        "A bar joins columns that Wilcoxon's test with Holm's correction cannot tell apart at "
        f"{statistics.SIGNIFICANCE}. {view.text.figure_caption}"
    )
    return picture(view, "critical-difference", "critical differences", caption, draw, width=6)


def elo_figure(view: StudyView) -> Picture:
    def draw(canvas: Canvas) -> None:
        elo = statistics.elo_ratings(view.dataset_means).sort_values("elo", ascending=False, kind="stable")
        (axes,) = canvas.panels(1, _height(len(elo)))
        axes.hlines(range(len(elo)), elo["low"], elo["high"], color=COLOURS[0])
        axes.plot(elo["elo"], range(len(elo)), "o", color=COLOURS[0])
        canvas.name_rows(axes, elo.index.tolist())
        axes.set(xlabel="Elo (higher is better)", title=_ranked_by(view))

    caption = f"Lines are 95% bootstrap intervals over datasets. {view.text.figure_caption}"
    return picture(view, "elo", "Elo ratings", caption, draw, width=6)


def time_figure(view: StudyView) -> Picture:
    def draw(canvas: Canvas) -> None:
        matrix, rows = view.matrix(view.main_metric), timed_rows(view)
        seconds = column_seconds(view) / (len(rows) * len(view.record.seeds))
        costs = {"tuning and fitting": seconds["tuning"] + seconds["fitting"], "scoring": seconds["scoring"]}
        costs = {name: cost.clip(lower=_LEAST_SECONDS) for name, cost in costs.items() if cost.notna().any()}
        averages, handles = matrix.averages(), {}
        for axes, (name, cost) in zip(canvas.panels(len(costs), 3), costs.items(), strict=True):
            for at, (column, average) in enumerate(zip(view.columns, averages, strict=True)):
                style = line_style(at, linestyle="", markersize=6)
                error = np.nan_to_num(average.spread)
                handles[column] = axes.errorbar(cost[column], average.number, yerr=error, **style)[0]
            points = sorted(
                (spent, average.number)
                for spent, average in zip(cost, averages, strict=True)
                if not np.isnan(spent + average.number)
            )
            best_yet = np.maximum.accumulate([accuracy for _, accuracy in points])
            axes.step([spent for spent, _ in points], best_yet, where="post", color=GREY, zorder=0)
            axes.set_xlim(
                10 ** np.floor(np.log10(cost.min() / 1.3)), 10 ** np.ceil(np.log10(cost.max() * 1.3))
            )
            axes.set(xscale="log", xlabel=f"Seconds of {name}", ylabel=METRICS[view.main_metric])
            axes.set_title(canvas.scope(rows))
            log_ticks(axes.xaxis)
        canvas.legend(handles)

    caption = (
        "Seconds are per dataset and seed. Up and to the left is better; the grey line is the best that each "
        f"time buys. Bars are one standard deviation over seeds. {view.text.figure_caption}"
    )
    return picture(view, "time", "accuracy against time", caption, draw)
