"""How some results were made, read from what ran and not from what was asked. method.jinja words it."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from statistics import fmean
from typing import Any

from sweeps.fits import FIXED_PROTOCOLS
from sweeps.reports.output import Value
from sweeps.reports.results import Results
from sweeps.reports.results.fits import LEAST_LOSS_DROP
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


def _has_precision(fit: Any) -> bool:
    return isinstance(fit.setting.get("precision"), str)


class Method:
    def __init__(self, results: Results) -> None:
        self._results, self._study = results, results.study
        study = results.study
        self._cells = [own for cell in results.cells for own in study.trained_cells(cell)]
        self._from_published = [cell for cell in self._cells if cell.tuned_by == "published"]
        self._choosers = _grouped(
            (study.rule_of(cell), cell) for cell in filter(study.was_chosen, self._cells)
        )
        self.protocols = _grouped((study.protocol_of(cell), cell.dataset) for cell in results.cells)
        self.used_test_labels = bool(self._from_published) or "test" in self._choosers

    def _entries(self, cells: Iterable[Cell]) -> list[str]:
        return self._study.labels(cell.entry for cell in cells)

    def _unless_all(self, cells: Iterable[Cell]) -> list[str]:
        entries = self._entries(cells)
        return [] if set(entries) == set(self._entries(self._results.cells)) else entries

    @cached_property
    def _overrides(self) -> list[str]:
        scoped = []
        for override, values in self._study.record.overrides.items():
            if reached := [cell for cell in self._cells if override in cell.overrides]:
                entries = () if "." in override else tuple(self._unless_all(reached))
                listed = ",".join(value_text(value, values) for value in values)
                scoped.append((entries, f"{override}={listed}"))
        return [say("method.overrides", texts, entries) for entries, texts in _grouped(scoped).items()]

    @cached_property
    def basis(self) -> str:
        """In a few words."""
        return say("method.basis", self.protocols, [*self._choosers], self._from_published, self._overrides)

    def in_words(self, *, spreads: bool = False, elsewhere: bool = False) -> str:
        """With `spreads`, numbers are shown with theirs. With `elsewhere`, they were made by other rules."""
        over_seeds = say("method.over_seeds", self._results, spreads)
        return sentences(
            say("method.elsewhere") if elsewhere else "", self._settings, over_seeds, self._what_ran
        )

    @cached_property
    def _settings(self) -> str:
        study, cells = self._study, self._cells
        tried = _grouped((study.label(cell.entry), study.settings_tried(cell)) for cell in cells)
        most_first = sorted(tried, key=lambda entry: -max(tried[entry]))
        halved = [cell for cell in cells if cell.sampler == "halving" and cell.tried > 1]
        inheriting = [cell for cell in cells if cell.start_tried > 1]
        ensembles = [cell for cell in self._results.cells if cell.members]
        choosers = self._choosers.items()
        return say(
            "method.settings",
            protocols={protocol: len(set(datasets)) for protocol, datasets in self.protocols.items()},
            rule=study.record.select,
            choosers=[(rule, self._entries(own), self._rows_seen(own)) for rule, own in choosers],
            from_published=self._entries(self._from_published),
            inheriting=self._entries(inheriting),
            start_tried=[cell.start_tried for cell in inheriting],
            blended=self._entries(cell for cell in cells if study.rule_of(cell) in cell.blends),
            ensembles={
                study.label(own.entry): (study.labels(own.members), [*own.blends]) for own in ensembles
            },
            known_anomalies=study.record.definition.get("known_anomalies"),
            tried=_grouped((span(tried[entry]), entry) for entry in most_first),
            halved=self._unless_all(halved) if halved else None,
        )

    def _rows_seen(self, cells: list[Cell]) -> str:
        """What a choice goes by under the fixed protocols. Formats 1 to 3 held no training rows out."""
        fixed = [cell for cell in cells if self._study.protocol_of(cell) in FIXED_PROTOCOLS]
        if any(cell.tried > 1 and not cell.holds_out for cell in fixed):
            return "test"
        return "training" if any(cell.holds_out for cell in fixed) else ""

    @cached_property
    def _what_ran(self) -> str:
        """What holds for only some fits of an entry is said with their count."""
        study, datasets = self._study, self._results.datasets
        planned = self._results.chosen[["entry", "dataset", "status", "setting", "note", "shipped"]]
        fits = [fit for fit in planned.itertuples() if fit.status != "missing"]

        def counts(some_fits: list[Any], among: Collection[str] = frozenset(datasets)) -> Counts:
            totals = Counter(fit.entry for fit in fits if fit.dataset in among)
            by_entry = Counter(fit.entry for fit in some_fits)
            return [(study.label(entry), count, totals[entry]) for entry, count in by_entry.items()]

        precisions = _grouped((fit.setting["precision"], fit) for fit in fits if _has_precision(fit))
        noted: dict[
            tuple[str, tuple[str, ...]], list[Any]
        ] = {}  # Entries on the same datasets share a sentence.
        for (note, _), own in _grouped(((fit.note, fit.entry), fit) for fit in fits if fit.note).items():
            noted.setdefault((note, tuple(dict.fromkeys(fit.dataset for fit in own))), []).extend(own)
        return say(
            "method.what_ran",
            datasets=study.labels(datasets),
            overrides=self._overrides,
            n_fits=len(fits),
            precisions={name: counts(own) for name, own in precisions.items()},
            notes=[(note, study.labels(on), counts(own, set(on))) for (note, on), own in noted.items()],
            shipped=counts([fit for fit in fits if fit.shipped]),
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Scores that seem upside down are never turned, since that would use test labels."""
        study, means = self._study, self._results.if_complete("auc_roc").mean(axis=1)
        judged = [own for own in self._results.by_cell if means[own.Index] >= 0 and not study.record.measure]
        by_entry = _grouped(
            (own.cell.entry, means[own.Index]) for own in judged if own.column not in study.block.controls
        )
        return [say("method.versions", *names) for names in study.versions.items()] + [
            say("method.below_chance", entry, fmean(values))
            for entry, values in by_entry.items()
            if max(values) < 0.5 and fmean(values) < _FAR_BELOW_CHANCE
        ]

    def notes(self, values: list[Value]) -> list[str]:
        """For a table with these values, which may or may not show the marks †, ‡ and §."""
        results, n_waiting = self._results, sum(cell.waiting for cell in self._results.cells)
        n_incomplete = sum(bool(own.problem) for own in results.by_cell)
        return [
            *self.warnings,
            say("method.missing_datasets", self._study.record.missing_datasets),
            say("method.old_probes", self._entries(filter(results.went_by_old_probes, self._cells))),
            say("method.hidden", self._study.hidden),
            say("method.incomplete", n_incomplete, len(results.cells))
            if any(own.problem for own in values)
            else "",
            stalled(results, is_marked=any(own.warning for own in values)),
            say("method.capped") if any(own.cap > 0 for own in values) else "",
            say("method.unsound", Counter(results.statuses.values()) + Counter(missing=n_waiting)),
        ]


def stalled(results: Results, *, is_marked: bool = False) -> str:
    """A fit that did not learn hides in a mean, and draws a line that looks robust."""
    label = results.study.label
    places = [f"{label(own.column)} on {label(scene_of(own.cell))}" for own in results.by_cell if own.warning]
    return say("method.stalled", places, is_marked, 1 - LEAST_LOSS_DROP)
