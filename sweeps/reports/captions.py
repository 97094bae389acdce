"""Sentences that say how a study's numbers were made, read from what ran and not from what was asked."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from sweeps.reports.joined_study import JoinedStudy
from sweeps.reports.matrix import Measured
from sweeps.reports.stored import LEAST_LOSS_DROP, StoredFits
from sweeps.reports.table import counted, sentences, some
from sweeps.store.records import Cell
from sweeps.values import value_text

_CHOSEN = {
    "test": "on test labels",
    "validation": "on a few labelled anomalies outside the test set",
    "label-free": "without labels",
    "transfer": "on the test labels of the other datasets",
}
_PROTOCOLS = {
    "adbench": " (anomalies among the training rows, min-max scaling; datasets under 1,000 rows are not "
    "resampled, so theirs are not comparable with ADBench's cells)",
    "given": " (each file's own split)",
}
_HOLD_OUT_NOTHING = ("adbench", "given")
_MOST_NAMED_DATASETS = 10
_MOST_NAMED_SEEDS = 10
_MOST_NAMED_ENTRIES = 20
_MOST_NOTES = 12
_FAR_BELOW_CHANCE = 0.35  # Mean AUC-ROC


def _grouped(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    groups: dict[Any, dict[str, None]] = {}
    for group, member in pairs:
        groups.setdefault(group, {})[member] = None
    return {group: list(members) for group, members in groups.items()}


def rule_name(rule: str) -> str:
    """A user's rule is stored with a digest of its source."""
    return rule.partition("@")[0]


def _how_chosen(rule: str) -> str:
    return _CHOSEN.get(rule) or f"without labels, by {rule_name(rule)}"


def _span(counts: Iterable[int]) -> str:
    fewest, *others = sorted(set(counts))
    return f"{fewest:,} to {others[-1]:,}" if others else f"{fewest:,}"


def seeds_in_words(seeds: list[int]) -> str:
    if len(seeds) > _MOST_NAMED_SEEDS:
        return f"{len(seeds):,} seeds"
    listed = ", ".join(map(str, seeds))
    return f"seeds {listed}" if len(seeds) > 1 else f"seed {listed}"


@dataclass
class Captions:
    study: JoinedStudy
    stored: StoredFits
    measured: list[Measured]
    label: Callable[[str], str]

    def _entries(self, cells: Iterable[Cell]) -> str:
        entries = dict.fromkeys(cell.entry for cell in cells)
        return some(map(self.label, entries), _MOST_NAMED_ENTRIES)

    def _for(self, cells: list[Cell]) -> str:
        """Names their entries, unless those are all of the study's."""
        if {cell.entry for cell in cells} == {cell.entry for cell in self.study.record.cells}:
            return ""
        return f" for {self._entries(cells)}"

    @cached_property
    def _deciding_cells(self) -> list[Cell]:
        """The study's cells, with an ensemble's members in its place."""
        return [own for cell in self.study.record.cells for own in self.study.trained_cells(cell)]

    @cached_property
    def _from_published(self) -> list[Cell]:
        return [cell for cell in self._deciding_cells if cell.tuned_by == "published"]

    @cached_property
    def _choosers(self) -> dict[str, list[Cell]]:
        """By rule: the cells whose setting was chosen among several."""
        by_rule: dict[str, list[Cell]] = {}
        for cell in self._deciding_cells:
            if self.study.was_chosen(cell):
                by_rule.setdefault(self.study.rule_of(cell), []).append(cell)
        return by_rule

    @property
    def used_test_labels(self) -> bool:
        return bool(self._from_published) or "test" in self._choosers

    @cached_property
    def _datasets_by_protocol(self) -> dict[str, list[str]]:
        return _grouped((self.study.protocol_of(cell), cell.dataset) for cell in self.study.record.cells)

    @property
    def protocols(self) -> list[str]:
        return list(self._datasets_by_protocol)

    @cached_property
    def basis(self) -> str:
        """The caption in a few words."""
        chosen = f"settings chosen {' or '.join(map(_how_chosen, self._choosers))}"
        published = "published settings, chosen on test labels"
        if not self._from_published:
            choices = chosen if self._choosers else "nothing selected"
        elif not self._choosers:
            choices = published
        elif list(self._choosers) == ["test"]:
            choices = "published and tuned settings, chosen on test labels"
        else:
            choices = f"{published}; {chosen}"
        protocol = f"{' or '.join(self.protocols)} protocol"
        return "; ".join([protocol, choices, *self._overrides])

    @property
    def seeds(self) -> str:
        return seeds_in_words(self.study.record.seeds)

    def method(self, *, spreads: bool = False) -> str:
        """How the numbers were made. With `spreads`, they are shown with their standard deviations."""
        record = self.study.record
        if len(record.seeds) == 1:
            over_seeds = f"Seed {record.seeds[0]}."
        elif spreads:
            over_seeds = f"Mean ± standard deviation over {self.seeds}."
        else:
            over_seeds = f"Mean over {self.seeds}."
        return sentences(self._how_settings_were_found, over_seeds, self._what_ran)

    @cached_property
    def _how_settings_were_found(self) -> str:
        return sentences(self._protocol(), self._selection(), *self._starts(), self._settings_tried())

    def _protocol(self) -> str:
        texts = []
        for protocol, datasets in self._datasets_by_protocol.items():
            text = protocol + _PROTOCOLS.get(protocol, "")
            if len(self.protocols) > 1:
                text += f" on {counted(len(datasets), 'dataset')}"
            texts.append(text)
        return f"Protocol: {'; '.join(texts)}."

    def _selection(self) -> str:
        if not self._choosers:
            rule = rule_name(self.study.record.select)
            return f"Selection: {rule}, with one setting and so nothing to choose."
        texts = []
        for rule, cells in self._choosers.items():
            how = _how_chosen(rule)
            sees_no_label = rule == "label-free" or rule not in _CHOSEN
            if rule == "test":
                how += ", which flatters the result"
            elif sees_no_label and any(self.study.protocol_of(cell) in _HOLD_OUT_NOTHING for cell in cells):
                how += ", but with sight of the unlabelled test rows"
            scope = f" for {self._entries(cells)}" if len(self._choosers) > 1 else ""
            texts.append(f"{rule_name(rule)}{scope} (settings were chosen {how})")
        return f"Selection: {'; '.join(texts)}."

    def _starts(self) -> Iterator[str]:
        if self._from_published:
            names = self._entries(self._from_published)
            yield f"Published per-dataset settings, chosen on test labels, are the start for {names}."
        inheriting = [cell for cell in self._deciding_cells if cell.start_tried > 1]
        if inheriting:
            yield (
                f"The start for {self._entries(inheriting)} is the setting that tuning chose for each "
                f"dataset among {_span(cell.start_tried for cell in inheriting)}; no variant is tuned again."
            )
        ensembles = {cell.entry: cell.members for cell in self.study.record.cells if cell.members}
        for entry, members in ensembles.items():
            yield f"{self.label(entry)} averages the scores of {some(map(self.label, members))}."

    def _settings_tried(self) -> str:
        counts: dict[str, set[int]] = {}
        for cell in self._deciding_cells:
            counts.setdefault(self.label(cell.entry), set()).add(self.study.settings_tried(cell))
        most_first = sorted(counts, key=lambda entry: -max(counts[entry]))
        by_count = _grouped((_span(counts[entry]), entry) for entry in most_first)
        if len(by_count) == 1:
            (text,) = by_count
        else:
            text = "; ".join(
                f"{count} for {some(entries, _MOST_NAMED_ENTRIES)}" for count, entries in by_count.items()
            )
        halved = [cell for cell in self._deciding_cells if cell.sampler == "halving" and cell.tried > 1]
        if halved:
            text += f", the weaker ones for fewer epochs{self._for(halved)}"
        return f"Settings tried per column: {text}."

    @cached_property
    def _overrides(self) -> list[str]:
        record, scoped = self.study.record, []
        for override, values in record.overrides.items():
            reached = [cell for cell in self._deciding_cells if override in cell.overrides]
            if reached:
                names_its_method = "." in override
                scope = "" if names_its_method else self._for(reached)
                listed = ",".join(value_text(value, values) for value in values)
                scoped.append((scope, f"{override}={listed}"))
        return [" ".join(texts) + scope for scope, texts in _grouped(scoped).items()]

    @cached_property
    def _what_ran(self) -> str:
        datasets = self.study.record.datasets
        if len(datasets) > _MOST_NAMED_DATASETS:
            parts = [f"Datasets: {len(datasets)}."]
        else:
            parts = [f"Datasets: {some(map(self.label, datasets))}."]
        if self._overrides:
            parts.append(f"Overrides: {'; '.join(self._overrides)}.")
        fits = [(item.cell, key) for item in self.measured for key in item.keys if key in self.stored.results]
        return sentences(*parts, self._precisions(fits), *self._fits_notes(fits), self._shipped(fits))

    def _which(self, cells: list[Cell], fits: list[tuple[Cell, str]]) -> str:
        """Names the entries of some fits, with a count for each entry that also has others."""
        some_fits, all_fits = Counter(cell.entry for cell in cells), Counter(cell.entry for cell, _ in fits)
        names = [
            self.label(entry) + (f" ({count} of {all_fits[entry]} fits)" if count < all_fits[entry] else "")
            for entry, count in some_fits.items()
        ]
        return some(names, _MOST_NAMED_ENTRIES)

    def _precisions(self, fits: list[tuple[Cell, str]]) -> str:
        by_precision: dict[str, list[Cell]] = {}
        for cell, key in fits:
            precision = self.stored.params(key).get("precision")
            if isinstance(precision, str):
                by_precision.setdefault(precision, []).append(cell)
        listed = "; ".join(
            name if len(cells) == len(fits) else f"{name} for {self._which(cells, fits)}"
            for name, cells in by_precision.items()
        )
        return f"Precision: {listed}." if listed else ""

    def _fits_notes(self, fits: list[tuple[Cell, str]]) -> Iterator[str]:
        """Such as caps on rows. Entries with the same note on the same datasets share a sentence."""
        noted: dict[tuple[str, str], list[Cell]] = {}
        for cell, key in fits:
            if note := self.stored.get(key, "note"):
                noted.setdefault((note, cell.entry), []).append(cell)
        together: dict[tuple[str, tuple[str, ...]], list[Cell]] = {}
        for (note, _), cells in noted.items():
            together.setdefault((note, tuple({cell.dataset: None for cell in cells})), []).extend(cells)
        for (note, datasets), cells in list(together.items())[:_MOST_NOTES]:
            on_these = [(cell, key) for cell, key in fits if cell.dataset in datasets]
            yield f"On {some(map(self.label, datasets), 5)}, {self._which(cells, on_these)} {note}."
        if len(together) > _MOST_NOTES:
            yield f"The store's note column has {len(together) - _MOST_NOTES} more such notes."

    def _shipped(self, fits: list[tuple[Cell, str]]) -> str:
        shipped = [cell for cell, key in fits if self.stored.get(key, "shipped")]
        if not shipped:
            return ""
        if len(shipped) == len(fits):
            return "All fits were shipped with mcm-sweeps."
        which = self._which(shipped, fits)
        return f"Shipped with mcm-sweeps: {len(shipped):,} of {len(fits):,} fits, of {which}."

    @cached_property
    def below_chance(self) -> list[str]:
        """A sign error is the usual cause. It is never corrected here, since that would use test labels."""
        if self.study.record.measure:
            return []
        by_entry: dict[str, list[float]] = {}
        for item in self.measured:
            if not item.problem and item.cell.column not in self.study.block.controls:
                by_entry.setdefault(item.cell.entry, []).append(item.means["auc_roc"])
        return [
            f"{entry} is below chance on every dataset (mean AUC-ROC {fmean(values):.2f}), so its scores "
            "may be upside down. If so, give its entry `higher_is: normal` or `higher_is: anomalous`."
            for entry, values in by_entry.items()
            if max(values) < 0.5 and fmean(values) < _FAR_BELOW_CHANCE
        ]

    @property
    def missing_datasets(self) -> list[str]:
        missing = self.study.record.missing_datasets
        return [f"Missing datasets, which could not be had: {some(missing)}."] if missing else []

    @cached_property
    def _stalled(self) -> str:
        stalled = [item for item in self.measured if item.warning]
        return some((f"{self.label(item.cell.column)} on {self.label(item.scene)}" for item in stalled), 4)

    @property
    def includes_stalled(self) -> str:
        """For what has no ‡: a fit that did not learn hides in a mean, and draws a line that looks robust."""
        return f"It includes fits that did not learn: {self._stalled}." if self._stalled else ""

    @cached_property
    def _unsound_fits(self) -> str:
        record = self.study.record
        counts = Counter(map(self.stored.status, record.keys())) + Counter(missing=record.waiting)
        unsound = [f"{count:,} {status}" for status, count in sorted(counts.items()) if status != "ok"]
        if not unsound:
            return ""
        return (
            f"Of the {counts.total():,} fits behind this study: {', '.join(unsound)}. "
            "Those are never selected."
        )

    def notes(self, *, marks_incomplete: bool, marks_stalled: bool) -> list[str]:
        """For a table, which may or may not show the marks † and ‡."""
        notes = self.study.versions + self.below_chance + self.missing_datasets
        if self.study.hidden:
            notes.append(f"Hidden by the study's report block: {some(self.study.hidden)}.")
        incomplete = sum(bool(item.problem) for item in self.measured)
        if marks_incomplete and incomplete:
            notes.append(
                f"† marks the incomplete cells ({incomplete} of {len(self.measured)}). "
                "A number there covers only the sound fits."
            )
        if marks_stalled:
            notes.append(
                f"‡ marks a chosen fit that did not learn: its loss ended above {1 - LEAST_LOSS_DROP:.0%} "
                f"of the untrained loss ({self._stalled})."
            )
        else:
            notes.append(self.includes_stalled)
        notes.append(self._unsound_fits)
        return [note for note in notes if note]
