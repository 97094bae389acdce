"""The numbers of a leaderboard: ratings, costs, and who is ahead at each size of table."""

import math
from dataclasses import dataclass

import pandas as pd

from sweeps.data.resolving import names_in
from sweeps.reports import statistics
from sweeps.reports.differences import FEWEST_DATASETS
from sweeps.reports.metrics import sign_of
from sweeps.reports.times import seconds_per_fit
from sweeps.reports.view import StudyView

LEAST_COVERAGE = 0.9  # Of the datasets that a well covered column has completed


@dataclass(frozen=True)
class Standing:
    column: str
    elo: float
    low: float
    high: float
    mean: float  # Of the main metric
    seconds: float  # Per dataset and seed: tuning, fitting and scoring
    saw_labels: bool


@dataclass(frozen=True)
class Standings:
    view: StudyView
    best_first: list[Standing]

    @property
    def n_datasets(self) -> int:
        return len(self.view.shared_merits)

    @property
    def without_labels(self) -> list[Standing]:
        return [standing for standing in self.best_first if not standing.saw_labels]

    @property
    def best_trade_offs(self) -> list[Standing]:
        """Those without labels that are faster than every better one. The cheapest comes first."""
        found: list[Standing] = []
        fastest = math.inf
        for standing in self.without_labels:
            if standing.seconds < fastest:
                found.insert(0, standing)
                fastest = standing.seconds
        return found

    def of(self, column: str) -> Standing | None:
        return next((standing for standing in self.best_first if standing.column == column), None)

    def place_of(self, standing: Standing) -> int:
        """Ratings that print alike share the better place."""
        return 1 + sum(round(other.elo) > round(standing.elo) for other in self.best_first)


def standings_of(view: StudyView) -> Standings | None:
    """On the datasets that all of the view's columns have completed. None where there is nothing to rank."""
    merits = view.shared_merits
    if merits.empty or merits.shape[1] < 2:
        return None
    ratings = statistics.elo_ratings(merits).sort_values("elo", ascending=False, kind="stable")
    means = sign_of(view.metric) * merits.mean()
    seconds = seconds_per_fit(view).sum(axis=1)
    with_labels = {cell.column for cell in view.record.cells if view.study.saw_labels(cell)}
    best_first = [
        Standing(column, elo, low, high, means[column], seconds[column], column in with_labels)
        for column, elo, low, high in ratings.itertuples()
    ]
    return Standings(view, best_first)


def completed_datasets(view: StudyView) -> pd.Series:
    return view.merits().notna().sum()


def widely_run(view: StudyView) -> StudyView:
    """A leaderboard without the columns that ran on few datasets, which would narrow everyone's to those."""
    if not view.block.leaderboard:
        return view
    completed = completed_datasets(view)
    usual = completed.quantile(0.75, interpolation="lower")
    return view.only(completed.index[completed >= LEAST_COVERAGE * usual])


def development_sets(view: StudyView) -> dict[str, list[str]]:
    """By column: the study's datasets that its method was developed on."""
    found = {}
    for column, names in view.block.developed_on.items():
        named = set(names).union(*map(names_in, names))
        datasets = [dataset for dataset in view.record.datasets if dataset in named]
        if datasets and column in view.columns:
            found[column] = datasets
    return found


def developed_together(view: StudyView) -> list[tuple[list[str], int]]:
    """Columns that were developed on the same datasets, and the number of those."""
    by_datasets: dict[tuple[str, ...], list[str]] = {}
    for column, datasets in development_sets(view).items():
        by_datasets.setdefault(tuple(datasets), []).append(column)
    return [(columns, len(datasets)) for datasets, columns in by_datasets.items()]


def on_unseen_datasets(view: StudyView) -> Standings | None:
    """Without any dataset that a column was developed on. None if that leaves all of them, or none."""
    seen = development_sets(view)
    unseen = set(view.record.datasets).difference(*seen.values())
    if not seen or not unseen:
        return None
    return standings_of(widely_run(view.on_datasets(unseen)))


# By the fact that they divide: each band's name and the number at which the next begins
SIZE_BANDS = {
    "rows": {"under 2,000 rows": 2_000, "2,000 to 19,999 rows": 20_000, "20,000 rows or more": math.inf},
    "features": {"under 10 features": 10, "10 to 29 features": 30, "30 features or more": math.inf},
}


def by_size(view: StudyView, fact: str) -> dict[str, Standings]:
    """By band, for those with enough datasets to give an interval."""
    found, start = {}, 0.0
    for band, end in SIZE_BANDS[fact].items():
        datasets = {
            name for name in view.shared_merits.index if start <= view.record.datasets[name][fact] < end
        }
        start = end
        if len(datasets) >= FEWEST_DATASETS and (standings := standings_of(view.on_datasets(datasets))):
            found[band] = standings
    return found
