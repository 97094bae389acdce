"""A finished figure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Picture:
    name: str  # Of its files
    title: str
    caption: str
    png: bytes
    pdf: bytes
    small: bool = False  # Whether the page shows it in a gallery
