"""Takes a store through the five steps: for its report, and for what a run prints when it ends."""

import gc
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress, product

from mcm.errors import InputError, unknown_name
from sweeps.reports.comparison import MOST_COLUMNS, Comparison, Overview
from sweeps.reports.kinds import background, naming, summary
from sweeps.reports.kinds.claims import claims_table, verdicts_table
from sweeps.reports.kinds.method import Method
from sweeps.reports.kinds.pop_ups import PopUps
from sweeps.reports.kinds.registry import kinds_for
from sweeps.reports.kinds.reproduction import largest_gaps
from sweeps.reports.kinds.styling import Styler
from sweeps.reports.output import Figure, Table
from sweeps.reports.output.drawing import code_digest, drawing, file_name
from sweeps.reports.output.figure import assign_looks
from sweeps.reports.output.folder import ReportFolder, is_current
from sweeps.reports.output.formats import to_csv, to_markdown
from sweeps.reports.output.latex import to_latex
from sweeps.reports.output.page import Item, Section, render_page
from sweeps.reports.results import Results, join_runs, results_of
from sweeps.reports.results.joining import JoinedRuns
from sweeps.reports.results.redaction import redacted, without_paths
from sweeps.reports.results.study import scene_of
from sweeps.reports.wording import say
from sweeps.store.damage import damage_notes
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.schema import is_own_measure
from sweeps.store.store import Contents, Store
from sweeps.studies.loading import built_in_studies

_TABLE_WRITERS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
_MOST_PRINTED_ROWS = 40


def _stamp(contents: Contents, *options: str) -> str:
    fits = contents.fits
    own_values = [f"{column}={fits[column].count()}" for column in fits.columns if is_own_measure(column)]
    state = [code_digest(), *options, *contents.damaged, *own_values, *(run.id for run in contents.runs)]
    return hashlib.sha256(" ".join(state + sorted(fits["key"] + fits["status"])).encode()).hexdigest()


def has_report(store: Store, contents: Contents) -> bool:
    """Whether a whole report of exactly these contents is there."""
    return is_current(store, _stamp(contents))


def refuse_foreign_files(store: Store, planned: Iterable[StudyRecord] = ()) -> None:
    """Raises InputError if a report on the stored and the planned studies might overwrite a user's file."""
    folder = ReportFolder(store)
    if folder.foreign:
        contents = store.read(must_exist=False)
        stored = [study.record for study in join_runs(contents.runs, contents.fits).studies.values()]
        folder.refuse(filter(naming.possible_files([*planned, *stored]).fullmatch, folder.foreign))


def notes_on(joined: JoinedRuns) -> tuple[list[str], list[str]]:
    """On the studies that cannot be used, and on the results that are left out."""
    faults = [_fault(study, error) for study, error in joined.faults.items()]
    return faults, [say("background.left_out", *left_out) for left_out in joined.left_out]


def _fault(what: str, error: Exception) -> str:
    return say("background.fault", what, without_paths(f"{type(error).__name__}: {error}"))


def _of_the_run(store: Store, contents: Contents, run: RunRecord) -> tuple[list[Comparison], JoinedRuns]:
    """Its studies, with the comparable results of other runs."""
    joined = join_runs([*(other for other in contents.runs if other.id != run.id), run], contents.fits)
    studies = [joined.studies[record.name] for record in run.studies if record.name in joined.studies]
    found = results_of([study for study in studies if study.record.cells], contents.fits, store.artifacts)
    return [Comparison(results) for results in found], joined


def _printed_tables(comparison: Comparison) -> list[Table]:
    def tables(printed: str) -> Iterator[Table]:
        kinds = [kind for kind in kinds_for(comparison) if kind.printed == printed]
        return (item for kind in kinds for item in Styler(comparison).items(kind) if isinstance(item, Table))

    if alone := list(tables("alone")):
        return alone
    first = next((table for table in tables("first") if not table.is_folded), None) or next(tables("first"))
    if len(first.rows) > _MOST_PRINTED_ROWS and first.footer:
        first = replace(first, rows=[], notes=[say("tables.rows_unprinted", len(first.rows)), *first.notes])
    others = list(tables("always"))
    for table in others:  # Said once is enough.
        table.method, table.notes = "", [note for note in table.notes if note not in first.notes]
    return [first, *others]


def headline_tables(store: Store, contents: Contents, run: RunRecord) -> Iterator[Table]:
    """What a run prints when it ends. This does not import Matplotlib, and SciPy only for a test."""
    comparisons, joined = _of_the_run(store, contents, run)
    for comparison in comparisons:
        tables = _printed_tables(comparison)
        if left_out := [own for own in joined.left_out if own.study == comparison.study.name]:
            tables[-1].notes.append(say("background.left_out", *left_out[0], n_more=len(left_out) - 1))
        yield from tables


def closing_lines(store: Store, contents: Contents, run: RunRecord) -> list[str]:
    """Where each newcomer to a leaderboard stands, and each column that `versus` names."""
    if not any(record.report.get("leaderboard") or record.report.get("versus") for record in run.studies):
        return []
    comparisons, _ = _of_the_run(store, contents, run)
    return [
        f"{own.study.title}: {text}" for own in comparisons for text in summary.standings_of_challengers(own)
    ]


def _legends(results: Results) -> list[list[str]]:
    """The groups of names that may stand in one legend."""
    groups = [results.columns, [cell.entry for cell in results.cells], [*map(scene_of, results.cells)]]
    return [names for group in groups if len(names := list(dict.fromkeys(group))) <= MOST_COLUMNS]


class _Report:
    """The tables and figures of all studies, in the sections of the page."""

    def __init__(self, overview: Overview, faults: list[str]) -> None:
        self.overview, self.faults = overview, faults
        self._stylers = {own: Styler(own) for own in overview.comparisons}
        self.sections: dict[Comparison, Section] = {}
        for own in overview.comparisons:
            section = Section(
                naming.study_anchor(own.study.name), own.study.title, own.study.record.description
            )
            section.is_open = own in overview.just_run and not own.study.block.leaderboard
            self.sections[own] = section
        self.across_studies = Section("part_claims", "Claims and published cells", "Beside what was measured")
        self.first_figure: Figure | None = None

    def _items(self, *, figures: bool) -> Iterator[tuple[Comparison, Item]]:
        taken = {naming.SUMMARY} if figures else {naming.CLAIMS, naming.VERDICTS, naming.LARGEST_GAPS}
        built_in = built_in_studies()  # An edited copy must not take the file names of the paper's tables.
        for comparison in sorted(self.sections, key=lambda own: own.study.name not in built_in):
            name = comparison.study.name
            for kind in (kind for kind in kinds_for(comparison) if kind.is_figure == figures):
                try:
                    items = list(self._stylers[comparison].items(kind))
                except Exception as error:  # Whatever is wrong with one of them, the others are still wanted.
                    self.faults.append(_fault(f"{name}'s {kind.name}", error))
                    continue
                for item in items:
                    while item.name in taken:  # Two studies may both have a Table 1.
                        item.name = f"{naming.slug(name)}-{item.name}"
                    taken.add(item.name)
                    self.sections[comparison].items.append(item)
                    yield comparison, item

    def figures(self) -> list[Figure]:
        from sweeps.reports.kinds.figures.summary import summary_figure  # This registers the figures.

        legends = {own: _legends(own.results) for own in self.sections}
        looks = assign_looks(names for groups in legends.values() for names in groups)
        figures = []
        for comparison, figure in self._items(figures=True):
            assert isinstance(figure, Figure)
            figure.looks = {name: looks[name] for names in legends[comparison] for name in names}
            figures.append(figure)
        self.first_figure = summary_figure(self.overview)
        return [*figures, self.first_figure] if self.first_figure else figures

    def tables(self) -> list[Table]:
        overview = self.overview
        across = [verdicts_table(overview.claims), claims_table(overview.claims)] if overview.claims else []
        if not overview.largest_gaps.empty:
            across.append(largest_gaps(overview.largest_gaps, overview.comparisons))
        self.across_studies.items += across
        return across + [item for _, item in self._items(figures=False) if isinstance(item, Table)]

    def page(self, contents: Contents, left_out: list[str], files: dict[str, bytes]) -> str:
        overview, studies = self.overview, [own.results for own in self.sections]
        sections = [section for section in [self.across_studies, *self.sections.values()] if section.items]
        for section in sections:
            section.items = [item for item in section.items if isinstance(item, Table) or item.files]
        fits = contents.fits[contents.fits["key"].isin({key for own in studies for key in own.statuses})]
        methods, glossary, pop_ups = [*map(Method, studies)], background.glossary(studies), PopUps(studies)
        flattered = compress([own.study.title for own in studies], [own.used_test_labels for own in methods])
        warnings = [say("summary.unfinished", background.fit_counts(studies)), *self.faults]
        warnings += damage_notes(contents.damaged) + [text for method in methods for text in method.warnings]
        warnings.append(say("summary.flattered", list(flattered)))
        return render_page(
            sections,
            "leaderboard" if any(own.study.block.leaderboard for own in overview.just_run) else "",
            pop_ups.links,
            files,
            answers=summary.answers(overview),
            figure=self.first_figure if self.first_figure and self.first_figure.files else None,
            evidence=summary.evidence(overview, fits, bool(left_out)),
            warnings=list(dict.fromkeys(filter(None, warnings))),
            glossary=glossary,
            pop_ups=pop_ups.content
            | {f"{kind}s": [*glossary[kind].items()] for kind in ("dataset", "method")},
            provenance=background.provenance(studies, fits),
            left_out=left_out,
            runs=background.runs_shown(studies),
        )


def overview_of(
    store: Store, contents: Contents, joined: JoinedRuns, metrics: Sequence[str] = ()
) -> Overview:
    """`metrics` replace the studies' own."""
    studies = [replace(own, wanted_metrics=metrics) for own in joined.studies.values() if own.record.cells]
    known = {name: None for study in studies for name in study.known_metrics}
    for name in metrics:
        if studies and not any(study.metrics_named([name]) for study in studies):
            raise unknown_name("metric", name, known)
    return Overview(results_of(studies, contents.fits, store.artifacts))


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Tables and figures are many small objects. Searching them for cycles as often as usual is slow."""
    usual = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def write_report(
    store: Store,
    contents: Contents,
    run_id: str | None = None,
    metrics: Sequence[str] = (),
    *,
    n_jobs: int = 1,
) -> list[str]:
    """Returns a line for whatever could not be reported. `n_jobs` processes write the figures."""
    if not contents.runs:
        raise InputError(
            f"{store.location.text} has no run in runs/. Run a study there; stored fits are reused."
        )
    contents = redacted(contents)
    joined = join_runs(contents.runs, contents.fits, run_id)
    faults, left_out = notes_on(joined)
    if run_id is not None and len(contents.runs) > 1:
        left_out.append(say("background.one_run", run_id))
    report = _Report(overview_of(store, contents, joined, metrics), faults)
    figures, files, sources = report.figures(), {}, {}
    with drawing(figures, ReportFolder(store), n_jobs) as undrawn:
        for table, (suffix, write) in product(report.tables(), _TABLE_WRITERS.items()):
            files[f"report/tables/{table.name}.{suffix}"] = write(table).encode()
    faults += [_fault(name, error) for name, error in undrawn.items()]
    for figure in figures:
        for suffix, content in figure.files.items():
            files[file_name(figure, suffix)], sources[file_name(figure, suffix)] = content, figure.source
    files[naming.PAGE] = report.page(contents, left_out, files).encode()
    ReportFolder(store).replace(files, sources, _stamp(contents, *filter(None, [run_id, *metrics])))
    return faults
