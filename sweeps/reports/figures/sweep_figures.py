"""Accuracy along a study's axis, or along the share of anomalies in training."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.reports.figures.canvas import GREY, Canvas, picture, style_of
from sweeps.reports.importance import spans_magnitudes
from sweeps.reports.matrix import Matrix, Measured
from sweeps.reports.picture import Picture
from sweeps.reports.settings import is_number
from sweeps.reports.table import sentences
from sweeps.reports.tables.accuracy import CONTAMINATED_TEST_SET, directions
from sweeps.reports.view import StudyView
from sweeps.values import distinct

_MOST_LINES = 7
_MOST_SERIES = 28
_MOST_SCENES = 6
_MOST_TICKS = 9


def _series(matrix: Matrix) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """For columns named (series, point): each series' points, and its values as (rows, points, seeds)."""
    values = np.where(matrix.complete[..., None], matrix.values, np.nan)
    for name in list(dict.fromkeys(name for name, _ in matrix.columns))[:_MOST_SERIES]:
        along = sorted((point, at) for at, (series, point) in enumerate(matrix.columns) if series == name)
        yield name, [point for point, _ in along], values[:, [at for _, at in along]]


def _draw_line(axes: Axes, x: Sequence[float], by_seed: np.ndarray, style: dict[str, Any]) -> Any:
    """`by_seed` is (points, seeds)."""
    means = by_seed.mean(axis=1)
    if by_seed.shape[1] > 1:
        spread = by_seed.std(axis=1, ddof=1)
        axes.fill_between(x, means - spread, means + spread, color=style["color"], alpha=0.15, linewidth=0)
    return axes.plot(x, means, **style)[0]


def _draw_means(canvas: Canvas, axes: Axes, matrix: Matrix) -> dict[str, Any]:
    """Each series' mean over the rows that all have completed."""
    shared = matrix.shared_rows
    axes.set_title(canvas.scope([row for row, kept in zip(matrix.rows, shared, strict=True) if kept]))
    if not shared.any():
        return {}
    return {
        name: _draw_line(axes, points, values[shared].mean(axis=0), canvas.style(name))
        for name, points, values in _series(matrix)
    }


def _set_ticks(axes: Axes, x: list[float]) -> None:
    if not any(np.isfinite(line.get_ydata()).any() for line in axes.get_lines()):
        axes.text(0.5, 0.5, "No complete result", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
    places = axes.xaxis.get_transform().transform(x)
    least_gap = np.ptp(places) / _MOST_TICKS
    ticks, last_place = [], -math.inf
    for point, place in zip(x, places, strict=True):
        if place - last_place >= least_gap:
            ticks.append(point)
            last_place = place
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()


def _caption(view: StudyView, n_series: int) -> str:
    parts = [directions(view.metrics)]
    if view.has_spreads:
        parts.append("Bands are one standard deviation over seeds.")
    if any(item.problem for item in view.measured()):
        parts.append("An incomplete cell leaves a gap.")
    if n_series > _MOST_SERIES:
        parts.append(f"The first {_MOST_SERIES} of {n_series} series are drawn.")
    return sentences(*parts, view.text.includes_stalled)


def numeric_axis(view: StudyView) -> str | None:
    cells = view.record.cells
    for name in dict.fromkeys(name for cell in cells for name in cell.axes):
        values = distinct(cell.axes[name] for cell in cells if name in cell.axes)
        if all(map(is_number, values)) and len(set(values)) == len(values):  # 1 and 1.0 would share a point.
            return name
    return None


def axis_figure(view: StudyView, axis: str) -> Picture:
    def series_of(item: Measured) -> str:
        others = (f"{name}={value}" for name, value in item.cell.axes.items() if name != axis)
        return ", ".join([item.cell.entry, *others])

    placed = [
        (item.row, (series_of(item), item.cell.axes[axis]), item)
        for item in view.measured()
        if axis in item.cell.axes
    ]
    x = sorted({point for _, (_, point), _ in placed})
    n_series = len({series for _, (series, _), _ in placed})
    log = style_of(view, "axis").log
    if log is None:
        log = spans_magnitudes(x)
    scale = "log" if log and x[0] > 0 else "linear"

    def draw(canvas: Canvas) -> None:
        panels = canvas.panels(len(view.metrics), 2.5, across=3)
        for axes, metric in zip(panels, view.metrics, strict=True):
            matrix = view.arrange(placed, metric)
            name, points, values = next(_series(matrix))
            if n_series == 1 and len(matrix.rows) <= _MOST_LINES:
                lines = {
                    row: _draw_line(axes, points, values[at], canvas.style(row))
                    for at, row in enumerate(matrix.rows)
                }
                axes.set_title(canvas.name(name))
            elif n_series == 1:
                thin = axes.plot(points, values.mean(axis=2).T, color=GREY, linewidth=0.5, zorder=0)
                lines = _draw_means(canvas, axes, matrix) | {"one dataset": thin[0]}
            else:
                lines = _draw_means(canvas, axes, matrix)
            axes.set(xscale=scale, xlabel=canvas.parameter(axis), ylabel=metric.label)
            _set_ticks(axes, x)
        canvas.legend(lines)

    subject = f"accuracy by {view.label(axis).replace('_', ' ')}"
    return picture(view, "axis", subject, _caption(view, n_series), draw)


def _as_change(matrix: Matrix) -> Matrix:
    """Each series less its value at its lowest point."""
    lowest: dict[str, int] = {}
    for column in sorted(matrix.columns, key=lambda column: column[1]):
        lowest.setdefault(column[0], matrix.columns.index(column))
    starts = [lowest[series] for series, _ in matrix.columns]
    return replace(matrix, values=matrix.values - matrix.values[:, starts])


def _draw_contamination(
    view: StudyView, scenes: list[str], canvas: Canvas, *, as_change: bool = False
) -> None:
    groups = [[scene] for scene in scenes] if len(scenes) <= _MOST_SCENES else [scenes]
    panels = iter(canvas.panels(len(groups) * len(view.metrics), 2.4, across=len(view.metrics)))
    lines: dict[str, Any] = {}
    for group in groups:
        placed = [
            (item.scene, (item.cell.column, 100 * (item.cell.train_contamination or 0)), item)
            for item in view.measured()
            if item.scene in group
        ]
        for metric in view.metrics:
            axes = next(panels)
            matrix = view.arrange(placed, metric)
            if as_change:
                matrix = _as_change(matrix)
            if len(group) > 1:
                lines |= _draw_means(canvas, axes, matrix)
            else:
                axes.set_title(canvas.name(group[0]))
                for name, points, values in _series(matrix):
                    lines[name] = _draw_line(axes, points, values[0], canvas.style(name))
            _set_ticks(axes, sorted({point for _, point in matrix.columns}))
            y_label = f"Change in {metric.label}" if as_change else metric.label
            axes.set(xlabel="Anomalies in training (%)", ylabel=y_label)
    canvas.legend(lines)


def contamination_figures(view: StudyView) -> Iterator[Picture]:
    datasets = {item.scene: item.cell.dataset for item in view.measured()}
    asked_for = style_of(view, "contamination").datasets
    first = [scene for scene, name in datasets.items() if name in asked_for]
    is_split = "contamination-rest" in view.block.figures
    if not first:
        first = list(datasets)[:1] if is_split else list(datasets)
    rest = [scene for scene in datasets if scene not in first]
    caption = sentences(CONTAMINATED_TEST_SET, _caption(view, len(view.columns)))
    yield picture(view, "contamination", "contamination", caption, partial(_draw_contamination, view, first))
    if is_split and rest:
        draw = partial(_draw_contamination, view, rest)
        yield picture(view, "contamination-rest", "contamination, further datasets", caption, draw)
    elif is_split:  # With no further dataset, it would repeat the first figure.
        draw = partial(_draw_contamination, view, first, as_change=True)
        caption = f"No further dataset ran, so this shows the same results from another side. {caption}"
        yield picture(
            view, "contamination-rest", "contamination, as the change from the lowest share", caption, draw
        )
