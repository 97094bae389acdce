"""The loss curves of the chosen fits, and the values that they logged."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from sweeps.reports.comparison import Comparison
from sweeps.reports.kinds.registry import kind, unless_a_leaderboard
from sweeps.reports.output import Figure
from sweeps.reports.output.canvas import GREY, Canvas, log_ticks
from sweeps.reports.results import Results
from sweeps.reports.wording import say

_MOST_PANELS = 6
_MOST_LOGGED_PANELS = 12
_MOST_NAMED_ROWS = 7
_Curve = tuple[str, Any, Any, str]  # A fit's row, its steps, its values and its dashes


def _draw_curves(canvas: Canvas, axes: Axes, curves: list[_Curve], named: list[str]) -> dict[str, Any]:
    """The named rows get their own looks, and the others are grey."""
    handles: dict[str, Any] = {}
    others = [curve for curve in curves if curve[0] not in named]
    for row, x, y, dashes in (curve for curve in curves if curve[0] in named):
        (line,) = axes.plot(x, y, **canvas.style(row, linewidth=1.1, markevery=[-1], linestyle=dashes))
        handles.setdefault(row, line)
    if others:
        lines, dashes = [np.column_stack([x, y]) for _, x, y, _ in others], [curve[3] for curve in others]  # type: ignore[assignment]
        axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.6, linestyles=dashes, zorder=0))
        axes.autoscale_view()
        handles["other datasets" if named else "one fit"] = Line2D([], [], color=GREY, linewidth=0.6)
    return handles


def _has_few_variants(comparison: Comparison) -> bool:
    has_many = any(
        cell.axes or cell.anomaly_type or cell.train_contamination is not None
        for cell in comparison.results.cells
    )
    return unless_a_leaderboard(comparison) and not has_many


@kind("losses", when=_has_few_variants)
def losses(results: Results, comparison: Comparison) -> Iterator[Figure]:
    by_column: dict[str, list[_Curve]] = {}
    for fit in results.chosen.dropna(subset="learned")[
        ["row", "column", "loss_epochs", "losses", "learned"]
    ].itertuples():
        curve = fit.row, fit.loss_epochs, fit.losses / (fit.losses[0] or np.nan), "-" if fit.learned else "--"
        by_column.setdefault(fit.column, []).append(curve)
    shown = dict(list(by_column.items())[:_MOST_PANELS])
    rows = list(dict.fromkeys(row for curves in shown.values() for row, *_ in curves))
    stalled = list(
        dict.fromkeys(row for curves in shown.values() for row, *_, dashes in curves if dashes != "-")
    )
    named = rows if len(rows) <= _MOST_NAMED_ROWS else stalled[:_MOST_NAMED_ROWS]

    def draw(canvas: Canvas) -> None:
        handles: dict[str, Any] = {}
        for axes, (column, curves) in zip(
            canvas.panels(len(shown), 2.6, sharex=True, sharey=True), shown.items(), strict=True
        ):
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            axes.set(yscale="log", title=canvas.name(column))
            handles = _draw_curves(canvas, axes, curves, named) | handles
            axes.axhline(1, color="black", linewidth=0.5)
            axes.xaxis.set_major_formatter("{x:g}")
            log_ticks(axes.yaxis)
            axes.minorticks_off()
        canvas.name_shared_axes("Epoch", "Loss / untrained loss")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0.1))  # Two ticks are needed for a scale.
        canvas.legend(handles)

    if shown:
        caption = say(
            "figures.losses",
            bool(stalled),
            _MOST_NAMED_ROWS * bool(named and named != rows),
            len(by_column),
            _MOST_PANELS,
        )
        yield Figure("loss curves of the chosen settings", caption, draw, inches=7.5 if len(shown) > 1 else 6)


@kind("logged")
def logged(results: Results, comparison: Comparison) -> Iterator[Figure]:
    panels: dict[tuple[str, str], list[_Curve]] = {}  # By column and the name of the value
    for fit in results.chosen.loc[results.chosen["logged"] != "", ["row", "column", "logged"]].itertuples():
        for name, curve in json.loads(fit.logged).items():
            panels.setdefault((fit.column, name), []).append(
                (fit.row, curve["steps"], np.array(curve["values"], float), "-")
            )
    shown = dict(list(panels.items())[:_MOST_LOGGED_PANELS])
    rows = list(dict.fromkeys(row for curves in shown.values() for row, *_ in curves))

    def draw(canvas: Canvas) -> None:
        handles: dict[str, Any] = {}
        for axes, ((column, name), curves) in zip(canvas.panels(len(shown), 2.6), shown.items(), strict=True):
            handles |= _draw_curves(canvas, axes, curves, rows if len(rows) <= _MOST_NAMED_ROWS else [])
            axes.set(xlabel="Step", ylabel=name, title=canvas.name(column))
        canvas.legend(handles)

    if shown:
        yield Figure(
            "logged values of the chosen settings",
            say("figures.logged", len(panels), _MOST_LOGGED_PANELS),
            draw,
        )
