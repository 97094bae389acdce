"""Gives each method and each dataset one look in all figures of a report."""

from collections.abc import Iterable
from itertools import count

from sweeps.reports.joined_study import scene_of
from sweeps.reports.statistics import MOST_COLUMNS
from sweeps.reports.view import StudyView

# Okabe and Ito's palette without its faint yellow, then three of Paul Tol's. Markers repeat what colour says.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288"),
)


def names_in_legends(view: StudyView) -> list[list[str]]:
    """The groups of names that may stand in one legend."""
    cells = view.record.cells
    names = [view.columns, [cell.entry for cell in cells], [scene_of(cell) for cell in cells]]
    groups = [list(dict.fromkeys(group)) for group in names]
    return [group for group in groups if len(group) <= MOST_COLUMNS]


def assign_looks(views: Iterable[StudyView]) -> dict[str, int]:
    """The number of each name's look. Names in one legend never share a look, and if possible no colour."""
    groups = sorted((group for view in views for group in names_in_legends(view)), key=len)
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
