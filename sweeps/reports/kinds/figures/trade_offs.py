"""Accuracy against time: a study's means, or a leaderboard's ratings with each column's name."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from sweeps.reports.comparison import Comparison, Standings
from sweeps.reports.kinds.figures.axes import remarks, scope_of
from sweeps.reports.kinds.rankings import is_ranked
from sweeps.reports.kinds.registry import kind
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas, log_ticks
from sweeps.reports.results import Results
from sweeps.reports.wording import say, sentences

_LEAST_SECONDS = 1e-4
_HEIGHT = 4.8  # Inches
_LABEL_SIZE = 7.5  # Points, as are the lengths below
_CHARACTER_WIDTH = 0.6 * _LABEL_SIZE
_MARGINS = (55, 70)  # Roughly what the figure needs around its axes, across and down
_MARKER = 8
_RISES = (0, 9, -9, 18, -18, 27, -27, 36, -36)


def _free_place(point: np.ndarray, width: float, taken: list[Bbox], frame: Bbox) -> tuple[float, float]:
    """The offset of a label's left end: the nearest of those that cover the least."""

    def box(offset: tuple[float, float]) -> Bbox:
        x, y = point + offset
        return Bbox.from_bounds(x, y - _LABEL_SIZE / 2, width, _LABEL_SIZE)

    offsets = [(run, rise) for rise, run in product(_RISES, (_MARKER, -_MARKER - width))]
    inside = [
        offset for offset in offsets if all(frame.contains(*corner) for corner in box(offset).corners())
    ]
    best = min(inside or offsets, key=lambda offset: box(offset).count_overlaps(taken))
    taken.append(box(best))
    return best


def _label(axes: Axes, canvas: Canvas, places: dict[str, tuple[float, float]], best: list[str]) -> None:
    """`best` names the best trade-offs, fastest first."""
    size = 72 * np.array([canvas.width, _HEIGHT]) - _MARGINS
    to_shares = axes.transData + axes.transAxes.inverted()
    points = {column: size * to_shares.transform(place) for column, place in places.items()}
    taken = [Bbox([point - _MARKER / 2, point + _MARKER / 2]) for point in points.values()]
    for faster, slower in pairwise(best):
        corner = (points[slower][0], points[faster][1])
        taken.append(Bbox([points[faster], corner]))  # A level line would strike a label out.
    frame = Bbox.from_bounds(0, 0, *size)
    for column in sorted(places, key=lambda column: column not in best):
        name = canvas.name(column)
        width = _CHARACTER_WIDTH * len(name)
        run, rise = _free_place(points[column], width, taken, frame)
        is_on_the_left = run < 0
        axes.annotate(
            name,
            places[column],
            (run + width if is_on_the_left else run, rise),
            textcoords="offset points",
            ha="right" if is_on_the_left else "left",
            va="center",
            fontsize=_LABEL_SIZE,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0} if rise else None,
            in_layout=False,
        )


def _draw_ratings(canvas: Canvas, leaders: pd.DataFrame, standings: Standings) -> None:
    (axes,) = canvas.panels(1, _HEIGHT)
    seconds, elo = leaders["seconds"].clip(lower=_LEAST_SECONDS), leaders["elo"]
    colours, best = (
        [canvas.style(name)["color"] for name in leaders.index],
        leaders.index[leaders["is_trade_off"]][::-1],
    )
    axes.vlines(
        seconds, leaders["low"].fillna(elo), leaders["high"].fillna(elo), colours, alpha=0.35, linewidth=1
    )
    axes.scatter(seconds, elo, 25, colours, zorder=3)
    ring: dict[str, Any] = {
        "marker": "o",
        "markersize": 11,
        "markerfacecolor": "none",
        "markeredgecolor": "black",
    }
    (frontier,) = axes.step(seconds[best], elo[best], where="post", color=GREY, zorder=0, **ring)
    axes.set(
        xscale="log", xlim=(seconds.min() / 3, seconds.max() * 3), title=say("figures.ranked_by", standings)
    )
    axes.set(xlabel="Seconds per dataset: tuning, fitting and scoring", ylabel="Elo")
    axes.autoscale_view()
    log_ticks(axes.xaxis)
    _label(axes, canvas, {name: (seconds[name], elo[name]) for name in leaders.index}, [*best])
    canvas.legend({"best trade-offs": frontier})


def _draw_means(canvas: Canvas, seconds: pd.DataFrame, standings: Standings) -> None:
    costs = {"tuning and fitting": seconds["tuning"] + seconds["fitting"], "scoring": seconds["scoring"]}
    costs = {
        name: cost.dropna().clip(lower=_LEAST_SECONDS).sort_values()
        for name, cost in costs.items()
        if cost.notna().any()
    }
    handles = {}
    for axes, (name, cost) in zip(canvas.panels(len(costs), 3, sharey=True), costs.items(), strict=True):
        means, spreads = np.nan_to_num([standings.averages[column] for column in cost.index]).T
        for column, mean in zip(cost.index, means, strict=True):
            (handles[column],) = axes.plot(
                cost[column], mean, **canvas.style(column, linestyle="", markersize=6)
            )
        axes.vlines(
            cost, means - spreads, means + spreads, [canvas.style(column)["color"] for column in cost.index]
        )
        best_yet = standings.sign * np.maximum.accumulate(standings.sign * means)
        axes.step(cost, best_yet, where="post", color=GREY, zorder=0)
        limits = 10 ** np.floor(np.log10(cost.min() / 1.3)), 10 ** np.ceil(np.log10(cost.max() * 1.3))
        axes.set(xscale="log", xlim=limits, xlabel=f"Seconds of {name}", title=scope_of(canvas, standings))
        log_ticks(axes.xaxis)
    canvas.axes[0].set_ylabel(standings.metric.label)
    canvas.legend({column: handles[column] for column in seconds.index if column in handles})


def _is_about_cost(comparison: Comparison) -> bool:
    """A study of made-up or of contaminating anomalies is not."""
    has_scenarios = any(cell.anomaly_type or cell.train_contamination for cell in comparison.results.cells)
    return comparison.study.block.leaderboard or (is_ranked(comparison) and not has_scenarios)


@kind("time", when=_is_about_cost, at_one_share=True)
def time(results: Results, comparison: Comparison) -> Iterator[Figure]:
    study, main, is_shipped = results.study, comparison.main, results.chosen["shipped"].any()
    if not comparison.can_rank or set(main.columns).isdisjoint(results.columns):
        return
    if not study.block.leaderboard:
        seconds = comparison.seconds_per_fit(main).filter(results.columns, axis=0)
        caption = sentences(say("figures.time", study, is_shipped), remarks(results, main))
        yield Figure("accuracy against time", caption, lambda canvas: _draw_means(canvas, seconds, main))
    elif not (leaders := comparison.leaders(main)).empty:
        leaders = leaders[leaders.index.isin(results.columns)]
        developed = say("rankings.developed", study)
        caption = sentences(say("figures.trade_offs", main, is_shipped), developed, remarks(results, main))
        yield Figure(
            "accuracy against time",
            caption,
            lambda canvas: _draw_ratings(canvas, leaders, main),
            group="leaderboard",
        )
