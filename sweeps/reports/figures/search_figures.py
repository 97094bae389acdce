"""Pictures of a search: a heat map for a grid of two parameters, and a panel per parameter for any other."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from sweeps.reports.figures.canvas import GREY, Canvas, log_ticks, picture
from sweeps.reports.importance import Importance, is_a_range, spans_magnitudes
from sweeps.reports.matrix import Measured
from sweeps.reports.metrics import sign_of
from sweeps.reports.palette import COLOURS
from sweeps.reports.picture import Picture
from sweeps.reports.settings import Trial, is_number, trials_of
from sweeps.reports.table import counted, sentences
from sweeps.reports.view import StudyView
from sweeps.store.records import Metric
from sweeps.values import Params, distinct, to_json, value_text

MOST_PICTURES = 50  # Of each kind in a study
_MOST_LABELLED_CELLS = 64
_MOST_TICKS = 12
_MOST_VECTOR_POINTS = 2_000
_LONGEST_VALUE = 14
_LEAST_COLOUR_RANGE = 0.05  # So that a difference in the third decimal does not look like a cliff
_UNUSED = "unused"


class _Point(NamedTuple):
    params: Params
    value: float
    chosen: bool
    marks: str


def _point(view: StudyView, item: Measured, trial: Trial) -> _Point:
    marks = ""
    all_sound = all(view.stored.status(key) == "ok" for key in trial.keys)
    if not all_sound or len(trial.keys) < len(view.record.seeds):
        marks += "†"
    if any(view.stored.learned(key) is False for key in trial.keys):
        marks += "‡"
    return _Point(trial.params, trial.value, not set(trial.keys).isdisjoint(item.keys), marks)


def _points(view: StudyView, item: Measured) -> list[_Point]:
    return [_point(view, item, trial) for trial in trials_of(view, item)]


def _choices(points: list[_Point], parameter: str) -> dict[str | None, str]:
    """The label of each value, by its typed text. None stands for the settings that lack the parameter."""
    values = distinct(point.params[parameter] for point in points if parameter in point.params)
    if all(is_number(value) for value in values):
        values.sort()
    labels: dict[str | None, str] = {}
    for value in values:
        text = value_text(value, values)
        if len(text) > _LONGEST_VALUE:
            text = f"{value:.3g}" if is_number(value) else f"{text[: _LONGEST_VALUE - 1]}…"
        labels[to_json(value)] = text
    if any(parameter not in point.params for point in points):
        labels[None] = _UNUSED
    return labels


def _position(point: _Point, parameter: str, choices: dict[str | None, str]) -> int:
    return list(choices).index(to_json(point.params[parameter]) if parameter in point.params else None)


def _draw_grid(points: list[_Point], searched: list[str], scene: str, metric: Metric, canvas: Canvas) -> None:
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
    canvas.figure.colorbar(image, label=f"Test {metric.label}")
    size = min(7, 11 * canvas.width / len(columns))
    for (y, x), point in zip(places, points, strict=True):
        is_sound = not math.isnan(point.value)
        if values.size <= _MOST_LABELLED_CELLS:
            red, green, blue, _ = image.cmap((point.value - bottom) / (top - bottom))
            is_dark = is_sound and red + green + blue < 1.5
            text = f"{point.value:.3f}\n{point.marks}".strip() if is_sound else point.marks
            colour = "white" if is_dark else "black"
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False)
        if point.chosen and is_sound:
            axes.add_patch(
                Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fill=False, color=COLOURS[1], linewidth=2)
            )
    for side, choices in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = math.ceil(len(choices) / _MOST_TICKS)
        side.set_ticks(range(0, len(choices), step), list(choices.values())[::step])
    axes.set(
        title=canvas.name(scene), ylabel=canvas.parameter(searched[0]), xlabel=canvas.parameter(searched[1])
    )


def _cut(count: int) -> str:
    return f"The first {MOST_PICTURES} of {count} are drawn." if count > MOST_PICTURES else ""


def _mean_over_seeds(view: StudyView) -> str:
    return (
        f"Test {view.metric.label}, as the mean over seeds."
        if view.has_spreads
        else f"Test {view.metric.label}."
    )


def _is_a_grid(item: Measured) -> bool:
    return item.cell.sampler == "grid" and len(item.cell.searched) == 2 and not item.cell.tuned_by


def _heat_maps(view: StudyView) -> Iterator[Picture]:
    searches = [item for item in view.measured() if _is_a_grid(item)]
    several_columns = len({item.cell.column for item in searches}) > 1
    drawn = [(item, _points(view, item)) for item in searches[:MOST_PICTURES]]
    marks = "".join(point.marks for _, points in drawn for point in points)
    caption = [_mean_over_seeds(view), "The frame marks the chosen setting."]
    if "†" in marks:
        caption.append("† marks one with a seed that is not sound.")
    if "‡" in marks:
        caption.append("‡ marks one with a fit that did not learn.")
    caption.append(_cut(len(searches)))
    for item, points in drawn:
        if points:
            scene = f"{item.row}, {item.cell.column}" if several_columns else item.row
            draw = partial(_draw_grid, points, item.cell.searched, scene, view.metric)
            subject = f"search on {view.label(scene)}"
            yield picture(
                view, "grid", subject, sentences(*caption), draw, width=4.4, part=(scene, draw.args)
            )


def _along(axes: Axes, points: list[_Point], parameter: str) -> np.ndarray:
    """Labels the panel's x axis, and returns each point's place on it."""
    values: list[Any] = distinct(point.params[parameter] for point in points if parameter in point.params)
    if is_a_range(values):
        if spans_magnitudes(values):
            axes.set_xscale("log")
            log_ticks(axes.xaxis)
        return np.array([point.params.get(parameter, math.nan) for point in points], dtype=float)
    choices = _choices(points, parameter)
    step = math.ceil(len(choices) / _MOST_TICKS)
    labels = list(choices.values())[::step]
    is_crowded = max(map(len, labels)) * len(labels) > 20
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(0, len(choices), step), labels, **slant)
    axes.set_xlim(-0.5, len(choices) - 0.5)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(points))  # So that equal results all show
    return np.array([_position(point, parameter, choices) for point in points]) + jitter


def _draw_search(points: list[_Point], shares: dict[str, float | None], y_label: str, canvas: Canvas) -> None:
    panels = canvas.panels(len(shares), 2.5, across=4, least_width=1.6, sharey=True)
    y = np.array([point.value for point in points])
    chosen = np.array([point.chosen for point in points])
    many = len(points) > _MOST_VECTOR_POINTS
    for axes, (parameter, share) in zip(panels, shares.items(), strict=True):
        x = _along(axes, points, parameter)
        (tried,) = axes.plot(x[~chosen], y[~chosen], "o", color=GREY, markersize=3, rasterized=many)
        (picked,) = axes.plot(x[chosen], y[chosen], "D", color=COLOURS[1], markersize=4, rasterized=many)
        axes.set_xlabel(canvas.parameter(parameter))
        if share is not None:
            axes.set_title(f"importance {share:.0%}")
    panels[0].set_ylabel(y_label)
    canvas.legend({"tried": tried, "chosen": picked})


def _search_figure(
    view: StudyView, column: str, searches: list[Measured], found: Importance | None
) -> Picture | None:
    sign, points = sign_of(view.metric), []
    for item in searches:
        sound = [point for point in _points(view, item) if not math.isnan(point.value)]
        if sound and len(searches) > 1:  # Datasets differ more than settings do.
            best = max(sign * point.value for point in sound)
            sound = [point._replace(value=sign * point.value - best) for point in sound]
        points += sound
    if not points:
        return None
    shares: dict[str, float | None] = {name: None for item in searches for name in item.cell.searched}
    if found:
        shares = dict(found.shares)
    caption = [_mean_over_seeds(view), "A dot is one setting, and each panel shows the same dots."]
    y_label = f"Test {view.metric.label}"
    if len(searches) > 1:
        y_label = f"{view.metric.label} behind the best"
        caption.append(
            f"Each of the {counted(len(searches), 'search', 'searches')} is set against its own best."
        )
    draw = partial(_draw_search, points, shares, y_label)
    width = min(7.5, 2.2 + 1.6 * len(shares))
    subject = f"the search of {view.label(column)}"
    return picture(view, "search", subject, sentences(*caption), draw, width=width, part=(column, draw.args))


def search_figures(
    view: StudyView, searches: dict[str, list[Measured]], importances: dict[str, Importance]
) -> Iterator[Picture]:
    """Every grid gets its heat maps. Any other search is drawn if it is among `searches`."""
    if "grid" in view.block.figures or not view.block.leaderboard:
        yield from _heat_maps(view.narrowed("grid"))
    shown = view.narrowed("search")
    for column, items in list(searches.items())[:MOST_PICTURES]:
        has_heat_maps = _is_a_grid(items[0]) and not view.block.leaderboard
        if column in shown.columns and not has_heat_maps:
            figure = _search_figure(shown, column, items, importances.get(column))
            if figure:
                yield figure
