"""Pictures of a search: a heat map for a grid of two parameters, and a panel per parameter for any other.

A point is a row of `Results.tried`.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from sweeps.reports.comparison import Comparison
from sweeps.reports.comparison.importance import is_a_range, is_number, spans_magnitudes
from sweeps.reports.kinds.choices import shown_searches
from sweeps.reports.kinds.registry import kind, unless_a_leaderboard
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas, log_ticks
from sweeps.reports.output.figure import COLOURS
from sweeps.reports.results import Results
from sweeps.reports.wording import say
from sweeps.store.records import Cell, Metric
from sweeps.values import distinct, to_json, value_text

MOST_PICTURES = 50  # Of each kind in a study
_MOST_LABELLED_CELLS = 64
_MOST_TICKS = 12
_LONGEST_VALUE = 14
_LEAST_COLOUR_RANGE = 0.05  # So that a difference in the third decimal does not look like a cliff
_UNUSED = "unused"


def _choices(points: list[Any], parameter: str) -> dict[str | None, str]:
    """The label of each value, by its typed text. None stands for the settings that lack the parameter."""
    values = distinct(point.setting[parameter] for point in points if parameter in point.setting)
    if all(is_number(value) for value in values):
        values.sort()
    labels: dict[str | None, str] = {}
    for value in values:
        text = value_text(value, values)
        if len(text) > _LONGEST_VALUE:
            text = f"{value:.3g}" if is_number(value) else f"{text[: _LONGEST_VALUE - 1]}…"
        labels[to_json(value)] = text
    if any(parameter not in point.setting for point in points):
        labels[None] = _UNUSED
    return labels


def _position(point: Any, parameter: str, choices: dict[str | None, str]) -> int:
    return list(choices).index(to_json(point.setting[parameter]) if parameter in point.setting else None)


def _draw_grid(points: list[Any], searched: list[str], scene: str, metric: Metric, canvas: Canvas) -> None:
    rows, columns = _choices(points, searched[0]), _choices(points, searched[1])
    places = [
        (_position(point, searched[0], rows), _position(point, searched[1], columns)) for point in points
    ]
    values = np.full((len(rows), len(columns)), np.nan)
    for place, point in zip(places, points, strict=True):
        values[place] = point.value
    (axes,) = canvas.panels(1, 0.75 * canvas.width)
    sound = np.ma.masked_invalid(values)
    top = sound.max() if sound.count() else 1.0
    bottom = min(sound.filled(top).min(), top - _LEAST_COLOUR_RANGE)
    colours = "cividis_r" if metric.lower_is_better else "cividis"  # Bright is good.
    image = axes.imshow(sound, cmap=colours, aspect="auto", vmin=bottom, vmax=top)
    canvas.colour_bar(image, f"Test {metric.label}")
    size = min(7, 11 * canvas.width / len(columns))
    for (y, x), point in zip(places, points, strict=True):
        is_sound = not math.isnan(point.value)
        if values.size <= _MOST_LABELLED_CELLS:
            red, green, blue, _ = image.cmap((point.value - bottom) / (top - bottom))
            is_dark = is_sound and red + green + blue < 1.5
            marks = "†" * (not point.is_whole) + "‡" * point.is_stalled
            text = f"{point.value:.3f}\n{marks}".strip() if is_sound else marks
            colour = "white" if is_dark else "black"
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False)
        if point.is_chosen and is_sound:
            axes.add_patch(
                Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fill=False, color=COLOURS[1], linewidth=2)
            )
    for side, choices in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = math.ceil(len(choices) / _MOST_TICKS)
        side.set_ticks(range(0, len(choices), step), list(choices.values())[::step])
    axes.set(
        title=canvas.name(scene), ylabel=canvas.parameter(searched[0]), xlabel=canvas.parameter(searched[1])
    )


def _along(axes: Axes, points: list[Any], parameter: str) -> np.ndarray:
    """Labels the panel's x axis, and returns each point's place on it."""
    values: list[Any] = distinct(point.setting[parameter] for point in points if parameter in point.setting)
    if is_a_range(values):
        if spans_magnitudes(values):
            axes.set_xscale("log")
            log_ticks(axes.xaxis)
        return np.array([point.setting.get(parameter, math.nan) for point in points], dtype=float)
    choices = _choices(points, parameter)
    step = math.ceil(len(choices) / _MOST_TICKS)
    labels = list(choices.values())[::step]
    is_crowded = max(map(len, labels)) * len(labels) > 20
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(0, len(choices), step), labels, **slant)
    axes.set_xlim(-0.5, len(choices) - 0.5)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(points))  # So that equal results all show
    return np.array([_position(point, parameter, choices) for point in points]) + jitter


def _draw_search(points: list[Any], shares: dict[str, float | None], y_label: str, canvas: Canvas) -> None:
    panels = canvas.panels(len(shares), 2.5, across=4, least_width=1.6, sharey=True)
    y = np.array([point.value for point in points])
    chosen = np.array([point.is_chosen for point in points])
    for axes, (parameter, share) in zip(panels, shares.items(), strict=True):
        x = _along(axes, points, parameter)
        (tried,) = axes.plot(x[~chosen], y[~chosen], "o", color=GREY, markersize=3)
        (picked,) = axes.plot(x[chosen], y[chosen], "D", color=COLOURS[1], markersize=4)
        axes.set_xlabel(canvas.parameter(parameter))
        if share is not None:
            axes.set_title(f"importance {share:.0%}")
    panels[0].set_ylabel(y_label)
    canvas.legend({"tried": tried, "chosen": picked})


def _is_a_grid(cell: Cell) -> bool:
    return cell.sampler == "grid" and len(cell.searched) == 2 and not cell.tuned_by


@kind("grid", when=unless_a_leaderboard, scope=lambda results: results.where(_is_a_grid))
def heat_maps(results: Results, comparison: Comparison) -> Iterator[Figure]:
    study, tried = results.study, results.tried
    searches = list(tried.groupby(["row", "column"], sort=False))
    parameters = {cell.column: cell.searched for cell in results.cells}
    caption = say(
        "figures.grid",
        study,
        not tried["is_whole"].all(),
        tried["is_stalled"].any(),
        len(searches),
        MOST_PICTURES,
    )
    for (row, column), points in searches[:MOST_PICTURES]:
        scene = f"{row}, {column}" if len(parameters) > 1 else row
        draw = partial(
            _draw_grid, list(points.itertuples(index=False)), parameters[column], scene, study.metric
        )
        yield Figure(
            f"search on {study.label(scene)}", caption, draw, inches=4.4, part=scene, source=repr(draw.args)
        )


@kind("search")
def search(whole: Results, comparison: Comparison) -> Iterator[Figure]:
    study = whole.study
    for column in shown_searches(whole)[:MOST_PICTURES]:
        results = whole.only([column])
        points = results.tried.dropna(subset="value")
        if points.empty or (_is_a_grid(results.cells[0]) and not study.block.leaderboard):
            continue
        n_searches, y_label = points["row"].nunique(), f"Test {study.metric.label}"
        if n_searches > 1:  # Datasets differ more than settings do.
            merits, y_label = comparison.main.sign * points["value"], f"{study.metric.label} behind the best"
            points = points.assign(value=merits - merits.groupby(points["row"]).transform("max"))
        found = comparison.importance(column)
        shares: dict[str, Any] = (
            found.shares if found else dict.fromkeys(name for cell in results.cells for name in cell.searched)
        )
        draw = partial(_draw_search, list(points.itertuples(index=False)), shares, y_label)
        caption, inches = say("figures.search", study, n_searches), min(7.5, 2.2 + 1.6 * len(shares))
        yield Figure(
            f"the search of {study.label(column)}", caption, draw, inches, part=column, source=repr(draw.args)
        )
