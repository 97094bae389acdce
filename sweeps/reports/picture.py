"""A figure. It is drawn only if the report's folder does not hold it already."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Picture:
    name: str  # Of its files
    title: str
    caption: str
    source: str  # A hash of all that its look depends on
    render: Callable[[], dict[str, bytes]]  # By file format
    inches: float  # Its width
    number: str | None = None
    small: bool = False  # Whether the page shows it in a gallery
    files: dict[str, bytes] = field(default_factory=dict)
