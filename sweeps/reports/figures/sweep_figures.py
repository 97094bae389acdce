"""Accuracy along a study's axis, or along the share of anomalies in training."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.reports.figures.canvas import GREY, Canvas, line_style, picture, spread_of, style_of
from sweeps.reports.matrix import Matrix, Measured
from sweeps.reports.picture import Picture
from sweeps.reports.tables.accuracy import CONTAMINATED_TEST_SET
from sweeps.reports.view import StudyView

_MOST_LINES = 7
_MOST_SERIES = 28
_MOST_SCENES = 6
_MOST_TICKS = 8
_GAPS = "Bands are one standard deviation over seeds. An incomplete cell leaves a gap."


def _series(matrix: Matrix) -> Iterator[tuple[str, list[float], np.ndarray]]:
    """For columns named (series, point): each series' points, and its values as (rows, points, seeds)."""
    values = np.where(matrix.problems[..., None] == "", matrix.values, np.nan)
    for name in list(dict.fromkeys(name for name, _ in matrix.columns))[:_MOST_SERIES]:
        along = sorted((point, at) for at, (series, point) in enumerate(matrix.columns) if series == name)
        yield name, [point for point, _ in along], values[:, [at for _, at in along]]


def _draw_line(axes: Axes, x: Sequence[float], by_seed: np.ndarray, index: int) -> Any:
    """`by_seed` is (points, seeds)."""
    means, spread, style = by_seed.mean(axis=1), spread_of(by_seed), line_style(index)
    axes.fill_between(x, means - spread, means + spread, color=style["color"], alpha=0.15, linewidth=0)
    return axes.plot(x, means, **style)[0]


def _draw_means(canvas: Canvas, axes: Axes, matrix: Matrix) -> dict[str, Any]:
    """Each series' mean over the rows that all have completed."""
    shared = matrix.shared_rows
    axes.set_title(canvas.scope([row for row, kept in zip(matrix.rows, shared, strict=True) if kept]))
    return {
        name: _draw_line(axes, points, values[shared].mean(axis=0), index)
        for index, (name, points, values) in enumerate(_series(matrix))
        if shared.any()
    }


def _set_ticks(axes: Axes, x: list[float]) -> None:
    if not any(np.isfinite(line.get_ydata()).any() for line in axes.get_lines()):
        axes.text(0.5, 0.5, "No complete result", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
    ticks = x[:: -(-len(x) // _MOST_TICKS)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()


def _cut(n_series: int) -> str:
    return f" The first {_MOST_SERIES} of {n_series} series are drawn." * (n_series > _MOST_SERIES)


def numeric_axis(view: StudyView) -> str | None:
    def is_number(value: Any) -> bool:
        return isinstance(value, int | float) and not isinstance(value, bool)

    names = (name for cell in view.record.cells for name in cell.axes)
    return next((n for n in names if all(is_number(cell.axes.get(n, 0)) for cell in view.record.cells)), None)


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
    log = x[0] > 0 and (x[-1] / x[0] > 15 if log is None else log)

    def draw(canvas: Canvas) -> None:
        panels = canvas.panels(len(view.metrics), 2.5, across=3)
        for axes, (metric, label) in zip(panels, view.metrics.items(), strict=True):
            matrix = view.arrange(placed, metric)
            name, points, values = next(_series(matrix))
            if n_series == 1 and len(matrix.rows) <= _MOST_LINES:
                lines = {row: _draw_line(axes, points, values[at], at) for at, row in enumerate(matrix.rows)}
                axes.set_title(canvas.name(name))
            elif n_series == 1:
                thin = axes.plot(points, values.mean(axis=2).T, color=GREY, linewidth=0.5, zorder=0)
                lines = _draw_means(canvas, axes, matrix) | {"one dataset": thin[0]}
            else:
                lines = _draw_means(canvas, axes, matrix)
            axes.set(xscale="log" if log else "linear", xlabel=canvas.parameter(axis), ylabel=label)
            _set_ticks(axes, x)
        canvas.legend(lines)

    subject = f"accuracy by {view.label(axis).replace('_', ' ')}"
    return picture(view, "axis", subject, f"{view.text.figure_caption} {_GAPS}{_cut(n_series)}", draw)


def _draw_contamination(view: StudyView, scenes: list[str], canvas: Canvas) -> None:
    groups = [[scene] for scene in scenes] if len(scenes) <= _MOST_SCENES else [scenes]
    panels = iter(canvas.panels(len(groups) * len(view.metrics), 2.4, across=len(view.metrics)))
    lines: dict[str, Any] = {}
    for group in groups:
        placed = [
            (item.scene, (item.cell.column, 100 * (item.cell.train_contamination or 0)), item)
            for item in view.measured()
            if item.scene in group
        ]
        for metric, label in view.metrics.items():
            axes, matrix = next(panels), view.arrange(placed, metric)
            if len(group) > 1:
                lines |= _draw_means(canvas, axes, matrix)
            else:
                axes.set_title(canvas.name(group[0]))
                for name, points, values in _series(matrix):
                    lines[name] = _draw_line(axes, points, values[0], view.columns.index(name))
            _set_ticks(axes, sorted({point for _, point in matrix.columns}))
            axes.set(xlabel="Anomalies in training (%)", ylabel=label)
    canvas.legend(lines)


def contamination_figures(view: StudyView) -> Iterator[Picture]:
    datasets = {item.scene: item.cell.dataset for item in view.measured()}
    split = "contamination-rest" in view.block.figures
    first = [scene for scene, name in datasets.items() if name in style_of(view, "contamination").datasets]
    first = first or list(datasets)[: 1 if split else None]
    groups = [("contamination", "contamination", first)]
    if split:
        rest = [scene for scene in datasets if scene not in first]
        groups.append(("contamination-rest", "contamination, further datasets", rest or first))
    caption = f"{view.text.figure_caption} {CONTAMINATED_TEST_SET} {_GAPS}{_cut(len(view.columns))}"
    for kind, subject, scenes in groups:
        yield picture(view, kind, subject, caption, partial(_draw_contamination, view, scenes))
