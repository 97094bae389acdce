"""Decides what a report holds, and writes it."""

import hashlib
import warnings
from collections.abc import Iterator

from mcm.errors import InputError, unknown_name
from sweeps.reports.folder import ReportFolder, is_current, refuse_foreign_files
from sweeps.reports.render.formats import to_csv, to_latex, to_markdown
from sweeps.reports.section import Section
from sweeps.reports.table import Table
from sweeps.reports.tables import paper_tables, statistics, study_tables
from sweeps.reports.tables.reproduction import claims_table, reproduction_table
from sweeps.reports.view import StoredFits, StudyView
from sweeps.store.records import RunRecord, StudyRecord, latest_studies
from sweeps.store.store import Contents, Store

__all__ = ["has_report", "headline_tables", "refuse_foreign_files", "write_report"]


def _artifacts(store: Store, record: StudyRecord) -> paper_tables.Artifacts:
    return store.artifacts(record.keys() if record.measure else ())


def _main_tables(view: StudyView, artifacts: paper_tables.Artifacts) -> list[Table]:
    if view.record.measure == "latency":
        return [paper_tables.latency_table(view, artifacts)]
    if view.record.measure == "interpretability":
        return paper_tables.interpretability_tables(view, artifacts)
    cells = view.record.cells
    alone = len({cell.column for cell in cells}) == 1
    tables = [study_tables.chosen_table(view)] if alone else []
    if not alone or view.record.name == "benchmark":
        tables += paper_tables.accuracy_tables(view)
    if view.record.protocol == "fair" and any(cell.searched for cell in cells):
        tables.insert(1, study_tables.selection_table(view))
    return tables


def headline_tables(store: Store, contents: Contents, run: RunRecord) -> Iterator[Table]:
    """What a run prints when it ends."""
    stored = StoredFits(contents.fits)
    for record in run.studies:
        if record.cells:
            first, *others = _main_tables(StudyView(record, stored), _artifacts(store, record))
            yield first
            yield from (table for table in others if table.name.endswith("-selection"))


def _study_section(view: StudyView, artifacts: paper_tables.Artifacts) -> Section:
    from sweeps.reports.figures import (
        case_figures,
        comparison_figures,
        sweep_figures,  # Matplotlib is slow to import.
    )

    record = view.record
    section = Section(f"study-{view.name}", record.name, record.description, _main_tables(view, artifacts))
    if record.measure:
        section.pictures += (
            case_figures.case_figures(view, artifacts) if record.measure == "interpretability" else ()
        )
        return section

    n_columns = len({cell.column for cell in record.cells})
    comparable = 1 < n_columns <= statistics.MOST_COLUMNS
    if record.cells[0].train_contamination is not None:
        section.pictures += sweep_figures.contamination_figures(view)
    elif along_axis := sweep_figures.axis_figure(view):
        section.pictures.append(along_axis)
    elif n_columns <= statistics.MOST_COLUMNS and not (n_columns == 1 and len(record.cells[0].searched) == 2):
        section.pictures.append(comparison_figures.columns_figure(view))
    section.pictures += sweep_figures.heat_maps(view)
    if n_columns > 1 and any(cell.searched for cell in record.cells):
        section.details.append(study_tables.chosen_table(view))
    if comparable and len({cell.method for cell in record.cells}) > 1:
        section.tables.append(study_tables.ranking_table(view))
        section.pictures.append(comparison_figures.time_figure(view))
    means = statistics.independent_means(view)
    if comparable and means.shape[1] > 1:
        pairs = statistics.compare_pairs(means)
        section.details.append(statistics.statistics_table(view, means, pairs))
        if len(means) >= statistics.FEWEST_DATASETS:
            section.pictures.append(comparison_figures.critical_difference_figure(view, means, pairs))
    elif n_columns > statistics.MOST_COLUMNS:
        section.summary += f" Pairwise tests are left out above {statistics.MOST_COLUMNS} columns."
    return section


def _fingerprint(contents: Contents, run_id: str | None) -> str:
    state = [
        run_id or "",
        *(run.id for run in contents.runs),
        *sorted(contents.fits["key"] + contents.fits["status"]),
    ]
    return hashlib.sha256(" ".join(state).encode()).hexdigest()


def has_report(store: Store, contents: Contents) -> bool:
    """Whether a whole report of exactly these contents is there."""
    return is_current(store, _fingerprint(contents, None))


def _chosen_runs(store: Store, contents: Contents, run_id: str | None) -> list[RunRecord]:
    if not contents.runs:
        raise InputError(
            f"{store.location.text} has no run in runs/. Run a study with --out there; "
            "stored fits are reused."
        )
    runs = [run for run in contents.runs if run_id in (None, run.id)]
    if not runs:
        raise unknown_name("run", run_id, (run.id for run in contents.runs))
    return runs


def write_report(store: Store, contents: Contents, run_id: str | None = None) -> None:
    from sweeps.reports.figures.canvas import house_style
    from sweeps.reports.render.page import render_page

    shown = latest_studies(_chosen_runs(store, contents, run_id))
    stored = StoredFits(contents.fits)
    views = {name: StudyView(record, stored) for name, (_, record) in shown.items() if record.cells}
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # A name in another script is no fault.
        sections = [_study_section(view, _artifacts(store, view.record)) for view in views.values()]
    claims = claims_table(views)
    beside_paper = [table for view in views.values() if (table := reproduction_table(view))]
    if claims or beside_paper:
        summary = "The paper's claims and printed cells, beside what was measured here."
        sections.insert(
            0,
            Section(
                "reproduction", "Reproduction", summary, [claims] if claims else [], details=beside_paper
            ),
        )

    files: dict[str, bytes] = {}
    for section in sections:
        for table in section.tables + section.details:
            for suffix, render in (("csv", to_csv), ("md", to_markdown), ("tex", to_latex)):
                files[f"report/tables/{table.name}.{suffix}"] = render(table).encode()
        for picture in section.pictures:
            files |= {
                f"report/figures/{picture.name}.png": picture.png,
                f"report/figures/{picture.name}.pdf": picture.pdf,
            }
    files["report/index.html"] = render_page(sections, shown, contents).encode()
    ReportFolder(store).replace(files, {}, _fingerprint(contents, run_id))
