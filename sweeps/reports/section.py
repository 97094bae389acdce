"""One part of the page."""

from dataclasses import dataclass, field

from sweeps.reports.picture import Picture
from sweeps.reports.table import Table


@dataclass
class Section:
    anchor: str
    title: str
    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)  # Folded away on the page
