"""A figure before it is drawn, and the looks that names have in all figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

FIGURE_FORMATS = ("png", "pdf", "svg")
# Okabe and Ito's palette without its faint yellow, then three of Paul Tol's. Markers repeat what colour says.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#332288"]


@dataclass
class Figure:
    title: str
    caption: str  # What it shows
    draw: Callable[[Any], None]  # On a `Canvas`, which imports Matplotlib
    inches: float = 7.5  # Its width
    part: str = ""  # Names one of many small figures of a kind, which the page shows in a gallery
    source: str = ""  # Changes whenever its look might, so that an unchanged figure is not drawn again
    name: str = ""  # Of its files
    kind: str = ""
    method: str = ""  # How the numbers were made. It follows the caption.
    footer: str = ""  # On the figure itself, so that it travels with a pasted copy
    axis_labels: dict[str, str] = field(default_factory=dict)  # In place of its own
    names: dict[str, str] = field(default_factory=dict)  # What to show for a column, dataset or parameter
    looks: dict[str, int] = field(default_factory=dict)  # Of its study's columns and datasets
    number: str | None = None
    group: str = ""  # As a table's
    is_folded: bool = False
    files: dict[str, bytes] = field(default_factory=dict)  # By format


def assign_looks(legends: Iterable[list[str]]) -> dict[str, int]:
    """The number of each name's look. Names in one legend never share a look, and if possible no colour."""
    groups = sorted(legends, key=len)
    looks: dict[str, int] = {}
    for name in dict.fromkeys(name for group in groups for name in group):
        taken = set()
        clashes = [0.0] * len(COLOURS)
        for group in (group for group in groups if name in group):
            for look in (looks[other] for other in group if other in looks):
                taken.add(look)
                clashes[look % len(COLOURS)] += len(group) ** -2  # A short legend has no excuse for one.
        colour = clashes.index(min(clashes))
        looks[name] = next(look for look in count(colour, len(COLOURS)) if look not in taken)
    return looks
