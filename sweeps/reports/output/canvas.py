"""What all figures share: colours, layout at any width, and names."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from sweeps.reports.output.figure import COLOURS, Figure
from sweeps.reports.output.saving import house_style

GREY = "#b5b5b5"
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", ":")
_LONGEST_NAME = 30
_PARAMETERS = {
    "diversity_weight": "Diversity weight λ",
    "n_masks": "Number of masks K",
    "epochs": "Epochs",
    "batch_size": "Batch size",
    "lr": "Learning rate",
}


def line_style(index: int, **changes: Any) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
        "markersize": 4,
        **changes,
    }


def log_ticks(axis: Any) -> None:
    """Plain numbers, since the house style sets no mathematics."""
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


class Canvas:
    """A figure of a given width. Panels and legends wrap to fit it."""

    def __init__(self, width: float, names: Mapping[str, str], looks: Mapping[str, int]) -> None:
        self._names = names
        self.width = width
        self._looks = dict(looks)
        self.figure = mpl.figure.Figure(figsize=(width, 1))
        self.axes: list[Axes] = []
        self.margins = {"top": 0.0, "bottom": 0.0}  # Inches, for the legend and the footer

    @property
    def _characters(self) -> int:
        return int(self.width * 72 / (0.62 * mpl.rcParams["font.size"]))

    def style(self, name: str, **changes: Any) -> dict[str, Any]:
        """The look that a method or a dataset has in every figure. Any other name gets a free one."""
        if name not in self._looks:
            self._looks[name] = next(look for look in count() if look not in self._looks.values())
        return line_style(self._looks[name], **changes)

    def name(self, name: str) -> str:
        shown = self._names.get(name) or ", ".join(self._names.get(part, part) for part in name.split(", "))
        longest = min(_LONGEST_NAME, self._characters * 2 // 5)
        if len(shown) <= longest:
            return shown
        half = longest // 2
        return f"{shown[: half - 1]}…{shown[-half:]}"

    def parameter(self, name: str) -> str:
        return self._names.get(name) or _PARAMETERS.get(name, name)

    def panels(
        self, n_panels: int, height: float, *, across: int = 2, least_width: float = 2.4, **options: Any
    ) -> list[Axes]:
        """`height` is each panel's, and `least_width` the narrowest that one may get; both in inches."""
        across = max(1, min(n_panels, across, int(self.width // least_width)))
        down = math.ceil(n_panels / across)
        self.figure.set_figheight(down * height)
        grid = list(self.figure.subplots(down, across, squeeze=False, **options).flat)
        for unused in grid[n_panels:]:
            unused.remove()
        self.axes = grid[:n_panels]
        for axes in self.axes:
            axes.locator_params(nbins=5)
        return self.axes

    def name_shared_axes(self, x: str, y: str = "") -> None:
        """Only at the foot of each column of panels, and at the left of each row."""
        places: list[Any] = [axes.get_subplotspec() for axes in self.axes]
        for axes in {
            place.colspan.start: axes for place, axes in zip(places, self.axes, strict=True)
        }.values():
            axes.set_xlabel(x)
            axes.xaxis.set_tick_params(labelbottom=True)
        for place, axes in zip(places, self.axes, strict=True):
            if y and place.is_first_col():
                axes.set_ylabel(y)

    def name_rows(self, axes: Axes, names: Sequence[str]) -> None:
        """One name a line, from the top down."""
        axes.set_yticks(range(len(names)), list(map(self.name, names)))
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y", color="#eeeeee")
        axes.tick_params(axis="y", left=False)

    def legend(self, entries: dict[str, Any]) -> None:
        """Above the panels, in as many columns as fit."""
        if not entries:
            return
        handles: list[Artist] = list(entries.values())
        labels = [f" {self.name(name)}" for name in entries]  # Matplotlib hides a label that begins with _.
        lengths = np.array([len(label) + 7 for label in labels])
        across = 1
        for n_columns in range(2, len(labels) + 1):
            if sum(column.max() for column in np.array_split(lengths, n_columns)) <= 1.1 * self._characters:
                across = n_columns
        self.figure.legend(
            handles,
            labels,
            loc="upper center",
            borderaxespad=0.2,
            ncols=across,
            handlelength=2.6,
            handletextpad=0.1,
            columnspacing=1.2,
        )
        self.margins["top"] = 0.06 + 0.18 * math.ceil(len(labels) / across)

    def colour_bar(self, image: Any, label: str) -> None:
        """In steps, since the usual 256 shades are as many shapes."""
        steps = np.linspace(image.norm.vmin, image.norm.vmax, 25)
        self.figure.colorbar(
            image, ax=self.axes[-1], label=label, boundaries=steps, ticks=MaxNLocator(5), format="%g"
        )

    def footer(self, text: str) -> None:
        lines = textwrap.wrap(text, int(self.width * 17))
        self.figure.supxlabel("\n".join(lines), y=0.005, fontsize=7, color="#555555", in_layout=False)
        self.margins["bottom"] = 0.02 + 0.12 * len(lines)


def drawn(figure: Figure) -> mpl.figure.Figure:
    with house_style(figure.inches):
        canvas = Canvas(figure.inches, figure.names, figure.looks)
        figure.draw(canvas)
        for axes in canvas.axes:
            axes.set(**figure.axis_labels)
        if figure.footer:
            canvas.footer(figure.footer)
        top, bottom = canvas.margins.values()
        height = canvas.figure.get_figheight() + top + bottom
        canvas.figure.set_figheight(height)
        # The constrained layout would measure everything twice.
        canvas.figure.set_layout_engine("tight", pad=0.5, rect=(0, bottom / height, 1, 1 - top / height))
        return canvas.figure
