"""What `-m` does to each study of a run."""

import warnings
from collections.abc import Callable, Collection

from sweeps.methods.base import Method
from sweeps.studies.loading import Listed
from sweeps.studies.schema import Entry

ALL_METHODS = "all"


def chosen_entries(
    studies: Collection[Listed], references: list[str], find: Callable[[str], Method]
) -> dict[str, dict[str, Entry]]:
    """Each study's entries. A study that is left with none is left out.

    A method joins every comparison that lacks it. A study of one method, such as an ablation, takes
    newcomers only if it was named and the run has no comparison for them.
    """
    held = {
        listed.name: {
            label: find(entry.method or label).name for label, entry in listed.study.methods.items()
        }
        for listed in studies
    }
    labels = {label.lower() for own in held.values() for label, name in own.items() if label != name}
    named = {find(ref).name: ref for ref in references if ref.lower() not in (*labels, ALL_METHODS)}
    wanted = {name.lower() for name in (*references, *named)}
    open_to_all = [listed for listed in studies if listed.study.measure is None]
    comparisons = [listed.name for listed in open_to_all if len(set(held[listed.name].values())) > 1]
    joinable = comparisons or [listed.name for listed in open_to_all if not listed.included]

    chosen = {}
    for listed in studies:
        own = held[listed.name]
        entries = {
            label: entry
            for label, entry in listed.study.methods.items()
            if not wanted or wanted & {ALL_METHODS, label.lower(), own[label].lower()}
        }
        if listed.name in joinable:
            entries |= {name: Entry(method=ref) for name, ref in named.items() if name not in own.values()}
        if entries:
            chosen[listed.name] = entries
        elif not listed.included:
            warnings.warn(f"{listed.name} has none of the methods in -m, and is left out.", stacklevel=1)
    return chosen
