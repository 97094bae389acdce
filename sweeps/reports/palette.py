"""Gives each method and each dataset one look in all figures of a report."""

from collections.abc import Iterable
from itertools import count

from sweeps.reports.view import StudyView


def names_in_legends(view: StudyView) -> list[list[str]]:
    """The names that may stand in one legend."""
    items = view.measured()
    names = [view.columns, [item.cell.entry for item in items], [item.row for item in items]]
    return [list(dict.fromkeys(group)) for group in names]


def assign_looks(views: Iterable[StudyView]) -> dict[str, int]:
    """The number of each name's look: the lowest that no name has with which it shares a study."""
    groups = [group for view in views for group in names_in_legends(view)]
    looks: dict[str, int] = {}
    for group in groups:
        taken = _looks_near(group, groups, looks)
        free = (look for look in count() if look not in taken)
        for name in group:
            if name not in looks:
                looks[name] = next(free)
    return looks


def _looks_near(group: list[str], groups: list[list[str]], looks: dict[str, int]) -> set[int]:
    """Those in use in any group that one of this group's new names belongs to."""
    new = {name for name in group if name not in looks}
    return {looks[name] for other in groups if not new.isdisjoint(other) for name in other if name in looks}
