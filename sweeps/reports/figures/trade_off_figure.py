"""A leaderboard's ratings against their cost, with every column named where it stands."""

from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from sweeps.reports.figures.canvas import GREY, Canvas, log_ticks, picture
from sweeps.reports.picture import Picture
from sweeps.reports.standings import Standings
from sweeps.reports.table import counted, sentences
from sweeps.reports.tables.leaderboard import development_notes
from sweeps.reports.tables.styling import at_its_share
from sweeps.reports.times import SHIPPED_TIMES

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
            fontweight="bold" if column in best else "normal",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0} if rise else None,
            in_layout=False,
        )


def trade_off_figure(standings: Standings) -> Picture:
    view, listed = standings.view, standings.without_labels
    best = [standing.column for standing in standings.best_trade_offs]
    places = {own.column: (max(own.seconds, _LEAST_SECONDS), own.elo) for own in listed}

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.panels(1, _HEIGHT)
        for standing in listed:
            seconds, elo = places[standing.column]
            style = canvas.style(standing.column, linestyle="", markersize=5)
            axes.plot(
                [seconds] * 2, [standing.low, standing.high], color=style["color"], alpha=0.35, linewidth=1
            )
            axes.plot(seconds, elo, **style)
        x, y = np.transpose([places[column] for column in best])
        ring: dict[str, Any] = {
            "marker": "o",
            "markersize": 11,
            "markerfacecolor": "none",
            "markeredgecolor": "black",
        }
        (frontier,) = axes.step(x, y, where="post", color=GREY, zorder=0, **ring)
        costs = [seconds for seconds, _ in places.values()]
        axes.set(xscale="log", xlim=(min(costs) / 3, max(costs) * 3))
        axes.set(
            xlabel="Seconds per dataset: tuning, fitting and scoring", ylabel=f"Elo by {view.metric.label}"
        )
        axes.set_title(at_its_share(view, counted(standings.n_datasets, "dataset")))
        axes.autoscale_view()
        log_ticks(axes.xaxis)
        _label(axes, canvas, places, best)
        canvas.legend({"best trade-offs": frontier})

    caption = [
        "Up and to the left is better. A ring marks a column that is faster than every better one. Upright "
        "lines are 95% bootstrap intervals over datasets.",
        *development_notes(view),
    ]
    if view.has_shipped_fits:
        caption.append(SHIPPED_TIMES)
    return picture(view, "time", at_its_share(view, "accuracy against time"), sentences(*caption), draw)
