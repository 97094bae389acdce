"""Builds a store's report, and what a run prints when it ends."""

import hashlib
from collections.abc import Iterator, Sequence

from mcm.errors import InputError, unknown_name
from sweeps.reports.advice import standing_in_words
from sweeps.reports.drawing import code_digest, draw_pictures, picture_files
from sweeps.reports.folder import ReportFolder, is_current, refuse_foreign_files
from sweeps.reports.garbage import collecting_seldom
from sweeps.reports.joining import JoinedRuns, describe_fault, join_runs
from sweeps.reports.metrics import metrics_named, metrics_of
from sweeps.reports.naming import CLAIMS, LARGEST_GAPS, PAGE, VERDICTS, file_stem, slug
from sweeps.reports.overview import Overview
from sweeps.reports.pair_tests import challengers
from sweeps.reports.palette import assign_looks
from sweeps.reports.picture import Picture
from sweeps.reports.redaction import redacted
from sweeps.reports.render.formats import to_csv, to_markdown
from sweeps.reports.render.latex import to_latex
from sweeps.reports.section import Section, printed_tables, study_section
from sweeps.reports.stored import StoredFits
from sweeps.reports.table import Table
from sweeps.reports.view import Artifacts, StudyView
from sweeps.store.records import RunRecord
from sweeps.store.schema import is_own_measure
from sweeps.store.store import Contents, Store
from sweeps.studies.loading import built_in_studies

__all__ = ["closing_lines", "has_report", "headline_tables", "refuse_foreign_files", "write_report"]

_TABLE_WRITERS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}


def _stamp(contents: Contents, *options: str) -> str:
    fits = contents.fits
    own_values = [f"{column}={fits[column].count()}" for column in fits.columns if is_own_measure(column)]
    state = [code_digest(), *options, *contents.damaged, *own_values, *(run.id for run in contents.runs)]
    return hashlib.sha256(" ".join(state + sorted(fits["key"] + fits["status"])).encode()).hexdigest()


def has_report(store: Store, contents: Contents) -> bool:
    """Whether a whole report of exactly these contents is there."""
    return is_current(store, _stamp(contents))


def views_of(joined: JoinedRuns, stored: StoredFits, metrics: Sequence[str] = ()) -> list[StudyView]:
    return [StudyView(study, stored, metrics) for study in joined.studies.values() if study.record.cells]


def _artifacts(store: Store, view: StudyView) -> Artifacts:
    return store.artifacts(view.record.keys() if view.record.measure else ())


def _views_of_run(contents: Contents, run: RunRecord) -> tuple[list[StudyView], JoinedRuns]:
    """Its studies, with the comparable results of earlier runs."""
    stored = StoredFits(contents.fits)
    earlier = [other for other in contents.runs if other.id != run.id]
    joined = join_runs([*earlier, run], stored)
    views = {view.record.name: view for view in views_of(joined, stored)}
    return [views[record.name] for record in run.studies if record.name in views], joined


def headline_tables(store: Store, contents: Contents, run: RunRecord) -> Iterator[Table]:
    """What a run prints when it ends."""
    views, joined = _views_of_run(contents, run)
    for view in views:
        tables = printed_tables(view, _artifacts(store, view))
        left_out = [note for note in joined.left_out if note.startswith(f"{view.record.name}: ")]
        tables[-1].notes += left_out[:1]
        if len(left_out) > 1:
            tables[-1].notes.append(f"mcm status lists {len(left_out) - 1} more that are left out.")
        yield from tables


def closing_lines(store: Store, contents: Contents, run: RunRecord) -> list[str]:
    """Where each newcomer to a leaderboard stands, and each column that `versus` names."""
    if not any(record.report.get("leaderboard") or record.report.get("versus") for record in run.studies):
        return []
    views, _ = _views_of_run(contents, run)
    return [
        f"{view.title}: {standing_in_words(view, column)}"
        for view in views
        for column in challengers(view)
        if column in view.columns and not view.record.measure
    ]


def _name_apart(items: Sequence[Table | Picture], study: str, taken: set[str]) -> None:
    """Two studies may both have a Table 1. The later one's files get its name in front."""
    for item in items:
        while item.name in taken:
            item.name = f"{slug(study)}-{item.name}"
        taken.add(item.name)


def _turn(view: StudyView) -> int:
    """When a study's section is built, which also decides who keeps a file name that two studies want."""
    if view.record.name not in built_in_studies():
        return 2  # An edited copy must not take the place of the paper's table.
    if view.block.leaderboard:
        return 1  # Its tables take long, and the others' figures can be written meanwhile.
    return 0


def _study_sections(
    store: Store, views: list[StudyView], faults: list[str]
) -> Iterator[tuple[StudyView, Section]]:
    tables = {
        CLAIMS,
        VERDICTS,
        LARGEST_GAPS,
        *(file_stem(view.record.name, "reproduction") for view in views),
    }
    figures: set[str] = set()
    for view in sorted(views, key=_turn):
        artifacts = _artifacts(store, view)
        try:
            section = study_section(view, artifacts)
        except Exception as error:  # Whatever is wrong with one study, the others are still wanted.
            faults.append(describe_fault(view.record.name, error))
            continue
        _name_apart(section.tables + section.details, view.record.name, tables)
        _name_apart(section.pictures, view.record.name, figures)
        yield view, section


def _drawn_sections(
    store: Store, views: list[StudyView], faults: list[str], n_jobs: int
) -> dict[StudyView, Section]:
    sections = {}

    def pictures() -> Iterator[tuple[StudyView, list[Picture]]]:
        for view, section in _study_sections(store, views, faults):
            sections[view] = section
            yield view, section.pictures

    for view, error in draw_pictures(pictures(), assign_looks(views), ReportFolder(store), n_jobs).items():
        faults.append(describe_fault(view.record.name, error))
        del sections[view]
    return {view: sections[view] for view in views if view in sections}


def _refuse_unknown_metrics(names: Sequence[str], joined: JoinedRuns) -> None:
    records = [study.record for study in joined.studies.values()]
    for name in names:
        if records and not any(metrics_named([name], record) for record in records):
            known = {own: None for record in records for own in metrics_of(record)}
            raise unknown_name("metric", name, known)


def _files(sections: list[Section]) -> tuple[dict[str, bytes], dict[str, str]]:
    """Each file's content, and for those of figures what they were made from."""
    files, sources = {}, {}
    for section in sections:
        for table in section.tables + section.details:
            for suffix, write in _TABLE_WRITERS.items():
                files[f"report/tables/{table.name}.{suffix}"] = write(table).encode()
        for picture in section.pictures:
            for suffix, name in picture_files(picture).items():
                files[name] = picture.files[suffix]
                sources[name] = picture.source
    return files, sources


@collecting_seldom()
def write_report(
    store: Store,
    contents: Contents,
    run_id: str | None = None,
    metrics: Sequence[str] = (),
    *,
    n_jobs: int = 1,
) -> list[str]:
    """Returns a line for each study that could not be reported. `n_jobs` processes write the figures."""
    from sweeps.reports.render.page import render_page

    if not contents.runs:
        raise InputError(
            f"{store.location.text} has no run in runs/. Run a study with --out there; "
            "stored fits are reused."
        )
    contents = redacted(contents)
    stored = StoredFits(contents.fits)
    joined = join_runs(contents.runs, stored, run_id)
    _refuse_unknown_metrics(metrics, joined)
    by_study = _drawn_sections(store, views_of(joined, stored, metrics), joined.faults, n_jobs)

    overview = Overview(by_study)
    sections = list(by_study.values())
    reproduction = overview.reproduction.section()
    if reproduction.tables or reproduction.details:
        sections.insert(0, reproduction)
    files, sources = _files(sections)
    files[PAGE] = render_page(overview, sections, joined, contents).encode()
    ReportFolder(store).replace(files, sources, _stamp(contents, *filter(None, [run_id, *metrics])))
    return joined.faults
