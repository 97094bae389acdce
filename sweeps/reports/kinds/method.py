"""How some results were made, read from what ran and not from what was asked. method.jinja words it."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from statistics import fmean
from typing import Any

from sweeps.reports.results import Results
from sweeps.reports.results.frames import LEAST_LOSS_DROP
from sweeps.reports.results.study import scene_of
from sweeps.reports.wording import say, sentences
from sweeps.reports.wording.phrases import span
from sweeps.store.records import Cell
from sweeps.values import value_text

_FAR_BELOW_CHANCE = 0.35  # Mean AUC-ROC
Counts = list[tuple[str, int, int]]  # For each entry: its name, the fits that something holds for, and all


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for group, member in pairs:
        groups.setdefault(group, []).append(member)
    return groups


class Method:
    def __init__(self, results: Results) -> None:
        self._results, self._study = results, results.study
        study = results.study
        self._cells = [own for cell in results.cells for own in study.trained_cells(cell)]
        self._from_published = [cell for cell in self._cells if cell.tuned_by == "published"]
        self._choosers = _grouped(
            (study.rule_of(cell), cell) for cell in self._cells if study.was_chosen(cell)
        )
        self.protocols = _grouped((study.protocol_of(cell), cell.dataset) for cell in results.cells)
        self.used_test_labels = bool(self._from_published) or "test" in self._choosers

    def _entries(self, cells: Iterable[Cell]) -> list[str]:
        return [self._study.label(entry) for entry in dict.fromkeys(cell.entry for cell in cells)]

    def _unless_all(self, cells: Iterable[Cell]) -> list[str]:
        entries = self._entries(cells)
        return [] if set(entries) == set(self._entries(self._results.cells)) else entries

    @cached_property
    def _overrides(self) -> list[str]:
        scoped = []
        for override, values in self._study.record.overrides.items():
            if reached := [cell for cell in self._cells if override in cell.overrides]:
                entries = () if "." in override else tuple(self._unless_all(reached))
                scoped.append(
                    (entries, f"{override}={','.join(value_text(value, values) for value in values)}")
                )
        return [say("method.overrides", texts, entries) for entries, texts in _grouped(scoped).items()]

    @cached_property
    def basis(self) -> str:
        """In a few words."""
        return say(
            "method.basis", self.protocols, list(self._choosers), bool(self._from_published), self._overrides
        )

    def in_words(self, *, spreads: bool = False, elsewhere: bool = False) -> str:
        """With `spreads`, numbers are shown with theirs. With `elsewhere`, they were made by other rules."""
        text = sentences(
            self._settings, say("method.over_seeds", self._results.seeds, spreads), self._what_ran
        )
        return say("method.elsewhere", text) if elsewhere else text

    @cached_property
    def _settings(self) -> str:
        study, cells = self._study, self._cells
        tried = _grouped((study.label(cell.entry), study.settings_tried(cell)) for cell in cells)
        most_first = sorted(tried, key=lambda entry: -max(tried[entry]))
        halved = [cell for cell in cells if cell.sampler == "halving" and cell.tried > 1]
        inheriting = [cell for cell in cells if cell.start_tried > 1]
        return say(
            "method.settings",
            protocols={protocol: len(set(datasets)) for protocol, datasets in self.protocols.items()},
            rule=study.record.select,
            choosers=[
                (rule, self._entries(own), set(map(study.protocol_of, own)))
                for rule, own in self._choosers.items()
            ],
            from_published=self._entries(self._from_published),
            inheriting=self._entries(inheriting),
            start_tried=[cell.start_tried for cell in inheriting],
            ensembles={
                study.label(cell.entry): [*map(study.label, cell.members)]
                for cell in self._results.cells
                if cell.members
            },
            tried=_grouped((span(tried[entry]), entry) for entry in most_first),
            halved=self._unless_all(halved) if halved else None,
        )

    @cached_property
    def _what_ran(self) -> str:
        """What holds for only some fits of an entry is said with their count."""
        chosen, label = self._results.chosen, self._study.label
        fits = list(
            chosen.loc[
                chosen["status"] != "missing", ["entry", "dataset", "setting", "note", "shipped"]
            ].itertuples()
        )

        def counts(some_fits: list[Any], datasets: Iterable[str] = self._results.datasets) -> Counts:
            among = set(datasets)
            totals = Counter(fit.entry for fit in fits if fit.dataset in among)
            return [
                (label(entry), n, totals[entry])
                for entry, n in Counter(fit.entry for fit in some_fits).items()
            ]

        precisions = _grouped(
            (fit.setting["precision"], fit) for fit in fits if isinstance(fit.setting.get("precision"), str)
        )
        # Entries with the same note on the same datasets share a sentence.
        by_entry = _grouped(((fit.note, fit.entry), fit) for fit in fits if fit.note)
        noted = _grouped(
            ((note, tuple({fit.dataset: 0 for fit in own})), own) for (note, _), own in by_entry.items()
        )
        return say(
            "method.what_ran",
            datasets=[*map(label, self._results.datasets)],
            overrides=self._overrides,
            n_fits=len(fits),
            precisions={name: counts(own) for name, own in precisions.items()},
            notes=[
                (note, [*map(label, names)], counts([fit for own in lists for fit in own], names))
                for (note, names), lists in noted.items()
            ],
            shipped=counts([fit for fit in fits if fit.shipped]),
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Scores that seem upside down are never turned, since that would use test labels."""
        results, study = self._results, self._study
        cells = zip(
            results.cells, results.of_cells("problem"), results.by_seed("auc_roc").mean(axis=1), strict=True
        )
        by_entry = _grouped(
            (cell.entry, roc)
            for cell, problem, roc in cells
            if not problem and cell.column not in study.block.controls
        )
        return [say("method.versions", *names) for names in study.versions.items()] + [
            say("method.below_chance", entry, fmean(values))
            for entry, values in by_entry.items()
            if max(values) < 0.5 and fmean(values) < _FAR_BELOW_CHANCE and not study.record.measure
        ]

    def notes(self, marks_incomplete: bool, marks_stalled: bool) -> list[str]:
        """For a table, which may or may not show the marks † and ‡."""
        results, record = self._results, self._study.record
        counts = Counter(results.statuses.values()) + Counter(
            missing=sum(cell.waiting for cell in results.cells)
        )
        n_incomplete = sum(map(bool, results.of_cells("problem")))
        return [
            *self.warnings,
            say("method.missing_datasets", record.missing_datasets),
            say("method.hidden", self._study.hidden),
            say("method.incomplete", n_incomplete, len(results.cells)) if marks_incomplete else "",
            stalled(results, is_marked=marks_stalled),
            say("method.unsound", counts),
        ]


def stalled(results: Results, *, is_marked: bool = False) -> str:
    """A fit that did not learn hides in a mean, and draws a line that looks robust."""
    label, cells = results.study.label, zip(results.cells, results.of_cells("warning"), strict=True)
    places = [f"{label(cell.column)} on {label(scene_of(cell))}" for cell, warning in cells if warning]
    return say("method.stalled", places, is_marked, 1 - LEAST_LOSS_DROP)
