"""Accuracy along a study's axis, and over the grid that a search covered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.reports.figures.canvas import Picture, finish, line_style, panels
from sweeps.reports.view import METRICS, Measured, StudyView, matrix_of, slug, summarise
from sweeps.store.selection import merit

MOST_HEAT_MAPS = 50
_MOST_LINES = 7
_MOST_SERIES = 28
_MOST_LABELLED_CELLS = 64
_MOST_TICKS = 12
_LEAST_COLOUR_RANGE = 0.05  # So that a difference in the third decimal does not look like a cliff
_LABELS = {
    "diversity_weight": "Diversity weight λ",
    "n_masks": "Number of masks K",
    "epochs": "Epochs",
    "batch_size": "Batch size",
    "lr": "Learning rate",
}
_NUMBERED = {"mask-count": "3", "diversity-weight": "7a", "epochs": "7b", "batch-size": "7c"}
_GAPS = "Bands are one standard deviation over seeds. An incomplete cell leaves a gap."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _draw_line(axes: Axes, x: Sequence[Any], by_seed: np.ndarray, label: str, **style: Any) -> None:
    """`by_seed` is (points, seeds)."""
    means = by_seed.mean(axis=1)
    axes.plot(x, means, label=label, **style)
    if by_seed.shape[1] > 1:
        spread = by_seed.std(axis=1, ddof=1)
        axes.fill_between(x, means - spread, means + spread, color=style["color"], alpha=0.15, linewidth=0)


def _legend(axes: Axes) -> None:
    labelled = [
        line
        for line in axes.get_lines()
        if line.get_label() and not str(line.get_label()).startswith("_child")
    ]
    # Passing the labels keeps those that begin with an underscore, which Matplotlib would hide.
    axes.figure.legend(labelled, [f" {line.get_label()}" for line in labelled], loc="outside right upper")


def _complete(item: Measured, metric: str) -> np.ndarray:
    return item.by_seed[metric] + (np.nan if item.problem else 0)


def axis_figure(view: StudyView) -> Picture | None:
    """Both metrics along the study's first numeric axis."""
    names = dict.fromkeys(name for cell in view.record.cells for name in cell.axes)
    axis = next(
        (n for n in names if all(_is_number(cell.axes.get(n, 0)) for cell in view.record.cells)), None
    )
    if axis is None:
        return None
    measured = [item for item in view.measured() if axis in item.cell.axes]
    x = sorted({item.cell.axes[axis] for item in measured})

    def series_of(item: Measured) -> str:
        return " ".join(
            [item.cell.entry, *(f"{n}={value}" for n, value in item.cell.axes.items() if n != axis)]
        )

    series = list(dict.fromkeys(map(series_of, measured)))
    # One column per series and point, so that all averages cover the same datasets.
    placed = [
        replace(item, cell=replace(item.cell, column=f"{series_of(item)}|{item.cell.axes[axis]}"))
        for item in measured
    ]
    figure, grid = panels(1, 2, (8.5, 3.2))
    for axes, (metric, label) in zip(grid[0], METRICS.items(), strict=True):
        matrix = matrix_of(placed, metric)
        values = np.where(matrix.problems[..., None] == "", matrix.values, np.nan)
        for index, name in enumerate(series[:_MOST_SERIES]):
            points = [point for point in x if f"{name}|{point}" in matrix.columns]
            along = values[
                :, [matrix.columns.index(f"{name}|{point}") for point in points]
            ]  # (rows, points, seeds)
            if len(series) == 1 and len(matrix.rows) <= _MOST_LINES:
                for at, row in enumerate(matrix.rows):
                    _draw_line(axes, points, along[at], row, **line_style(at))
            elif matrix.shared_rows.any():
                if len(series) == 1:
                    axes.plot(points, along.mean(axis=2).T, color="#bbbbbb", linewidth=0.6)
                name = f"{name}, mean of {matrix.shared_rows.sum()}"
                _draw_line(axes, points, along[matrix.shared_rows].mean(axis=0), name, **line_style(index))
        if x[0] > 0 and x[-1] / x[0] > 15 and axis not in ("n_masks", "epochs"):
            axes.set_xscale("log")
        ticks = x[:: -(-len(x) // _MOST_TICKS)]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.set(xlabel=_LABELS.get(axis, axis), ylabel=label)
    _legend(grid[0, 0])
    subject = f"Accuracy by {axis.replace('_', ' ')}"
    number = _NUMBERED.get(view.record.name)
    name, title = (f"figure-0{number}", f"Figure {number}: {subject}") if number else (view.name, subject)
    cut = f" The first {_MOST_SERIES} of {len(series)} series are drawn." * (len(series) > _MOST_SERIES)
    return finish(figure, name, title, f"{view.caption} {_GAPS}{cut}", view.basis)


def contamination_figures(view: StudyView) -> Iterator[Picture]:
    scenes: dict[str, dict[str, list[Measured]]] = {}
    for item in view.measured():
        scene = ", ".join(filter(None, [item.cell.dataset, item.cell.anomaly_type]))
        scenes.setdefault(scene, {}).setdefault(item.cell.column, []).append(item)
    first, *others = list(scenes)[:_MOST_SERIES]
    groups = {view.name: ("Contamination", [first, *others])}
    if view.record.name == "contamination":
        groups = {
            "figure-04": ("Figure 4: Contamination", [first]),
            "figure-08": ("Figure 8: Contamination, further datasets", others or [first]),
        }
    for name, (title, shown) in groups.items():
        figure, grid = panels(len(shown), 2, (8.5, 0.5 + 2.6 * len(shown)))
        for row, scene in zip(grid, shown, strict=True):
            for axes, (metric, label) in zip(row, METRICS.items(), strict=True):
                for index, (column, items) in enumerate(scenes[scene].items()):
                    items = sorted(items, key=lambda item: item.cell.train_contamination or 0)
                    percents = [100 * (item.cell.train_contamination or 0) for item in items]
                    _draw_line(
                        axes,
                        percents,
                        np.array([_complete(item, metric) for item in items]),
                        column,
                        **line_style(index),
                    )
                    axes.set_xticks(percents)
                axes.set(title=scene, xlabel="Anomalies among the training rows (%)", ylabel=label)
        _legend(grid[0, 0])
        yield finish(
            figure, name, title, f"{view.caption} All ratios share one test set. {_GAPS}", view.basis
        )


def heat_maps(view: StudyView) -> Iterator[Picture]:
    """Test AUC-PR over each two-parameter grid, with the chosen setting framed."""
    is_grid = view.record.definition.get("sampler", "grid") == "grid"
    searches = [
        item
        for item in view.measured()
        if len(item.cell.searched) == 2 and is_grid and not item.cell.tuned_by
    ]
    several_columns = len({item.cell.column for item in searches}) > 1
    for item in searches[:MOST_HEAT_MAPS]:
        down, across = item.cell.searched
        found, chosen = {}, set()
        for keys in zip(*item.cell.keys, strict=True):
            if params := next(filter(None, map(view.stored.params, keys)), None):
                point = str(params[down]), str(params[across])
                found[point] = (
                    summarise(np.array([merit("test", key, view.stored.results) for key in keys])).number,
                    keys,
                )
                chosen |= {point} if set(keys) & set(item.keys) else set()
        if not found:
            continue
        rows, columns = ([*dict.fromkeys(point[side] for point in found)] for side in (0, 1))
        values = np.array([[found.get((row, column), (np.nan,))[0] for column in columns] for row in rows])
        figure, grid = panels(1, 1, (4.4, 3.6))
        axes = grid[0, 0]
        sound = np.ma.masked_invalid(values)
        top = sound.max() if sound.count() else 1.0
        bottom = min(sound.filled(top).min(), top - _LEAST_COLOUR_RANGE)
        image = axes.imshow(sound, cmap="cividis", aspect="auto", vmin=bottom, vmax=top)
        figure.colorbar(image, label="Test AUC-PR")
        for (row, column), (value, keys) in found.items():
            x, y = columns.index(column), rows.index(row)
            if values.size <= _MOST_LABELLED_CELLS:
                mark = "†" * any(view.stored.status(key) != "ok" for key in keys)
                colour = "white" if not np.isnan(value) and image.norm(value) < 0.55 else "black"
                axes.text(
                    x,
                    y,
                    mark if np.isnan(value) else f"{value:.3f}{mark}",
                    ha="center",
                    va="center",
                    fontsize=7,
                    color=colour,
                )
            if (row, column) in chosen and not np.isnan(value):
                axes.plot(
                    x + np.array([-1, 1, 1, -1, -1]) * 0.46,
                    y + np.array([-1, -1, 1, 1, -1]) * 0.46,
                    color="#D55E00",
                    linewidth=2,
                )
        for side, labels in ((axes.xaxis, columns), (axes.yaxis, rows)):
            step = -(-len(labels) // _MOST_TICKS)
            side.set_ticks(range(0, len(labels), step), labels[::step])
        scene = f"{item.row}, {item.cell.column}" if several_columns else item.row
        axes.set(title=scene, xlabel=_LABELS.get(across, across), ylabel=_LABELS.get(down, down))
        caption = (
            "Mean over seeds. The frame marks the chosen setting, and † one with a seed that is not sound."
        )
        caption += f" The first {MOST_HEAT_MAPS} of {len(searches)} are drawn." * (
            len(searches) > MOST_HEAT_MAPS
        )
        yield finish(
            figure, f"{view.name}-grid-{slug(scene)}", f"Search on {scene}", caption, view.basis, small=True
        )
