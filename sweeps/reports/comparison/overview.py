"""What spans studies: their claims, their published cells, and which has the most evidence on a question."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from sweeps.reports.comparison.claims import Judged, judge, strongest
from sweeps.reports.comparison.compared import Comparison
from sweeps.reports.comparison.gaps import gaps_of, largest_first
from sweeps.reports.comparison.rules import FEWEST_DATASETS, Difference
from sweeps.reports.comparison.standings import Standings
from sweeps.reports.results import Results

_MOST_JUST_RUN = 2  # Of a longer list of studies, none stands out.


class Subject(NamedTuple):
    """The column that a study reproduces, on the datasets that count and have a published cell."""

    comparison: Comparison
    column: str
    name: str
    standings: Standings
    gaps: pd.DataFrame  # Of the main metric, the largest first


class Overview:
    def __init__(self, studies: Sequence[Results]) -> None:
        gaps = gaps_of(studies)
        self.comparisons = [Comparison(results, gaps[gaps["study"] == results.study]) for results in studies]
        self.largest_gaps = largest_first(gaps)
        self.claims: list[Judged] = [
            judge(own, claim) for own in self.comparisons for claim in own.study.block.all_claims
        ]

    @cached_property
    def leading_claims(self) -> list[Judged]:
        return list(strongest(self.claims).values())

    @cached_property
    def just_run(self) -> list[Comparison]:
        """What the reader has trained last, and is looking for."""
        own = [one for one in self.comparisons if not one.results.chosen["shipped"].all()]
        latest = max((one.study.runs[0].id for one in own), default=None)
        found = [one for one in own if one.study.runs[0].id == latest]
        return found if len(found) <= _MOST_JUST_RUN else []

    @cached_property
    def subjects(self) -> list[Subject]:
        """The one with the most datasets first, and among those the one with the most seeds."""
        found = []
        for comparison in self.comparisons:
            study, gaps, main = comparison.study, comparison.gaps, comparison.main
            if (headline := study.block.headline) is None or headline.column not in main.means:
                continue
            is_own = gaps["column"].eq(headline.column) & gaps["metric"].eq(study.metric)
            own = largest_first(gaps[is_own & gaps["dataset"].isin(main.datasets)])
            if not own.empty:
                name = headline.name or study.label(headline.column)
                found.append(Subject(comparison, headline.column, name, main.on(set(own["dataset"])), own))
        found.sort(key=lambda own: (len(own.gaps), len(own.comparison.results.seeds)), reverse=True)
        return [subject for subject in found if subject.name == found[0].name]

    @cached_property
    def controls(self) -> dict[str, tuple[Comparison, Difference]]:
        """The subject's lead over each control, from the study that has the most datasets for it."""
        found: dict[str, tuple[Comparison, Difference]] = {}
        for comparison, column, *_ in self.subjects:
            for control in comparison.study.block.controls:
                pair = comparison.between(column, control, comparison.main.share)
                if pair.datasets > (found[control][1].datasets if control in found else 0):
                    found[control] = comparison, pair
        return found

    def broadest_leaderboard(self, *, dirty: bool) -> tuple[Comparison, Standings] | None:
        """With clean or with dirty training rows. On a tie in datasets, the highest share."""
        found = [
            (comparison, standings)
            for comparison in self.comparisons
            if comparison.study.block.leaderboard and not comparison.study.record.measure
            for share, standings in reversed(comparison.by_share().items())
            if bool(share) == dirty
            and len(standings.datasets) >= FEWEST_DATASETS
            and len(set(standings.columns) - comparison.with_labels) > 1
        ]
        return max(found, key=lambda entry: len(entry[1].datasets), default=None)
