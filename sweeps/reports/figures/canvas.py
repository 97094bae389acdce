"""What all figures share: colours, layout at any width, and names."""

import hashlib
import math
import textwrap
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from sweeps.reports.figures.saving import house_style
from sweeps.reports.naming import capitalised, file_stem, slug
from sweeps.reports.palette import COLOURS
from sweeps.reports.picture import Looks, Picture
from sweeps.reports.table import counted
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import FigureStyle, Marked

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

    def __init__(self, view: StudyView, width: float, looks: Looks) -> None:
        self._view = view
        self.width = width
        self._looks = dict(looks)
        self.figure = Figure(figsize=(width, 1), layout="constrained")
        self.axes: list[Axes] = []

    @property
    def _characters(self) -> int:
        return int(self.width * 72 / (0.62 * mpl.rcParams["font.size"]))

    def style(self, name: str, **changes: Any) -> dict[str, Any]:
        """The look that a method or a dataset has in every figure. Any other name gets a free one."""
        if name not in self._looks:
            self._looks[name] = next(look for look in count() if look not in self._looks.values())
        return line_style(self._looks[name], **changes)

    def name(self, name: str) -> str:
        shown = self._view.label(name)
        longest = min(_LONGEST_NAME, self._characters * 2 // 5)
        if len(shown) <= longest:
            return shown
        half = longest // 2
        return f"{shown[: half - 1]}…{shown[-half:]}"

    def parameter(self, name: str) -> str:
        return self._view.label(name) if name in self._view.block.names else _PARAMETERS.get(name, name)

    def scope(self, rows: Sequence[str]) -> str:
        """A panel's title, for a mean over these rows."""
        if len(rows) == 1:
            return self.name(rows[0])
        named = " and ".join(map(self.name, rows))
        if len(rows) == 2 and len(named) < 24:
            return f"Mean over {named}"
        # Anomaly types and contamination make several rows of one dataset.
        noun = "dataset" if set(rows) <= set(self._view.record.datasets) else "case"
        return f"Mean over {counted(len(rows), noun)}"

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
        return self.axes

    def name_rows(self, axes: Axes, names: Sequence[str]) -> None:
        """One name a line, from the top down."""
        axes.set_yticks(range(len(names)), list(map(self.name, names)))
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y", color="#eeeeee")
        varied = {tuple(cell.axes) for cell in self._view.record.cells}
        if len(varied) == 1 and axes is self.axes[0]:
            axes.set_ylabel(", ".join(map(self.parameter, *varied)))  # Bare values need their parameter.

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
            loc="outside upper center",
            ncols=across,
            handlelength=2.6,
            handletextpad=0.1,
            columnspacing=1.2,
        )
        self._grow(0.1 + 0.19 * math.ceil(len(labels) / across))

    def footer(self, text: str) -> None:
        lines = textwrap.wrap(text, int(self.width * 17))
        self.figure.supxlabel("\n".join(lines), fontsize=7, color="#555555")
        self._grow(0.13 * len(lines))

    def _grow(self, inches: float) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + inches)


def style_of(view: StudyView, kind: str) -> FigureStyle:
    return view.block.figures.get(kind, FigureStyle())


def picture(
    view: StudyView,
    kind: str,
    subject: str,
    caption: str,
    draw: Callable[[Canvas], None],
    *,
    width: float = 7.5,
    part: tuple[str, object] | None = None,
) -> Picture:
    """`part` is for one of many small figures: its name, and the results that it alone shows."""
    style, block = style_of(view, kind), view.block
    inches = style.width or block.width or width
    footer = view.text.basis if block.footer else ""  # On the figure, so that it travels with a pasted copy

    def draw_with(looks: Looks) -> Figure:
        with house_style(inches):
            canvas = Canvas(view, inches, looks)
            draw(canvas)
            for axes in canvas.axes:
                axes.set(**style.model_dump(include={"xlabel", "ylabel"}, exclude_none=True))
            if footer:
                canvas.footer(footer)
            return canvas.figure

    name = file_stem(view.record.name, kind, style.number)
    if part is None:
        shown = view.results_digest
        method = view.text.method()
    else:
        name += f"-{slug(part[0])}"
        shown = repr(part[1])
        method = ""
    title = style.title or capitalised(subject)
    if style.number:
        title = f"Figure {style.number}: {title}"
        if view.study.edition:
            title += f" ({view.study.edition})"
    if style.caption is not None:
        caption = style.caption.text if isinstance(style.caption, Marked) else style.caption
        method = ""
    inputs = kind, shown, block.figures, block.names, inches, footer
    source = hashlib.sha256(repr(inputs).encode()).hexdigest()
    return Picture(
        name, kind, title, caption, method, source, draw_with, inches, style.number, small=part is not None
    )
