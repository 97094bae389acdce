"""Sentences that say how a study's numbers were made, read from what ran and not from what was asked."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import Any

from sweeps.fits import canonical_json
from sweeps.reports.joining import JoinedStudy, keys_of, owns
from sweeps.reports.matrix import Measured
from sweeps.reports.stored import LEAST_LOSS_DROP, StoredFits
from sweeps.reports.table import some
from sweeps.store.records import Cell

_CHOSEN = {
    "test": "on test labels",
    "validation": "on a few labelled anomalies outside the test set",
    "label-free": "without labels",
}
_PROTOCOLS = {
    "adbench": " (anomalies among the training rows, min-max scaling; datasets under 1,000 rows are not "
    "resampled, so theirs are not comparable with ADBench's cells)",
    "given": " (each file's own split)",
}
_HOLD_OUT_NOTHING = ("adbench", "given")
_MOST_NAMED_DATASETS = 10
_MOST_NOTES = 3  # Per entry
_FAR_BELOW_CHANCE = 0.35  # Mean AUC-ROC


def _grouped(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    groups: dict[Any, dict[str, None]] = {}
    for group, member in pairs:
        groups.setdefault(group, {})[member] = None
    return {group: list(members) for group, members in groups.items()}


@dataclass
class Captions:
    study: JoinedStudy
    stored: StoredFits
    measured: list[Measured]
    label: Callable[[str], str]

    def _entries(self, wanted: Callable[[Cell], object]) -> str:
        return some((self.label(cell.entry) for cell in self.study.record.cells if wanted(cell)), 20)

    def tried(self, cell: Cell) -> int:
        """A sampler may suggest one setting twice, which is still one fit."""
        if self.study.record.measure == "latency" and not cell.tuned_by:
            return 1  # A timing has no score to choose by, so the default is shown.
        if cell.waiting or not cell.keys:
            return cell.tried
        if len(cell.keys[0]) == cell.tried:
            return max(len(set(keys)) for keys in cell.keys)
        earlier = len(self.earlier_stages.get((cell.method, cell.dataset), ())) if cell.tuned_by else 0
        return min(cell.tried, math.ceil(earlier / len(cell.keys)) or cell.tried)

    @cached_property
    def earlier_stages(self) -> dict[tuple[str, str], list[str]]:
        """The fits that only served to choose settings, by method and dataset."""
        get = self.stored.get
        return _grouped(
            ((get(key, "method"), get(key, "dataset")), key) for key in self.study.record.tuning_keys
        )

    @cached_property
    def _selected(self) -> bool:
        return any(self.tried(cell) > 1 for cell in self.study.record.cells)

    @cached_property
    def used_test_labels(self) -> bool:
        published = self._entries(lambda cell: cell.tuned_by == "published")
        return bool(published) or (self._selected and self.study.record.select == "test")

    @cached_property
    def basis(self) -> str:
        """The caption in a few words."""
        record, choices = self.study.record, []
        if self._entries(lambda cell: cell.tuned_by == "published"):
            choices.append("published settings, chosen on test labels")
        if self._selected:
            choices.append(f"settings chosen {_CHOSEN[record.select]}")
        return "; ".join(
            [f"{record.protocol} protocol", *(choices or ["nothing selected"]), *self._overrides]
        )

    @cached_property
    def caption(self) -> str:
        record = self.study.record
        seeds = ", ".join(map(str, record.seeds))
        sentences = [
            f"Protocol: {record.protocol}{_PROTOCOLS.get(record.protocol, '')}.",
            *self._selection(),
            f"Mean ± standard deviation over seeds {seeds}." if len(record.seeds) > 1 else f"Seed {seeds}.",
            f"Datasets: {len(record.datasets)}."
            if len(record.datasets) > _MOST_NAMED_DATASETS
            else f"Datasets: {some(map(self.label, record.datasets))}.",
            *[f"Overrides: {'; '.join(self._overrides)}."] * bool(self._overrides),
            *self._as_run(),
        ]
        return " ".join(sentences)

    def _selection(self) -> Iterator[str]:
        record = self.study.record
        if self._selected:
            flattering = ", which flatters the result" * (record.select == "test")
            peeks = record.select == "label-free" and record.protocol in _HOLD_OUT_NOTHING
            how = _CHOSEN[record.select] + ", but with sight of the unlabelled test rows" * peeks
            yield f"Selection: {record.select} (settings were chosen {how}{flattering})."
        else:
            yield f"Selection: {record.select}, with one setting and so nothing to choose."
        if names := self._entries(lambda cell: cell.tuned_by == "published"):
            yield f"Published per-dataset settings, chosen on test labels, are the start for {names}."
        if names := self._entries(lambda cell: cell.tuned_by and cell.tried > 1 and not cell.searched):
            yield f"The setting that tuning chose for each dataset is the start for {names}."
        counts: dict[str, set[int]] = {}
        for cell in record.cells:
            counts.setdefault(self.label(cell.entry), set()).add(self.tried(cell))
        by_count = _grouped(
            (" to ".join(map(str, sorted({min(found), max(found)}))), entry)
            for entry, found in sorted(counts.items(), key=lambda item: -max(item[1]))
        )
        tried = "; ".join(f"{count} for {', '.join(entries)}" for count, entries in by_count.items())
        halved = ", the weaker ones for fewer epochs" * (record.definition.get("sampler") == "halving")
        yield f"Settings tried per column: {next(iter(by_count)) if len(by_count) == 1 else tried}{halved}."

    def _reached(self, override: str, cell: Cell) -> bool:
        """An axis or a variant outranks `--set`, and a bare key is not for every method."""
        record, name = self.study.record, override.rpartition(".")[2]
        variant = record.definition.get("methods", {}).get(cell.entry, {}).get("variant", {})
        if name in cell.axes or name in variant:
            return False
        if "." in override:
            return owns(override, cell)
        found = [params[name] for params in map(self.stored.params, keys_of(cell)) if name in params]
        return bool(found) and all(value in record.overrides[override] for value in found)

    @cached_property
    def _overrides(self) -> list[str]:
        record, scoped = self.study.record, []
        for override, values in record.overrides.items():
            if entries := self._entries(partial(self._reached, override)):
                scope = "" if "." in override else self._unless_all(entries)
                scoped.append((scope, f"{override}={','.join(map(_spelt, values))}"))
        return [" ".join(texts) + scope for scope, texts in _grouped(scoped).items()]

    def _unless_all(self, entries: str) -> str:
        return "" if entries == self._entries(lambda _: True) else f" for {entries}"

    def _as_run(self) -> Iterator[str]:
        fits = [(item.cell, key) for item in self.measured for key in item.keys if key in self.stored.results]
        precisions = _grouped(
            (precision, self.label(cell.entry))
            for cell, key in fits
            if isinstance(precision := self.stored.params(key).get("precision"), str)
        )
        if precisions:
            listed = (name + self._unless_all(some(users, 20)) for name, users in precisions.items())
            yield f"Precision: {'; '.join(listed)}."
        noted = [(cell, note) for cell, key in fits if (note := self.stored.get(key, "note"))]
        for entry in dict.fromkeys(cell.entry for cell, _ in noted):
            notes = _grouped((note, self.label(cell.dataset)) for cell, note in noted if cell.entry == entry)
            for note, datasets in list(notes.items())[:_MOST_NOTES]:
                yield f"On {some(datasets)}, {self.label(entry)} {note}."
            if len(notes) > _MOST_NOTES:
                yield f"The store's note column has {len(notes) - _MOST_NOTES} more such notes."
        shipped = [self.label(cell.entry) for cell, key in fits if self.stored.get(key, "shipped")]
        if shipped:
            which = "All fits" if len(shipped) == len(fits) else f"Fits of {some(shipped, 20)}"
            yield f"{which} were shipped with mcm-sweeps."

    @cached_property
    def below_chance(self) -> list[str]:
        """A sign error is the usual cause. It is never corrected here, since that would use test labels."""
        by_entry: dict[str, list[float]] = {}
        for item in self.measured:
            if not (
                item.problem or self.study.record.measure or item.cell.column in self.study.block.controls
            ):
                by_entry.setdefault(item.cell.entry, []).append(item.value("auc_roc").number)
        return [
            f"{entry} is below chance on every dataset (mean AUC-ROC {fmean(values):.2f}), so its scores "
            "may be upside down. If so, give its entry `higher_is: normal` or `higher_is: anomalous`."
            for entry, values in by_entry.items()
            if max(values) < 0.5 and fmean(values) < _FAR_BELOW_CHANCE
        ]

    @property
    def missing_datasets(self) -> list[str]:
        missing = self.study.record.missing_datasets
        return [f"Missing datasets, which could not be had: {some(missing)}."] * bool(missing)

    @cached_property
    def _stalled(self) -> str:
        stalled = [item for item in self.measured if item.warning]
        return some((f"{self.label(item.cell.column)} on {self.label(item.scene)}" for item in stalled), 4)

    @property
    def figure_caption(self) -> str:
        """A figure of accuracy has no ‡, and a fit that did not learn draws a line that looks robust."""
        return self.caption + f" It includes fits that did not learn: {self._stalled}." * bool(self._stalled)

    @cached_property
    def notes(self) -> list[str]:
        record, notes = self.study.record, self.below_chance + self.missing_datasets
        if self.study.hidden:
            notes.append(f"Hidden by the study's report block: {some(self.study.hidden)}.")
        if marked := sum(bool(item.problem) for item in self.measured):
            notes.append(
                f"† marks the incomplete cells ({marked} of {len(record.cells)}). "
                "A number there covers only the sound fits."
            )
        if self._stalled:
            notes.append(
                f"‡ marks a chosen fit that did not learn: its loss ended above {1 - LEAST_LOSS_DROP:.0%} "
                f"of the untrained loss ({self._stalled})."
            )
        counts = Counter(map(self.stored.status, record.keys())) + Counter(missing=record.waiting)
        if unsound := [f"{n:,} {status}" for status, n in sorted(counts.items()) if status != "ok"]:
            notes.append(
                f"Of the {counts.total():,} fits behind this study: {', '.join(unsound)}. "
                "Those are never selected."
            )
        return notes


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else canonical_json(value)
