"""What `-m` does to each study of a run."""

import warnings
from collections.abc import Callable, Collection

from sweeps.methods.base import Method
from sweeps.studies.loading import Listed
from sweeps.studies.schema import Entry

ALL_METHODS = "all"
Entries = dict[str, Entry]  # By label
Find = Callable[[str], Method]


def chosen_entries(studies: Collection[Listed], references: list[str], find: Find) -> dict[str, Entries]:
    """Each study's entries. A study that is left with none is left out.

    A method joins every comparison that lacks it. A study of one method, such as an ablation, takes
    newcomers only if it was named and the run has no comparison for them.
    """
    if not references:
        return {listed.name: listed.study.methods for listed in studies}

    held = {listed.name: _methods_by_label(listed.study.methods, find) for listed in studies}
    own_labels = {
        label.lower()
        for listed in studies
        for label in listed.study.methods
        if held[listed.name].get(label) != label
    }
    named = {find(ref).name: ref for ref in references if ref.lower() not in (*own_labels, ALL_METHODS)}
    wanted = {name.lower() for name in (*references, *named)}
    of_accuracy = [listed for listed in studies if listed.study.measure is None]
    comparisons = [listed.name for listed in of_accuracy if len(set(held[listed.name].values())) > 1]
    joinable = comparisons or [listed.name for listed in of_accuracy if not listed.included]

    chosen = {}
    for listed in studies:
        methods = held[listed.name]
        entries = _kept(listed.study.methods, methods, wanted)
        for name, reference in named.items():
            if name in methods.values():
                continue
            if set(methods.values()) == {find(reference).stands_in_for}:
                entries |= _taken_over(listed.study.methods, reference, name, beside_others=bool(entries))
            elif listed.name in joinable:
                _warn_of_lost_columns(listed, methods, entries, name)
                entries[name] = Entry(method=reference)
        if entries:
            chosen[listed.name] = entries
        elif not listed.included:
            warnings.warn(f"{listed.name} has none of the methods in -m, and is left out.", stacklevel=1)
    return chosen


def _methods_by_label(entries: Entries, find: Find) -> dict[str, str]:
    return {label: find(entry.method or label).name for label, entry in entries.items() if not entry.ensemble}


def _kept(entries: Entries, methods: dict[str, str], wanted: set[str]) -> Entries:
    """An ensemble brings its members along."""
    labels: set[str] = set()
    for label, entry in entries.items():
        if wanted & {ALL_METHODS, label.lower(), methods.get(label, label).lower()}:
            labels.update([label], entry.ensemble or ())
    return {label: entry for label, entry in entries.items() if label in labels}


def _taken_over(entries: Entries, reference: str, name: str, *, beside_others: bool) -> Entries:
    """The columns of a study of one method, for a method that extends it."""
    return {
        f"{label} ({name})" if beside_others else label: entry.model_copy(update={"method": reference})
        for label, entry in entries.items()
        if not entry.ensemble
    }


def _warn_of_lost_columns(listed: Listed, methods: dict[str, str], kept: Entries, newcomer: str) -> None:
    varied = [label for label, entry in listed.study.methods.items() if entry.variant or entry.axes]
    if varied and not kept and len(set(methods.values())) == 1:
        method = methods[varied[0]]
        warnings.warn(
            f"{listed.name} varies parts of {method}, which {newcomer} does not have, so its columns "
            f"({', '.join(listed.study.methods)}) are left out. To get them for your idea, subclass mcm.MCM, "
            f"or name your part with --set masking=file.py:Name. With -m {method}, yours stands beside them.",
            stacklevel=1,
        )
