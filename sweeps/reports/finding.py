"""A sentence at the top of the page."""

from typing import NamedTuple


class Finding(NamedTuple):
    text: str
    anchor: str  # Where on the page its evidence is
    lead: str = ""  # Shown in bold before the text
