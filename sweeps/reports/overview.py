"""The parts of the report that span studies: the first screen, the reproduction and the provenance."""

import json
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from sweeps.reports import headline
from sweeps.reports.advice import best_choices
from sweeps.reports.controls import Controls
from sweeps.reports.finding import Finding
from sweeps.reports.naming import LARGEST_GAPS, VERDICTS, capitalised, study_anchor
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.section import Section
from sweeps.reports.table import NO_VALUE, Row, Table, Value, counted, sentences, some
from sweeps.reports.tables import claims, reproduction
from sweeps.reports.verdicts import Judged, judge, strongest
from sweeps.reports.view import StudyView

_MOST_WINNERS = 4
_MOST_SPELT_OUT_CLAIMS = 4
_MOST_UNFOLDED_STUDIES = 2


class Reproduction:
    """The studies' claims and published cells, beside what was measured."""

    def __init__(self, views: Sequence[StudyView]) -> None:
        controls = Controls(views)
        self.claims: list[Judged] = []
        self.gaps: dict[StudyView, list[reproduction.Gap]] = {}
        for view in views:
            if view.block.all_claims:
                tests = PairTests(view)
                self.claims += [judge(view, claim, tests, controls) for claim in view.block.all_claims]
            if gaps := reproduction.gaps_of(view, controls):
                self.gaps[view] = gaps
        self.subjects = headline.subjects_of(self.gaps)
        self._complete_gaps = reproduction.distinct_complete(
            gap for gaps in self.gaps.values() for gap in gaps
        )

    def section(self) -> Section:
        section = Section("published-cells", "Claims and published cells", "Beside what was measured here")
        if self.claims:
            section.tables += [claims.verdicts_table(self.claims), claims.claims_table(self.claims)]
            section.tables[0].featured = "reproduction"
        if self._complete_gaps:
            section.tables.append(reproduction.largest_gaps_table(self._complete_gaps))
        section.details += [reproduction.reproduction_table(view, gaps) for view, gaps in self.gaps.items()]
        return section

    def findings(self) -> list[Finding]:
        if not self.subjects:
            return self._without_a_subject()
        cells = study_anchor(self.subjects[0].view.record.name)
        found = [Finding(headline.mean_sentence(self.subjects[0]), cells)]
        found += [Finding(text, cells) for text in headline.control_sentences(self.subjects)]
        if self.claims:
            found.append(Finding(headline.claims_sentence(strongest(self.claims)), VERDICTS))
        return [*found, Finding(headline.gaps_sentence(self.subjects[0]), "published-cells")]

    def _without_a_subject(self) -> list[Finding]:
        leading = strongest(self.claims)
        if len(leading) > _MOST_SPELT_OUT_CLAIMS:
            found = [Finding(headline.claims_sentence(leading), VERDICTS)]
        else:
            found = [
                Finding(
                    f"“{judged.claim.text}”. {claims.reason(judged)}", VERDICTS, capitalised(judged.verdict)
                )
                for judged in leading
            ]
        if self._complete_gaps:
            found.append(Finding(reproduction.agreement(self._complete_gaps), LARGEST_GAPS))
        return found


class Overview:
    def __init__(self, sections: dict[StudyView, Section]) -> None:
        self.sections = sections
        self.views = list(sections)
        self.reproduction = Reproduction(self.views)
        latest = max((view.study.runs[0].id for view in self.views), default=None)
        of_the_latest = [view for view in self.views if view.study.runs[0].id == latest]
        # What its reader has just run and is looking for. Of a long list of studies, none stands out.
        self.just_run = of_the_latest if len(of_the_latest) <= _MOST_UNFOLDED_STUDIES else []
        self.leaderboard_first = any(view.block.leaderboard for view in self.just_run)

    def answers(self, fits: pd.DataFrame, left_out: Sequence[str]) -> dict[str, list[Finding]]:
        """By question, in the order of the page."""
        fits = fits_behind(self.views, fits)
        findings, advice = self.reproduction.findings(), best_choices(self.views)
        leading = {"What reproduces": findings, "Which detector": advice}
        if self.leaderboard_first:
            leading = {"Which detector": advice, "What reproduces": findings}
        candidates = self.views
        if advice or self.reproduction.subjects:
            candidates = [view for view in self.just_run if not (advice and view.block.leaderboard)]
        return leading | {
            "Who wins": self._winners(candidates),
            "What ran": [Finding(_what_ran(self.views, fits), "provenance")],
            "How complete": [Finding(_completeness(self.views, fits, left_out), "provenance")],
        }

    def _winners(self, views: Sequence[StudyView]) -> list[Finding]:
        """Of the studies that compare methods, or else of any. Those on the most datasets come first."""
        decided = [view for view in views if self.sections[view].winners]
        shown = [view for view in decided if view.compares_methods] or decided
        shown.sort(key=lambda view: -len(view.record.datasets))
        return [
            Finding(winner, self.sections[view].anchor, view.title)
            for view in shown[:_MOST_WINNERS]
            for winner in self.sections[view].winners
        ]


def fits_behind(views: Sequence[StudyView], fits: pd.DataFrame) -> pd.DataFrame:
    return fits[fits["key"].isin(set().union(*(view.record.keys() for view in views)))]


def _what_ran(views: Sequence[StudyView], fits: pd.DataFrame) -> str:
    scored = fits[fits["measure"].isna()]  # Timings and case studies may use made-up data.
    datasets = set((scored if len(scored) else fits)["dataset"])
    parts = [
        f"{counted(len(views), 'study', 'studies')} ({some((view.title for view in views), 3)}): "
        f"{counted(fits['method'].nunique(), 'method')} on {counted(len(datasets), 'dataset')}.",
        f"Protocol: {some(protocol for view in views for protocol in view.text.protocols)}.",
        f"Seeds: {some(str(seed) for view in views for seed in view.record.seeds)}.",
    ]
    if precisions := some(sorted(fits["precision"].dropna().unique())):
        parts.append(f"Precision: {precisions}.")
    return sentences(*parts)


def _completeness(views: Sequence[StudyView], fits: pd.DataFrame, left_out: Sequence[str]) -> str:
    items = [item for view in views for item in view.measured()]
    planned = set().union(*(view.record.keys() for view in views))
    n_missing = len(planned) - len(fits) + sum(view.record.waiting for view in views)
    counts = Counter(fits["status"]) + Counter(missing=n_missing)
    states = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    n_complete = sum(not item.problem for item in items)
    parts = [f"{n_complete:,} of {counted(len(items), 'cell')} are complete. Fits: {states}."]
    if n_shipped := fits["shipped"].sum():
        parts.append(f"{n_shipped:,} of them were shipped with mcm-sweeps.")
    if missing := some(name for view in views for name in view.record.missing_datasets):
        parts.append(f"Datasets that could not be had: {missing}.")
    if left_out:
        parts.append("The store holds more results, which are not comparable with these.")
    return sentences(*parts)


def provenance_table(fits: pd.DataFrame) -> Table:
    rows: list[Row] = []
    trained = fits[fits["device_name"].notna()].fillna({"versions": "{}"})
    for (shipped, device, versions), group in trained.groupby(["shipped", "device_name", "versions"]):
        rows.append(
            [
                "shipped" if shipped else "trained",
                Value.count(len(group)),
                some(sorted(group["method"].unique()), 20),
                device,
                some(sorted(group["precision"].dropna().unique())) or NO_VALUE,
                ", ".join(f"{name} {version}" for name, version in json.loads(versions).items()),
            ]
        )
    caption = ""
    if fits["shipped"].any():
        caption = "Shipped fits came with mcm-sweeps; sweeps.load marks each one in its column shipped."
    header = ["Origin", "Fits", "Methods", "Hardware", "Precision", "Versions"]
    return Table("origins", "Hardware and versions", caption, header, rows)
