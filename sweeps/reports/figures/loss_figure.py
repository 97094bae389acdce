"""The loss curves of the chosen settings, and the values that they logged."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from sweeps.reports.figures.canvas import GREY, Canvas, log_ticks, picture
from sweeps.reports.picture import Picture
from sweeps.reports.table import sentences
from sweeps.reports.view import StudyView

_MOST_PANELS = 6
_MOST_LOGGED_PANELS = 12
_MOST_NAMED_ROWS = 7


def loss_figures(view: StudyView) -> Iterator[Picture]:
    """One, or none where no chosen fit has a loss curve."""
    stored = view.stored
    by_column: dict[str, list[tuple[str, str]]] = {}  # The row and the key of each fit
    for item in view.measured():
        for key in item.keys:
            if stored.learned(key) is not None:
                by_column.setdefault(item.cell.column, []).append((item.row, key))
    if not by_column:
        return
    shown = dict(list(by_column.items())[:_MOST_PANELS])
    fits = [fit for found in shown.values() for fit in found]
    named = list(dict.fromkeys(row for row, _ in fits))
    stalled = list(dict.fromkeys(row for row, key in fits if not stored.learned(key)))
    caption = ["Each line is a chosen fit's loss over its untrained loss."]
    if stalled:
        caption.append("A dashed one did not learn.")
    if len(named) > _MOST_NAMED_ROWS:
        named = stalled[:_MOST_NAMED_ROWS]
        if named:
            caption.append(f"Up to {_MOST_NAMED_ROWS} datasets with such a fit are named.")
    if len(shown) < len(by_column):
        caption.append(f"The first {len(shown)} of {len(by_column)} columns are drawn.")

    def draw(canvas: Canvas) -> None:
        lines: dict[str, Any] = {}
        panels = canvas.panels(len(shown), 2.6, sharey=True)
        for axes, (column, found) in zip(panels, shown.items(), strict=True):
            for row, key in found:
                epochs = np.asarray(stored.get(key, "loss_epochs"), float)
                losses = np.asarray(stored.get(key, "losses"), float)
                style: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 0}
                if row in named:
                    style = canvas.style(row, linewidth=1.1, markevery=[-1])
                style["linestyle"] = "-" if stored.learned(key) else "--"
                (line,) = axes.plot(epochs, losses / (losses[0] or np.nan), **style)
                lines.setdefault(row if row in named else "other datasets", line)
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
    yield picture(
        view, "losses", "loss curves of the chosen settings", sentences(*caption), draw, width=width
    )


def logged_figures(view: StudyView) -> Iterator[Picture]:
    """One, or none where no chosen fit called `sweeps.log`."""
    curves: dict[tuple[str, str], list[tuple[str, Any]]] = {}  # By column and name: each fit's row and curve
    for item in view.measured():
        for key in item.keys:
            for name, curve in json.loads(view.stored.get(key, "logged") or "{}").items():
                curves.setdefault((item.cell.column, name), []).append((item.row, curve))
    if not curves:
        return
    shown = dict(list(curves.items())[:_MOST_LOGGED_PANELS])
    rows = list(dict.fromkeys(row for found in shown.values() for row, _ in found))

    def draw(canvas: Canvas) -> None:
        lines: dict[str, Any] = {}
        for axes, ((column, name), found) in zip(canvas.panels(len(shown), 2.6), shown.items(), strict=True):
            for row, curve in found:
                style: dict[str, Any] = {"color": GREY, "linewidth": 0.6}
                if len(rows) <= _MOST_NAMED_ROWS:
                    style = canvas.style(row, linewidth=1.1, markevery=[-1])
                (line,) = axes.plot(curve["steps"], np.asarray(curve["values"], float), **style)
                lines.setdefault(row if len(rows) <= _MOST_NAMED_ROWS else "one fit", line)
            axes.set(xlabel="Step", ylabel=name, title=canvas.name(column))
        canvas.legend(lines)

    caption = "Each line is a value that a chosen fit gave to sweeps.log while it trained."
    if len(shown) < len(curves):
        caption += f" The first {len(shown)} of {len(curves)} panels are drawn."
    yield picture(view, "logged", "logged values of the chosen settings", caption, draw)
