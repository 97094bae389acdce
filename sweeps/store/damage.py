"""Tells a user which files of a store are damaged."""

from collections.abc import Iterable
from itertools import groupby


def damage_notes(damaged: Iterable[str], root: str = "") -> list[str]:
    """One note per folder, since a deleted folder can stand for thousands of files."""
    notes = []
    for folder, group in groupby(sorted(damaged), lambda name: name.partition("/")[0]):
        first, *others = group
        note = f"{root}{first} is damaged or missing"
        if len(others) == 1:
            note += ", and so is 1 more file there"
        elif others:
            note += f", and so are {len(others):,} more files there"
        if folder not in ("splits", "runs"):
            note += ". The fits concerned count as missing"
        notes.append(f"{note}. A run of the study replaces what is lost.")
    return notes
