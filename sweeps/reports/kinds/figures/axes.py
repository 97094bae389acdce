"""Accuracy along a study's axis, or along the share of anomalies in training."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.reports.comparison import Comparison, Standings
from sweeps.reports.comparison.importance import is_number, spans_magnitudes
from sweeps.reports.kinds.method import stalled
from sweeps.reports.kinds.registry import if_listed, kind, unless_a_leaderboard
from sweeps.reports.kinds.values import coverage
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas
from sweeps.reports.results import Results
from sweeps.reports.results.study import scene_of
from sweeps.reports.wording import say, sentences
from sweeps.store.records import Metric
from sweeps.studies.report_block import FigureStyle
from sweeps.values import distinct

_MOST_LINES = 7
_MOST_SERIES = 28
_MOST_SCENES = 6
_MOST_TICKS = 9
_Line = dict[float, np.ndarray]  # The value of each seed, by the place along the axis


def scope_of(canvas: Canvas, standings: Standings) -> str:
    """A panel's title."""
    return say("figures.scope", [canvas.name(name) for name in standings.datasets])


def remarks(results: Results, standings: Standings, *, ranks: bool = False) -> str:
    """What a table would say in its notes."""
    return sentences(coverage(results, standings, ranks=ranks), stalled(results))


def _draw_lines(canvas: Canvas, axes: Axes, lines: dict[str, _Line]) -> dict[str, Any]:
    handles = {}
    for name, line in list(lines.items())[:_MOST_SERIES]:
        x, style = sorted(line), canvas.style(name)
        by_seed = np.array([line[point] for point in x])  # (points, seeds)
        means = by_seed.mean(axis=1)
        if by_seed.shape[1] > 1:
            spread = by_seed.std(axis=1, ddof=1)
            axes.fill_between(
                x, means - spread, means + spread, color=style["color"], alpha=0.15, linewidth=0
            )
        (handles[name],) = axes.plot(x, means, **style)
    return handles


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


def _how_to_read(results: Results, n_series: int) -> str:
    return say("figures.lines", results.study, any(results.of_cells("problem")), n_series, _MOST_SERIES)


def numeric_axis(results: Results) -> str | None:
    for name in dict.fromkeys(name for cell in results.cells for name in cell.axes):
        values = distinct(cell.axes[name] for cell in results.cells if name in cell.axes)
        if all(map(is_number, values)) and len(set(values)) == len(values):  # 1 and 1.0 would share a point.
            return name
    return None


@kind("axis")
def along_an_axis(whole: Results, comparison: Comparison) -> Iterator[Figure]:
    study, axis = whole.study, numeric_axis(whole)
    if axis is None or comparison.main.share is not None:
        return
    results = whole.where(lambda cell: axis in cell.axes)
    places = {  # By column: its series, and its point
        cell.column: (
            ", ".join(
                [cell.entry, *(f"{name}={value}" for name, value in cell.axes.items() if name != axis)]
            ),
            cell.axes[axis],
        )
        for cell in results.cells
    }
    series, x = (
        list(dict.fromkeys(name for name, _ in places.values())),
        sorted({point for _, point in places.values()}),
    )
    log = study.block.figures.get("axis", FigureStyle()).log
    scale = "log" if (spans_magnitudes(x) if log is None else log) and x[0] > 0 else "linear"

    def draw(canvas: Canvas) -> None:
        for axes, metric in zip(canvas.panels(len(study.metrics), 2.5, across=3), study.metrics, strict=True):
            standings, by_row, means = comparison.of(metric), {}, {}  # type: ignore[var-annotated]
            for cell, row, by_seed in zip(
                results.cells, results.of_cells("row"), results.if_complete(metric.name), strict=True
            ):
                by_row.setdefault(row, {})[cell.axes[axis]] = by_seed
            for column, (name, point) in places.items():
                means.setdefault(name, {})[point] = standings.average_by_seed(column)
            if len(series) == 1 and len(by_row) <= _MOST_LINES:
                handles = _draw_lines(canvas, axes, by_row)
                axes.set_title(canvas.name(series[0]))
            else:
                handles = _draw_lines(canvas, axes, means)
                axes.set_title(scope_of(canvas, standings))
                for line in by_row.values() if len(series) == 1 else ():
                    y = [line[point].mean() for point in sorted(line)]
                    (handles["one dataset"],) = axes.plot(
                        sorted(line), y, color=GREY, linewidth=0.5, zorder=0
                    )
            axes.set(xscale=scale, xlabel=canvas.parameter(axis), ylabel=metric.label)
            _set_ticks(axes, x)
        canvas.legend(handles)

    name = study.label(axis).replace("_", " ")
    caption = sentences(
        say("figures.axis", study, name),
        _how_to_read(results, len(series)),
        remarks(results, comparison.main),
    )
    yield Figure(f"accuracy by {name}", caption, draw)


def _first_datasets(results: Results) -> list[str]:
    figures = results.study.block.figures
    asked = [
        name for name in results.datasets if name in figures.get("contamination", FigureStyle()).datasets
    ]
    return asked or (results.datasets[:1] if "contamination-rest" in figures else results.datasets)


def _of_the_first(results: Results) -> Results:
    first = _first_datasets(results)
    return results.where(lambda cell: cell.dataset in first and cell.train_contamination is not None)


def _of_the_rest(results: Results) -> Results:
    first = _first_datasets(results)
    asked = results.study.block.figures.get("contamination-rest", FigureStyle()).datasets
    left = set(results.datasets) - set(first)
    others = left.intersection(asked) or left
    rest = results.where(lambda cell: cell.dataset in others and cell.train_contamination is not None)
    return rest if rest.cells else _of_the_first(results)


def _contamination(results: Results, comparison: Comparison, *, is_rest: bool) -> Iterator[Figure]:
    study, scenes = results.study, list(dict.fromkeys(map(scene_of, results.cells)))
    as_change = is_rest and results.datasets == _first_datasets(
        comparison.results
    )  # Or it would repeat the first
    common = set(results.datasets).intersection(
        *(standings.datasets for standings in comparison.by_share().values())
    )
    panels: list[tuple[str | None, Metric]] = [
        (scene, metric)
        for scene in ([None] if len(scenes) > _MOST_SCENES else scenes)
        for metric in study.metrics
    ]

    def draw(canvas: Canvas) -> None:
        handles: dict[str, Any] = {}
        for axes, (scene, metric) in zip(
            canvas.panels(len(panels), 2.4, across=len(study.metrics), sharex=True), panels, strict=True
        ):
            lines: dict[str, _Line] = {}
            for cell, by_seed in zip(results.cells, results.if_complete(metric.name), strict=True):
                line, point = lines.setdefault(cell.column, {}), 100 * (cell.train_contamination or 0)
                if scene_of(cell) == scene:
                    line[point] = by_seed
                elif scene is None and point not in line:
                    line[point] = (
                        comparison.by_share(metric)[cell.train_contamination]
                        .on(common)
                        .average_by_seed(cell.column)
                    )
            starts = {name: line[min(line)] if as_change else 0 for name, line in lines.items() if line}
            handles |= _draw_lines(
                canvas,
                axes,
                {name: {x: y - start for x, y in lines[name].items()} for name, start in starts.items()},
            )
            _set_ticks(axes, [100 * (share or 0) for share in results.by_share])
            title = canvas.name(scene) if scene else scope_of(canvas, comparison.main.on(common))
            axes.set(title=title, ylabel="Change in " * as_change + metric.label)
        canvas.name_shared_axes("Anomalies in training (%)")
        canvas.legend(handles)

    what = say(
        "figures.contamination",
        study,
        [*map(study.label, scenes)],
        as_change,
        len(common) if len(scenes) > _MOST_SCENES else None,
    )
    subject = "contamination" + (
        ", as the change from the lowest share" if as_change else ", further datasets" * is_rest
    )
    yield Figure(
        subject, sentences(what, _how_to_read(results, len(results.columns)), stalled(results)), draw
    )


kind("contamination", when=unless_a_leaderboard, scope=_of_the_first)(partial(_contamination, is_rest=False))
kind("contamination-rest", when=if_listed, scope=_of_the_rest)(partial(_contamination, is_rest=True))
