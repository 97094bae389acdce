"""The order of the page: what stands at the front, and what is folded away under its study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.reports.picture import Picture
from sweeps.reports.section import Section
from sweeps.reports.table import Table

Item = Table | Picture


@dataclass
class Group:
    anchor: str
    title: str
    items: list[Item]
    is_open: bool = True  # Whether its items are unfolded, on a screen that is wide enough


def is_at_the_front(item: Item) -> bool:
    if isinstance(item, Picture) and item.small:
        return False
    return bool(item.featured or item.number)


def _in_order_of_number(item: Item) -> tuple[int, str]:
    digits, letter = re.findall(r"(\d+)(\D*)", item.number or "0")[0]
    return int(digits), letter


def front_groups(sections: Sequence[Section], *, leaderboard_first: bool) -> list[Group]:
    """The featured items under their sections' headings, and all numbered ones in their order."""
    numbered: list[Item] = []
    featured: dict[str, list[Item]] = {}
    for section in sections:
        items: list[Item] = [*section.tables, *section.pictures, *section.details]
        for item in filter(is_at_the_front, items):
            if item.number is None:
                featured.setdefault(item.featured, []).append(item)
            else:
                numbered.append(item)
    numbered.sort(key=_in_order_of_number)
    tables = [item for item in numbered if isinstance(item, Table)]
    groups = [
        Group("reproduction", "Verdicts", featured.get("reproduction", [])),
        Group("tables", "Tables", [*tables, *featured.get("tables", [])]),
        Group("figures", "Figures", [item for item in numbered if isinstance(item, Picture)], is_open=False),
    ]
    leaderboard = Group("leaderboard", "Leaderboard", featured.get("leaderboard", []))
    groups = [leaderboard, *groups] if leaderboard_first else [*groups, leaderboard]
    return [group for group in groups if group.items]
