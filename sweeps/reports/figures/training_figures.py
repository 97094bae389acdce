"""How the chosen settings came about: the grid that a search covered, and their loss curves."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.patches import Rectangle

from sweeps.reports.figures.canvas import COLOURS, GREY, Canvas, line_style, log_ticks, picture
from sweeps.reports.matrix import Measured, summarise
from sweeps.reports.picture import Picture
from sweeps.reports.view import StudyView
from sweeps.store.selection import merit

MOST_HEAT_MAPS = 50
_MOST_LABELLED_CELLS = 64
_MOST_TICKS = 12
_LEAST_COLOUR_RANGE = 0.05  # So that a difference in the third decimal does not look like a cliff
_MOST_CURVE_PANELS = 6


class _Point(NamedTuple):
    value: float
    chosen: bool
    marks: str


def _grid(view: StudyView, item: Measured) -> dict[tuple[str, ...], _Point]:
    stored, points = view.stored, {}
    for keys in zip(*item.cell.keys, strict=True):
        if params := next(filter(None, map(stored.params, keys)), None):
            points[tuple(str(params[name]) for name in item.cell.searched)] = _Point(
                summarise(np.array([merit("test", key, stored.results) for key in keys])).number,
                not set(keys).isdisjoint(item.keys),
                "†" * any(stored.status(key) != "ok" for key in keys)
                + "‡" * (False in map(stored.learned, keys)),
            )
    return points


def _draw_grid(
    points: dict[tuple[str, ...], _Point], searched: list[str], scene: str, canvas: Canvas
) -> None:
    rows, columns = ([*dict.fromkeys(point[side] for point in points)] for side in (0, 1))
    values = np.full((len(rows), len(columns)), np.nan)
    for (row, column), point in points.items():
        values[rows.index(row), columns.index(column)] = point.value
    (axes,) = canvas.panels(1, 0.75 * canvas.width)
    sound = np.ma.masked_invalid(values)
    top = sound.max() if sound.count() else 1.0
    bottom = min(sound.filled(top).min(), top - _LEAST_COLOUR_RANGE)
    image = axes.imshow(sound, cmap="cividis", aspect="auto", vmin=bottom, vmax=top)
    canvas.figure.colorbar(image, label="Test AUC-PR")
    for (row, column), (value, chosen, marks) in points.items():
        x, y = columns.index(column), rows.index(row)
        if values.size <= _MOST_LABELLED_CELLS:
            colour = "white" if value < bottom + 0.55 * (top - bottom) else "black"
            text = "\n".join(filter(None, [f"{value:.3f}" * (not np.isnan(value)), marks]))
            size = min(7, 11 * canvas.width / len(columns))
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False)
        if chosen and not np.isnan(value):
            axes.add_patch(
                Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fill=False, color=COLOURS[1], linewidth=2)
            )
    for side, labels in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = -(-len(labels) // _MOST_TICKS)
        side.set_ticks(range(0, len(labels), step), labels[::step])
    axes.set(
        title=canvas.name(scene), ylabel=canvas.parameter(searched[0]), xlabel=canvas.parameter(searched[1])
    )


def heat_maps(view: StudyView) -> Iterator[Picture]:
    """Test AUC-PR over each two-parameter grid, with the chosen setting framed."""
    if view.record.definition.get("sampler", "grid") != "grid":
        return
    searches = [item for item in view.measured() if len(item.cell.searched) == 2 and not item.cell.tuned_by]
    several_columns = len({item.cell.column for item in searches}) > 1
    caption = (
        "Mean over seeds. The frame marks the chosen setting, † one with a seed that is not sound, "
        "and ‡ one with a seed that did not learn."
    ) + f" The first {MOST_HEAT_MAPS} of {len(searches)} are drawn." * (len(searches) > MOST_HEAT_MAPS)
    for item in searches[:MOST_HEAT_MAPS]:
        if points := _grid(view, item):
            scene = f"{item.row}, {item.cell.column}" if several_columns else item.row
            draw = partial(_draw_grid, points, item.cell.searched, scene)
            yield picture(
                view,
                "grid",
                f"search on {view.label(scene)}",
                caption,
                draw,
                width=4.4,
                part=(scene, draw.args),
            )


def loss_figure(view: StudyView) -> Picture | None:
    by_column: dict[str, list[tuple[Measured, str]]] = {}
    for item in view.measured():
        for key in item.keys:
            if view.stored.learned(key) is not None:
                by_column.setdefault(item.cell.column, []).append((item, key))
    if not by_column:
        return None
    shown = dict(list(by_column.items())[:_MOST_CURVE_PANELS])
    fits = [fit for found in shown.values() for fit in found]
    named = list(dict.fromkeys(item.row for item, _ in fits))
    caption = "Each line is a chosen fit's loss over its untrained loss. A dashed one did not learn."
    if len(named) > len(COLOURS):
        stalled = (item.row for item, key in fits if not view.stored.learned(key))
        named = list(dict.fromkeys(stalled))[: len(COLOURS)]
        caption += f" Up to {len(COLOURS)} datasets with such a fit are named."
    caption += f" The first {len(shown)} of {len(by_column)} columns are drawn." * (
        len(shown) < len(by_column)
    )

    def draw(canvas: Canvas) -> None:
        lines: dict[str, Any] = {}
        for axes, (column, found) in zip(
            canvas.panels(len(shown), 2.6, sharey=True), shown.items(), strict=True
        ):
            for item, key in found:
                epochs, losses = (
                    np.asarray(view.stored.get(key, name), float) for name in ("loss_epochs", "losses")
                )
                style: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 0}
                if item.row in named:
                    style = line_style(named.index(item.row), linewidth=1.1, markevery=[-1])
                style["linestyle"] = "-" if view.stored.learned(key) else "--"
                (line,) = axes.plot(epochs, losses / (losses[0] or np.nan), **style)
                lines.setdefault(item.row if item.row in named else "other datasets", line)
            axes.axhline(1, color="black", linewidth=0.5)
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            axes.set(yscale="log", xlabel="Epoch", ylabel="Loss / untrained loss", title=canvas.name(column))
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter("{x:g}")
            log_ticks(axes.yaxis)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 0.1), high)  # So that there are two ticks to read a scale from
        canvas.legend(lines)

    width = 7.5 if len(shown) > 1 else 6
    return picture(
        view,
        "losses",
        "loss curves of the chosen settings",
        f"{caption} {view.text.caption}",
        draw,
        width=width,
    )
