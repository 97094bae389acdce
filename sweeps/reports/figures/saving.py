"""Turns a finished figure into files. It imports only Matplotlib, so that other processes start quickly."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sweeps.reports.garbage import collecting_seldom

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


@contextmanager
def house_style(inches: float) -> Iterator[None]:
    """For a figure of this width."""
    with mpl.rc_context(_HOUSE_STYLE | {"font.size": 9 if inches > 4 else 8}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # A name in another script is no fault.
        yield


@collecting_seldom()
def save(figure: Figure) -> dict[str, bytes]:
    """By file format."""
    files = {}
    with house_style(figure.get_figwidth()):
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)  # With any engine left, each format would be drawn twice.
        for suffix, metadata in _METADATA.items():
            content = io.BytesIO()
            figure.savefig(content, format=suffix, dpi=150, metadata=metadata)
            files[suffix] = content.getvalue()
    return files


def files_or_fault(figure: Figure) -> dict[str, bytes] | Exception:
    """So that one figure's fault does not end the others."""
    try:
        return save(figure)
    except Exception as error:
        return error
