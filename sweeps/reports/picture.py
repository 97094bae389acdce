"""A figure. It is drawn only if the report's folder does not hold it already."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Looks = Mapping[str, int]  # The number of each name's colour, marker and dashes


@dataclass
class Picture:
    name: str  # Of its files
    kind: str
    title: str
    caption: str
    method: str  # How the study's numbers were made. It follows the caption.
    source: str  # A hash of all that its look depends on
    draw: Callable[[Looks], "Figure"]
    inches: float  # Its width
    number: str | None = None
    small: bool = False  # Whether the page shows it in a gallery with the others of its kind
    featured: str = ""  # As a table's
    files: dict[str, bytes] = field(default_factory=dict)  # By format
