"""Turns a finished figure into files. Nearly all of a report's time is spent here, and most of it on text."""

import io
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
from fontTools import subset
from matplotlib import font_manager
from matplotlib.backends import backend_agg, backend_pdf, backend_svg  # noqa: F401 (once, before a fork)
from matplotlib.figure import Figure

from sweeps.reports.output.recording import DPI, recorded

_METADATA: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_FONT, _SMALL_FONT = "DejaVu Sans", "DejaVu Sans Latin"
_HOUSE_STYLE: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": [_SMALL_FONT, _FONT],
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a dataset's name is only that.
    "text.hinting": "none",
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "mcm",  # The same figure gives the same bytes.
}


@cache
def small_font() -> Any:
    """The usual characters of the font. Each PDF cuts out its own, which is slow from the whole."""
    options = subset.Options(layout_features=[], glyph_names=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    font = subset.load_font(str(font_manager.findfont(_FONT)), options)
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=[*range(0x20, 0x7F), *map(ord, "λ−…†‡±")])
    cutter.subset(font)
    file = tempfile.NamedTemporaryFile(suffix=".ttf")  # noqa: SIM115 (it lasts as long as the process)
    font.save(file.name)
    font_manager.fontManager.ttflist.append(
        font_manager.FontEntry(fname=file.name, name=_SMALL_FONT, weight=400, size="scalable")
    )
    return file


@contextmanager
def house_style(inches: float) -> Iterator[None]:
    """For a figure of this width."""
    small_font()
    with mpl.rc_context(_HOUSE_STYLE | {"font.size": 9 if inches > 4 else 8}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # A name in another script is no fault.
        yield


def save(figure: Figure) -> dict[str, bytes]:
    """By file format."""
    files = {suffix: io.BytesIO() for suffix in _METADATA}
    with house_style(figure.get_figwidth()):
        copy = recorded(figure)
        for suffix, content in files.items():
            copy.savefig(content, format=suffix, dpi=DPI, metadata=_METADATA[suffix])
    return {suffix: content.getvalue() for suffix, content in files.items()}
