"""What all figures share: colours, layout at any width, names and file formats."""

import hashlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, NullLocator

from sweeps.reports.naming import file_stem, slug
from sweeps.reports.picture import Picture
from sweeps.reports.table import counted
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import FigureStyle, Marked

# Okabe and Ito's palette, without its faint yellow. Markers and dashes repeat what colour says.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#b5b5b5"
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.", ":")
_LEAST_PANEL_WIDTH = 2.4  # Inches
_LONGEST_NAME = 30
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_HOUSE_STYLE: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a dataset's name is only that.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "mcm",  # The same figure gives the same bytes.
}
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

    def __init__(self, view: StudyView, width: float) -> None:
        self._view, self.width = view, width
        self.figure = Figure(figsize=(width, 1), layout="constrained")
        self.axes: list[Axes] = []

    @property
    def _characters(self) -> int:
        return int(self.width * 72 / (0.62 * mpl.rcParams["font.size"]))

    def name(self, name: str) -> str:
        shown = self._view.label(name)
        longest = min(_LONGEST_NAME, self._characters * 2 // 5)
        return shown if len(shown) <= longest else f"{shown[: longest // 2 - 1]}…{shown[-(longest // 2) :]}"

    def parameter(self, name: str) -> str:
        return self._view.label(name) if name in self._view.block.names else _PARAMETERS.get(name, name)

    def scope(self, rows: Sequence[str]) -> str:
        """A panel's title, for a mean over these rows."""
        if len(rows) == 1:
            return self.name(rows[0])
        named = " and ".join(map(self.name, rows))
        # Anomaly types and contamination make several rows of one dataset.
        noun = "dataset" if {*rows} <= {cell.dataset for cell in self._view.record.cells} else "case"
        return f"Mean over {named if len(rows) == 2 and len(named) < 24 else counted(len(rows), noun)}"

    def panels(self, count: int, height: float, *, across: int = 2, **options: Any) -> list[Axes]:
        """`height` is each panel's, in inches."""
        across = max(1, min(count, across, int(self.width // _LEAST_PANEL_WIDTH)))
        down = math.ceil(count / across)
        self.figure.set_figheight(down * height)
        grid = list(self.figure.subplots(down, across, squeeze=False, **options).flat)
        for unused in grid[count:]:
            unused.remove()
        self.axes = grid[:count]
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
        across = max(
            count
            for count in range(1, len(labels) + 1)
            if count == 1 or sum(map(max, np.array_split(lengths, count))) <= 1.1 * self._characters
        )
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
    footer = view.text.basis * block.footer  # On the figure itself, so that it travels with a pasted copy

    def render() -> dict[str, bytes]:
        with mpl.rc_context(_HOUSE_STYLE | {"font.size": 9 if inches > 4 else 8}), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing from"
            )  # A name in another script is no fault.
            canvas = Canvas(view, inches)
            draw(canvas)
            for axes in canvas.axes:
                axes.set(**style.model_dump(include={"xlabel", "ylabel"}, exclude_none=True))
            if footer:
                canvas.footer(footer)
            return _save(canvas.figure)

    name = file_stem(view.record.name, kind, style.number) + (f"-{slug(part[0])}" if part else "")
    title = style.title or subject[0].upper() + subject[1:]
    if style.number:
        title = f"Figure {style.number}: {title}"
    if style.caption is not None:
        caption = style.caption.text if isinstance(style.caption, Marked) else style.caption
    shown = part[1] if part else view.results_digest
    source = hashlib.sha256(
        repr((kind, shown, block.figures, block.names, inches, footer)).encode()
    ).hexdigest()
    return Picture(name, title, caption, source, render, inches, style.number, small=part is not None)


def _save(figure: Figure) -> dict[str, bytes]:
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)  # With any engine left, each format would be drawn twice.
    files = {}
    for suffix, metadata in _METADATA.items():
        content = io.BytesIO()
        figure.savefig(content, format=suffix, dpi=150, metadata=metadata)
        files[suffix] = content.getvalue()
    return files


def spread_of(by_seed: np.ndarray) -> np.ndarray:
    """Over the last axis; zero for a single seed."""
    return by_seed.std(axis=-1, ddof=min(1, by_seed.shape[-1] - 1))
