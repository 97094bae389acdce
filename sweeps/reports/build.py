"""Builds a store's report, and redraws only the figures whose inputs changed."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from mcm.errors import InputError, unknown_name
from sweeps.reports import overview
from sweeps.reports.folder import ReportFolder, is_current, refuse_foreign_files
from sweeps.reports.joining import JoinedRuns, describe_fault, join_runs
from sweeps.reports.naming import CLAIMS, FIGURE_FORMATS, LARGEST_GAPS, PAGE, file_stem, slug
from sweeps.reports.picture import Picture
from sweeps.reports.render.formats import to_csv, to_markdown
from sweeps.reports.render.latex import to_latex
from sweeps.reports.section import Section, printed_tables, study_section
from sweeps.reports.stored import StoredFits
from sweeps.reports.table import Table
from sweeps.reports.view import Artifacts, StudyView
from sweeps.store.records import RunRecord
from sweeps.store.store import Contents, Store
from sweeps.studies.loading import built_in_studies
from sweeps.studies.report_block import METRICS

__all__ = ["has_report", "headline_tables", "refuse_foreign_files", "write_report"]

_TABLE_WRITERS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}


@cache
def _code_digest() -> str:
    """A report that other code drew is not reused."""
    sources = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def _stamp(contents: Contents, *options: str) -> str:
    fits = contents.fits
    state = [_code_digest(), *options, *contents.damaged, *(run.id for run in contents.runs)]
    return hashlib.sha256(" ".join(state + sorted(fits["key"] + fits["status"])).encode()).hexdigest()


def has_report(store: Store, contents: Contents) -> bool:
    """Whether a whole report of exactly these contents is there."""
    return is_current(store, _stamp(contents))


def _views(joined: JoinedRuns, stored: StoredFits, metrics: Sequence[str] = ()) -> list[StudyView]:
    return [StudyView(study, stored, metrics) for study in joined.studies.values() if study.record.cells]


def _artifacts(store: Store, view: StudyView) -> Artifacts:
    return store.artifacts(view.record.keys() if view.record.measure else ())


def headline_tables(store: Store, contents: Contents, run: RunRecord) -> Iterator[Table]:
    """What a run prints when it ends: its studies, with the comparable results of earlier runs."""
    stored = StoredFits(contents.fits)
    joined = join_runs([*(other for other in contents.runs if other.id != run.id), run], stored)
    views = {view.record.name: view for view in _views(joined, stored)}
    for name in (record.name for record in run.studies if record.name in views):
        tables = printed_tables(views[name], _artifacts(store, views[name]))
        left_out = [note for note in joined.left_out if note.startswith(f"{name}: ")]
        more = [f"mcm status lists {len(left_out) - 1} more that are left out."] * (len(left_out) > 1)
        tables[-1].notes = [*tables[-1].notes, *left_out[:1], *more]
        yield from tables


def _name_apart(items: Sequence[Table | Picture], study: str, taken: set[str]) -> None:
    """Two studies may both have a Table 1. The later one's files get its name in front."""
    for item in items:
        while item.name in taken:
            item.name = f"{slug(study)}-{item.name}"
        taken.add(item.name)


def _picture_files(picture: Picture) -> dict[str, str]:
    return {suffix: f"report/figures/{picture.name}.{suffix}" for suffix in FIGURE_FORMATS}


def _reuse(picture: Picture, folder: ReportFolder) -> bool:
    picture.source += _code_digest()
    for suffix, name in _picture_files(picture).items():
        if content := folder.made_from(name, picture.source):
            picture.files[suffix] = content
    return len(picture.files) == len(FIGURE_FORMATS)


def _draw(picture: Picture, study: str) -> dict[str, bytes] | str:
    """Its files, or the fault."""
    try:
        return picture.render()
    except Exception as error:
        return describe_fault(study, error)


def _study_sections(
    store: Store, views: list[StudyView], faults: list[str], n_jobs: int
) -> dict[StudyView, Section]:
    from joblib import Parallel, delayed

    folder, sections = ReportFolder(store), {}
    tables = {CLAIMS, LARGEST_GAPS, *(file_stem(view.record.name, "reproduction") for view in views)}
    figures: set[str] = set()
    # An edited copy must not take the place of the paper's table.
    for view in sorted(views, key=lambda view: view.record.name not in built_in_studies()):
        artifacts = _artifacts(store, view)
        try:
            section = study_section(view, artifacts)
            _name_apart(section.tables + section.details, view.record.name, tables)
            _name_apart(section.pictures, view.record.name, figures)
        except Exception as error:  # Whatever is wrong with one study, the others are still wanted.
            faults.append(describe_fault(view.record.name, error))
        else:
            sections[view] = section
    undrawn = [
        (view, picture)
        for view, section in sections.items()
        for picture in section.pictures
        if not _reuse(picture, folder)
    ]
    drawn = Parallel(n_jobs)(delayed(_draw)(picture, view.record.name) for view, picture in undrawn)
    for (view, picture), outcome in zip(undrawn, drawn, strict=True):
        if not isinstance(outcome, str):
            picture.files = outcome
        elif sections.pop(view, None):
            faults.append(outcome)
    return {view: sections[view] for view in views if view in sections}


def write_report(
    store: Store,
    contents: Contents,
    run_id: str | None = None,
    metrics: Sequence[str] = (),
    *,
    n_jobs: int = 1,
) -> list[str]:
    """Returns a line for each study that could not be reported. `n_jobs` processes draw the figures."""
    from sweeps.reports.render.page import render_page

    for metric in set(metrics) - set(METRICS):
        raise unknown_name("metric", metric, METRICS)
    if not contents.runs:
        raise InputError(
            f"{store.location.text} has no run in runs/. Run a study with --out there; "
            "stored fits are reused."
        )
    stored = StoredFits(contents.fits)
    joined = join_runs(contents.runs, stored, run_id)
    by_study = _study_sections(store, _views(joined, stored, metrics), joined.faults, n_jobs)
    views = list(by_study)
    reproduction = overview.Reproduction(views)
    shared = reproduction.section()
    sections = [shared] * bool(shared.tables or shared.details) + list(by_study.values())

    files: dict[str, bytes] = {}
    sources: dict[str, str] = {}
    for section in sections:
        for table in section.tables + section.details:
            files |= {
                f"report/tables/{table.name}.{suffix}": write(table).encode()
                for suffix, write in _TABLE_WRITERS.items()
            }
        for picture in section.pictures:
            for suffix, name in _picture_files(picture).items():
                files[name], sources[name] = picture.files[suffix], picture.source
    fits = overview.fits_behind(views, contents.fits)
    answers = {
        "What ran": overview.what_ran(views, fits),
        "How complete": overview.completeness(views, fits, joined.left_out),
        "Who wins": overview.winners(by_study),
        "What reproduces": reproduction.findings(),
    }
    files[PAGE] = render_page(sections, answers, views, joined, contents).encode()
    ReportFolder(store).replace(files, sources, _stamp(contents, *filter(None, [run_id, *metrics])))
    return joined.faults
