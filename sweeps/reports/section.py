"""Decides which tables and figures each part of the report holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sweeps.reports import statistics
from sweeps.reports.naming import slug
from sweeps.reports.picture import Picture
from sweeps.reports.table import Table
from sweeps.reports.tables import accuracy, choices, measures, rankings
from sweeps.reports.view import Artifacts, StudyView

_MOST_PRINTED_ROWS = 40


@dataclass
class Section:
    anchor: str
    title: str
    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)  # Folded away on the page
    winner: str = ""  # For the first screen


def _result_tables(view: StudyView, artifacts: Artifacts) -> list[Table]:
    """The first is the one to print."""
    if view.record.measure == "latency":
        return [measures.latency_table(view.narrowed("latency"), artifacts)]
    if view.record.measure:
        return [
            measures.degeneration_table(view.narrowed("degeneration"), artifacts),
            measures.feature_share_table(view.narrowed("feature-shares"), artifacts),
        ]
    return ([choices.chosen_table(view)] if len(view.columns) == 1 else []) + accuracy.accuracy_tables(view)


def _is_ranked(view: StudyView) -> bool:
    asked = view.compares_methods or "ranking" in view.block.tables
    return asked and 1 < len(view.columns) <= statistics.MOST_COLUMNS


def _summary_tables(view: StudyView) -> Iterator[Table]:
    if view.record.measure:
        return
    if view.record.protocol == "fair" and any(cell.searched for cell in view.record.cells):
        yield choices.selection_table(view.narrowed("selection"))
    if _is_ranked(view):
        yield rankings.ranking_table(view.narrowed("ranking"))


def printed_tables(view: StudyView, artifacts: Artifacts) -> list[Table]:
    """What a run prints when it ends. This imports neither Matplotlib nor SciPy."""
    first, *others = tables = [_result_tables(view, artifacts)[0], *_summary_tables(view)]
    if len(first.rows) > _MOST_PRINTED_ROWS and first.footer:
        first.rows, first.notes = [], [f"Its {len(first.rows)} rows are in the report.", *first.notes]
    for table in others:  # Said once is enough.
        table.caption = table.caption.removesuffix(f"Elsewhere in this study: {view.text.caption}")
        table.caption = table.caption.replace(view.text.caption, "").strip()
        table.notes = [note for note in table.notes if note not in first.notes]
    return tables


def _accuracy_figures(view: StudyView) -> Iterator[Picture]:
    from sweeps.reports.figures import comparison_figures, sweep_figures, training_figures

    first = view.record.cells[0]
    if first.train_contamination is not None:
        yield from sweep_figures.contamination_figures(view.narrowed("contamination"))
        return
    only_a_grid = len(view.columns) == 1 and len(first.searched) == 2
    if axis := sweep_figures.numeric_axis(along := view.narrowed("axis")):
        yield sweep_figures.axis_figure(along, axis)
    elif len(view.columns) <= statistics.MOST_COLUMNS and len(view.dataset_means) and not only_a_grid:
        yield comparison_figures.columns_figure(view.narrowed("columns"))
    wanted = "losses" in view.block.figures or not any(
        cell.axes or cell.anomaly_type for cell in view.record.cells
    )
    if wanted and (curves := training_figures.loss_figure(view.narrowed("losses"))):
        yield curves


def _add_comparisons(section: Section, view: StudyView) -> None:
    from sweeps.reports.figures import comparison_figures

    found: dict[Sequence[str], list[statistics.Pair]] = {}

    def pairs(part: StudyView) -> list[statistics.Pair]:
        columns = tuple(part.columns)
        if columns not in found:
            found[columns] = statistics.compare_pairs(part.dataset_means)
        return found[columns]

    n_datasets, n_columns = view.dataset_means.shape
    if n_columns < 2:
        return
    tested = view.narrowed("statistics")
    section.details.append(rankings.statistics_table(tested, pairs(tested)))
    if not n_datasets:
        return
    section.winner = rankings.winner(view, pairs(view))
    if n_datasets >= statistics.FEWEST_DATASETS:
        drawn = view.narrowed("critical-difference")
        section.pictures.append(comparison_figures.critical_difference_figure(drawn, pairs(drawn)))
    if _is_ranked(view):
        section.details.append(rankings.win_rate_table(view.narrowed("win-rates")))
        if n_datasets >= statistics.FEWEST_DATASETS:
            section.pictures.append(comparison_figures.elo_figure(view.narrowed("elo")))
        section.pictures.append(comparison_figures.time_figure(view.narrowed("time")))


def study_section(view: StudyView, artifacts: Artifacts) -> Section:
    from sweeps.reports.figures import case_figures, training_figures  # Matplotlib is slow to import.

    record = view.record
    tables = [*_result_tables(view, artifacts), *_summary_tables(view)]
    section = Section(f"study-{slug(record.name)}", record.name, record.description, tables)
    if record.measure:
        section.pictures += case_figures.case_figures(view, artifacts)
        return section
    section.pictures += [*_accuracy_figures(view), *training_figures.heat_maps(view.narrowed("grid"))]
    if len(view.columns) > 1 and any(cell.searched for cell in record.cells):
        section.details.append(choices.chosen_table(view.narrowed("chosen")))
    if len(view.columns) > statistics.MOST_COLUMNS:
        section.summary += (
            f" Rankings and pairwise tests are left out above {statistics.MOST_COLUMNS} columns."
        )
    else:
        _add_comparisons(section, view)
    section.details.append(accuracy.chance_table(view))
    return section
