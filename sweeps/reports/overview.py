"""The parts of the report that span studies: the first screen, the reproduction and the provenance."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from sweeps.reports.section import Section
from sweeps.reports.statistics import SIGNIFICANCE
from sweeps.reports.table import NO_VALUE, Row, Table, Value, counted, some
from sweeps.reports.tables import reproduction
from sweeps.reports.tables.claims import Judged, claims_table, judge
from sweeps.reports.view import StudyView

_MOST_WINNERS = 4


class Finding(NamedTuple):
    text: str
    anchor: str
    lead: str = ""  # Shown in bold before the text


class Reproduction:
    def __init__(self, views: Sequence[StudyView]) -> None:
        controls = reproduction.Controls(views)
        self.claims = [judge(view, view.block.claim, controls) for view in views if view.block.claim]
        self._by_study = {view: gaps for view in views if (gaps := reproduction.gaps_of(view, controls))}
        self.gaps = [gap for gaps in self._by_study.values() for gap in gaps]

    def section(self) -> Section:
        section = Section(
            "reproduction", "Reproduction", "Claims and printed cells, beside what was measured here."
        )
        if self.claims:
            section.tables.append(claims_table(self.claims))
        if reproduction.distinct_complete(self.gaps):
            section.tables.append(reproduction.largest_gaps_table(self.gaps))
        section.details += [
            reproduction.reproduction_table(view, gaps) for view, gaps in self._by_study.items()
        ]
        return section

    def findings(self) -> list[Finding]:
        found = list(map(_claim_finding, self.claims))
        if complete := reproduction.distinct_complete(self.gaps):
            found.append(
                Finding(reproduction.agreement(complete) + reproduction.worst_few(complete), "reproduction")
            )
        return found


def _claim_finding(judged: Judged) -> Finding:
    text, pair = f"{judged.claim.text} ({judged.coverage}).", judged.pair
    if pair and not math.isnan(pair.p):
        significant = "significant" if pair.p < SIGNIFICANCE else "not significant"
        text += f" Against {judged.view.label(pair.second)}, that is {significant} (p = {pair.p:.2g})."
    return Finding(text, "reproduction", judged.as_run.verdict.capitalize())


def fits_behind(views: Sequence[StudyView], fits: pd.DataFrame) -> pd.DataFrame:
    return fits[fits["key"].isin(set().union(*(view.record.keys() for view in views)))]


def what_ran(views: Sequence[StudyView], fits: pd.DataFrame) -> list[Finding]:
    records = [view.record for view in views]
    scored = fits[fits["measure"].isna()]  # Timings and case studies may use made-up data.
    datasets = set((scored if len(scored) else fits)["dataset"])
    methods = set(fits["method"])
    seeds = some(str(seed) for record in records for seed in record.seeds)
    precisions = some(sorted(fits["precision"].dropna().unique()))
    text = (
        f"{counted(len(records), 'study', 'studies')} ({some((record.name for record in records), 3)}): "
        f"{counted(len(methods), 'method')} on {counted(len(datasets), 'dataset')}. "
        f"Protocol: {some(record.protocol for record in records)}. Seeds: {seeds}."
        + f" Precision: {precisions}."
        * bool(precisions)
    )
    return [Finding(text, "provenance")]


def completeness(views: Sequence[StudyView], fits: pd.DataFrame, left_out: Sequence[str]) -> list[Finding]:
    items = [item for view in views for item in view.measured()]
    planned = set().union(*(view.record.keys() for view in views))
    counts = Counter(fits["status"]) + Counter(
        missing=len(planned) - len(fits) + sum(view.record.waiting for view in views)
    )
    states = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    missing = some(name for view in views for name in view.record.missing_datasets)
    text = (
        f"{sum(not item.problem for item in items):,} of {counted(len(items), 'cell')} are complete. "
        f"Fits: {states}."
        + f" {fits['shipped'].sum():,} of them were shipped with mcm-sweeps." * bool(fits["shipped"].any())
        + f" Datasets that could not be had: {missing}." * bool(missing)
        + " The store holds more results, which are not comparable with these." * bool(left_out)
    )
    return [Finding(text, "provenance")]


def winners(sections: dict[StudyView, Section]) -> list[Finding]:
    """Of the studies that compare methods, or else of any. Those on the most datasets come first."""
    decided = [view for view, section in sections.items() if section.winner]
    shown = [view for view in decided if view.compares_methods] or decided
    shown.sort(key=lambda view: -len(view.dataset_means))
    return [
        Finding(sections[view].winner, sections[view].anchor, view.record.name)
        for view in shown[:_MOST_WINNERS]
    ]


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
    caption = "Shipped fits came with mcm-sweeps; sweeps.load marks each one in its column shipped."
    header = ["Origin", "Fits", "Methods", "Hardware", "Precision", "Versions"]
    return Table("origins", "Hardware and versions", caption * bool(fits["shipped"].any()), header, rows)
