"""Decides which tables and figures each study gets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sweeps.reports import standings, statistics
from sweeps.reports.differences import FEWEST_DATASETS
from sweeps.reports.importance import Importance, importance_in
from sweeps.reports.joined_study import is_a_users_method
from sweeps.reports.matrix import Measured
from sweeps.reports.naming import study_anchor
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.picture import Picture
from sweeps.reports.settings import decided_parameters, searches_of
from sweeps.reports.table import Table
from sweeps.reports.tables import accuracy, choices, claims, leaderboard, masks, measures, rankings
from sweeps.reports.transfer import transfers
from sweeps.reports.view import Artifacts, StudyView

_MOST_PRINTED_ROWS = 40
_MOST_UNASKED_SEARCHES = 6


@dataclass
class Section:
    anchor: str
    title: str
    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)  # Always folded away on the page
    winners: list[str] = field(default_factory=list)  # For the first screen; one per share of contamination


def _result_tables(view: StudyView, artifacts: Artifacts) -> list[Table]:
    """The first is the one to print."""
    if view.record.measure == "latency":
        return [measures.latency_table(view.narrowed("latency"), artifacts)]
    if view.record.measure:
        return [
            measures.degeneration_table(view.narrowed("degeneration"), artifacts),
            measures.feature_share_table(view.narrowed("feature-shares"), artifacts),
        ]
    if len(view.columns) == 1:
        return [choices.chosen_table(view), *accuracy.accuracy_tables(view)]
    return accuracy.accuracy_tables(view)


def _is_ranked(view: StudyView) -> bool:
    asked = view.compares_methods or "ranking" in view.block.tables
    return asked and 1 < len(view.columns) <= statistics.MOST_COLUMNS


def _summary_tables(view: StudyView) -> Iterator[Table]:
    if view.record.measure:
        return
    if "fair" in view.text.protocols and searches_of(view):
        yield choices.selection_table(view.at_highest_share.narrowed("selection"))
    if _is_ranked(view):
        yield rankings.ranking_table(standings.widely_run(view.at_highest_share).narrowed("ranking"))
    if view.block.versus is not None:
        yield claims.versus_table(view, view.block.versus, PairTests(view))


def _leaders(view: StudyView) -> standings.Standings | None:
    if not view.block.leaderboard or view.record.measure or len(view.columns) > statistics.MOST_COLUMNS:
        return None
    found = standings.standings_of(standings.widely_run(view.at_highest_share))
    return found if found and found.without_labels else None


def printed_tables(view: StudyView, artifacts: Artifacts) -> list[Table]:
    """What a run prints when it ends. This does not import Matplotlib, and SciPy only for a test."""
    if leaders := _leaders(view):
        return [leaderboard.leaders_table(view.at_highest_share, leaders, PairTests(view))]
    first = _result_tables(view, artifacts)[0]
    if len(first.rows) > _MOST_PRINTED_ROWS and first.footer:
        first.notes.insert(0, f"Its {len(first.rows)} rows are in the report.")
        first.rows = []
    others = list(_summary_tables(view))
    for table in others:  # Said once is enough.
        table.method = ""
        table.notes = [note for note in table.notes if note not in first.notes]
    return [first, *others]


def _draws(view: StudyView, kind: str) -> bool:
    """A leaderboard has one figure that says it all. It gets others only if its block lists them."""
    return kind in view.block.figures or not view.block.leaderboard


def _add_accuracy_figures(section: Section, view: StudyView) -> None:
    from sweeps.reports.figures import comparison_figures, loss_figure, sweep_figures

    cells = view.record.cells
    if cells[0].train_contamination is not None:
        if _draws(view, "contamination"):
            section.pictures += sweep_figures.contamination_figures(view.narrowed("contamination"))
        return
    axis = sweep_figures.numeric_axis(view.narrowed("axis"))
    compared = standings.widely_run(view).narrowed("columns")
    only_a_grid = len(view.columns) == 1 and len(cells[0].searched) == 2
    can_be_compared = len(compared.columns) <= statistics.MOST_COLUMNS and not compared.shared_merits.empty
    if axis:
        section.pictures.append(sweep_figures.axis_figure(view.narrowed("axis"), axis))
    elif _draws(view, "columns") and can_be_compared and not only_a_grid:
        section.pictures.append(comparison_figures.columns_figure(compared))
    has_many_variants = any(cell.axes or cell.anomaly_type for cell in cells)
    if "losses" in view.block.figures or (_draws(view, "losses") and not has_many_variants):
        section.pictures += loss_figure.loss_figures(view.narrowed("losses"))


def _searches_to_draw(view: StudyView) -> dict[str, list[Measured]]:
    """By column. Figures are slow, so unasked a study of many searches shows only users' own methods."""
    searches = searches_of(view)
    if "search" in view.block.figures or "importance" in view.block.tables or len(view.columns) == 1:
        return searches
    own = {  # A search that gives a start is drawn in the study that it belongs to.
        column: items
        for column, items in searches.items()
        if column not in view.block.controls and not items[0].cell.tuned_by
    }
    if view.block.leaderboard or len(own) > _MOST_UNASKED_SEARCHES:
        return {column: items for column, items in own.items() if is_a_users_method(items[0].cell)}
    return own


def _add_searches(section: Section, view: StudyView) -> None:
    from sweeps.reports.figures import search_figures

    searches = _searches_to_draw(view)
    importances: dict[str, Importance] = {}
    for column, items in searches.items():
        if found := importance_in(view, items):
            importances[column] = found
    section.pictures += search_figures.search_figures(view, searches, importances)
    if len(view.columns) > 1 and any(decided_parameters(item) for item in view.measured()):
        section.details.append(choices.chosen_table(view.narrowed("chosen")))
    if importances:
        section.details.append(choices.importance_table(view, importances))


def _add_masks(section: Section, view: StudyView) -> None:
    """Unasked, only where one column has masks: a study of many variants would repeat it."""
    shown = view.narrowed("masks")
    n_columns = len(masks.checked_columns(shown))
    if n_columns and "masks" in view.block.tables:
        section.tables.append(replace(masks.masks_table(shown), featured="tables"))
    elif n_columns == 1:
        section.details.append(masks.masks_table(shown))


def _add_leaderboard(
    section: Section, whole: StudyView, leaders: standings.Standings, tests: PairTests
) -> None:
    from sweeps.reports.figures.trade_off_figure import trade_off_figure

    view = whole.at_highest_share
    section.tables.append(replace(leaderboard.leaders_table(view, leaders, tests), featured="leaderboard"))
    section.pictures.append(replace(trade_off_figure(leaders), featured="leaderboard"))
    bands = standings.by_size(leaders.view, "rows") | standings.by_size(leaders.view, "features")
    if bands:
        section.tables.append(leaderboard.by_size_table(leaders, bands))
    if leaders.view is not view and (in_common := standings.standings_of(view)):
        section.tables.append(leaderboard.in_common_table(in_common))


def _add_other_rankings(section: Section, whole: StudyView) -> None:
    """Without the datasets that a method was developed on, and with settings from other datasets."""
    view, block = whole.at_highest_share, whole.block
    if unseen := standings.on_unseen_datasets(view):
        section.tables.append(leaderboard.unseen_table(view, unseen))
    uses_transfer = any(view.study.rule_of(cell) == "transfer" for cell in view.record.cells)
    if block.leaderboard or uses_transfer or "transfer" in block.tables:
        found = transfers(view.narrowed("transfer"))
        if found:
            section.tables.append(leaderboard.transfer_table(view.narrowed("transfer"), found))


def _add_comparisons(section: Section, whole: StudyView) -> None:
    view, tests = standings.widely_run(whole.at_highest_share), PairTests(whole)
    leaders = _leaders(whole)
    if leaders:
        _add_leaderboard(section, whole, leaders, tests)
    _add_other_rankings(section, whole)
    n_datasets, n_columns = view.shared_merits.shape
    if n_columns < 2:
        return
    section.details.append(rankings.statistics_table(view.narrowed("statistics"), tests))
    if not n_datasets:
        return
    for part in map(standings.widely_run, whole.by_share.values()):
        if len(part.shared_merits) and part.shared_merits.shape[1] > 1:
            section.winners.append(rankings.winner(part, tests))
    if _is_ranked(view):
        section.details.append(rankings.win_rate_table(view.narrowed("win-rates")))
    _add_ranking_figures(section, view, tests)


def _add_ranking_figures(section: Section, view: StudyView, tests: PairTests) -> None:
    from sweeps.reports.figures import comparison_figures

    drawn = view.narrowed("critical-difference")
    if _draws(view, "critical-difference") and statistics.ranks_can_separate(drawn.shared_merits):
        pairs = rankings.ranked_pairs(drawn, tests)
        if any(pair.is_significant for pair in pairs):
            section.pictures.append(comparison_figures.critical_difference_figure(drawn, pairs))
    if not _is_ranked(view):
        return
    if _draws(view, "elo") and len(view.shared_merits) >= FEWEST_DATASETS:
        section.pictures.append(comparison_figures.elo_figure(view.narrowed("elo")))
    # A study of made-up or of contaminating anomalies is not about cost.
    has_scenarios = any(cell.anomaly_type or cell.train_contamination for cell in view.record.cells)
    if not view.block.leaderboard and ("time" in view.block.figures or not has_scenarios):
        section.pictures.append(comparison_figures.time_figure(view.narrowed("time")))


def study_section(view: StudyView, artifacts: Artifacts) -> Section:
    from sweeps.reports.figures import case_figures, loss_figure  # Matplotlib is slow to import.

    record = view.record
    results = _result_tables(view, artifacts)
    tables = [*results, *_summary_tables(view)]
    section = Section(study_anchor(record.name), view.title, record.description, tables)
    if record.measure:
        section.pictures += case_figures.case_figures(view, artifacts)
        return section
    _add_accuracy_figures(section, view)
    section.pictures += loss_figure.logged_figures(view.narrowed("logged"))
    _add_searches(section, view)
    _add_masks(section, view)
    if len(view.columns) > statistics.MOST_COLUMNS:
        section.summary += (
            f" Rankings and pairwise tests are left out above {statistics.MOST_COLUMNS} columns."
        )
    else:
        _add_comparisons(section, view)
    section.details.append(accuracy.chance_table(view))
    if view.block.leaderboard:  # Its answers come before the results on each dataset.
        section.details[:0] = results
        del section.tables[: len(results)]
    return section
