"""What all figures share: colours, layout and file formats."""

import io
import textwrap
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sweeps.reports.picture import Picture

# Okabe and Ito's palette, without its faint yellow. Markers and dashes repeat what colour says.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.", ":")


def house_style() -> AbstractContextManager[None]:
    return mpl.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "text.parse_math": False,  # A dollar sign in a dataset's name is only that.
            "text.usetex": False,
            "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
        }
    )


def line_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
        "markersize": 4,
    }


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def finish(
    figure: Figure, name: str, title: str, caption: str, basis: str, *, small: bool = False
) -> Picture:
    """Render. The basis goes on the figure itself, so that it travels with a pasted copy."""
    footnote = textwrap.fill(basis, int(figure.get_figwidth() * 19))
    figure.supxlabel(footnote, fontsize=7, color="#555555")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    figure.set_layout_engine("none")  # The layout is found once.
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, title, caption, png.getvalue(), pdf.getvalue(), small)
