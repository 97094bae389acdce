"""Figures that set a study's columns against each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.reports.comparison import MOST_COLUMNS, Comparison, Standings, rules
from sweeps.reports.kinds.figures.axes import numeric_axis, remarks, scope_of
from sweeps.reports.kinds.rankings import best_first, is_ranked
from sweeps.reports.kinds.registry import kind, unless_a_leaderboard
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas
from sweeps.reports.results import Results
from sweeps.reports.wording import say, sentences


def _height(names: list[str]) -> float:
    return 1 + 0.22 * len(names)


def _points(canvas: Canvas, axes: Axes, names: list[str], x: Any, low: Any = None, high: Any = None) -> None:
    """A line for each name, with its point and perhaps its interval."""
    colours, y = [canvas.style(name)["color"] for name in names], range(len(names))
    if low is not None:
        axes.hlines(y, low, high, colours)
    axes.scatter(x, y, 28, colours, marker="D", zorder=3)
    canvas.name_rows(axes, names)


def _has_plain_columns(comparison: Comparison) -> bool:
    results = comparison.results
    is_only_a_grid = len(results.columns) == 1 and len(results.cells[0].searched) == 2
    return unless_a_leaderboard(comparison) and not is_only_a_grid


@kind("columns", when=_has_plain_columns)
def columns(results: Results, comparison: Comparison) -> Iterator[Figure]:
    """Each column's average, over a dot for each dataset. An axis or contamination has its own figure."""
    study, main = results.study, comparison.main
    names = [name for name in results.columns if name in main.means]
    if not 0 < len(names) <= MOST_COLUMNS or numeric_axis(results) or main.share is not None:
        return
    varied = {tuple(cell.axes) for cell in results.cells}

    def draw(canvas: Canvas) -> None:
        panels = canvas.panels(len(study.metrics), _height(names), across=3, sharey=True)
        for axes, standings in zip(panels, map(comparison.of, study.metrics), strict=True):
            dots = standings.values.loc[standings.datasets, names].to_numpy()  # (datasets, columns)
            # Spread out, so that a hundred dots still show where they crowd
            heights = np.linspace(-0.25, 0.25, len(dots))[:, None] * (len(dots) > 10) + np.arange(len(names))
            axes.plot(
                dots.ravel(), heights.ravel(), "o", color=GREY, markersize=3 if len(dots) <= 30 else 1.5
            )
            means, spreads = np.array([standings.averages.get(name, (np.nan,) * 2) for name in names]).T
            _points(
                canvas, axes, names, means, means - np.nan_to_num(spreads), means + np.nan_to_num(spreads)
            )
            axes.set(xlabel=standings.metric.label, title=scope_of(canvas, standings))
        if len(varied) == 1:  # Bare values need their parameter.
            panels[0].set_ylabel(", ".join(map(canvas.parameter, *varied)))

    yield Figure("columns compared", sentences(say("figures.columns", study), remarks(results, main)), draw)


def _ranking_figure(results: Results, standings: Standings, subject: str, caption: str, draw: Any) -> Figure:
    return Figure(subject, sentences(caption, remarks(results, standings, ranks=True)), draw, inches=6)


@kind("critical-difference", when=unless_a_leaderboard, at_one_share=True)
def critical_difference(results: Results, comparison: Comparison) -> Iterator[Figure]:
    """A line for each column, since the usual diagram's labels collide beyond a few."""
    main, names = comparison.main, best_first(results, comparison)
    if not (comparison.can_rank and rules.ranks_can_separate(main.merits[names])):
        return
    pairs = comparison.pairs(names)
    ranks, groups, span = (
        [main.ranks[name] for name in names],
        rules.alike_groups(names, pairs),
        len(main.ranks) - 1,
    )

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.panels(1, _height(names))
        _points(canvas, axes, names, ranks)
        for at, rank in enumerate(ranks):
            axes.annotate(f"{rank:.2f}", (rank, at), (6, 0), textcoords="offset points", va="center")
        end, step = max(ranks) + span * 0.7 / canvas.width, span * 0.15 / canvas.width
        for at, group in enumerate(groups, 1):
            (bar,) = axes.plot(
                [end + at * step] * 2, group, color="#555555", linewidth=2.5, solid_capstyle="round"
            )
        axes.set_xticks(range(1, span + 2, 1 + (span + 1) // int(2 * canvas.width)))
        axes.set_xlim(1 - span / 25, end + (len(groups) + 1) * step)
        axes.set(xlabel="Average rank (1 is best)", title=say("figures.ranked_by", main))
        canvas.legend({"not told apart": bar} if groups else {})

    if any(pair.is_significant for pair in pairs):
        caption = say("figures.critical_difference", main, rules.SIGNIFICANCE)
        yield _ranking_figure(results, main, "critical differences", caption, draw)


@kind(
    "elo",
    when=lambda comparison: is_ranked(comparison) and unless_a_leaderboard(comparison),
    at_one_share=True,
)
def elo(results: Results, comparison: Comparison) -> Iterator[Figure]:
    main, names = comparison.main, best_first(results, comparison)

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.panels(1, _height(names))
        _points(canvas, axes, names, *main.elo.loc[names].to_numpy().T)
        axes.set(xlabel="Elo (higher is better)", title=say("figures.ranked_by", main))

    if comparison.can_rank and len(main.datasets) >= rules.FEWEST_DATASETS:
        yield _ranking_figure(results, main, "Elo ratings", say("figures.elo", main), draw)
