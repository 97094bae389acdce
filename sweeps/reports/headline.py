"""What reproduces, in a few plain sentences. Each rests on whichever study has the most evidence for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from sweeps.reports.differences import Verdict
from sweeps.reports.metrics import sign_of
from sweeps.reports.pair_tests import PairTests
from sweeps.reports.table import counted, in_a_row
from sweeps.reports.tables.claims import lead_in_words
from sweeps.reports.tables.reproduction import Gap, distinct_complete
from sweeps.reports.verdicts import Judged
from sweeps.reports.view import StudyView
from sweeps.studies.report_block import Headline

_NAMED_GAPS = 3
_CLOSE = 0.02


@dataclass(frozen=True)
class Subject:
    """The column that a study reproduces, with its cells of the main metric beside the published ones."""

    view: StudyView
    headline: Headline
    gaps: list[Gap]  # The largest first

    @property
    def name(self) -> str:
        return self.headline.name or self.view.label(self.headline.column)


def subjects_of(gaps_by_study: dict[StudyView, list[Gap]]) -> list[Subject]:
    """The one with the most datasets first, and among those the one with the most seeds."""
    found = []
    for view, gaps in gaps_by_study.items():
        headline = view.block.headline
        if headline is not None:
            own = [
                gap for gap in gaps if gap.item.cell.column == headline.column and gap.metric == view.metric
            ]
            found.append(Subject(view, headline, distinct_complete(own)))
    found.sort(key=lambda subject: (len(subject.gaps), len(subject.view.record.seeds)), reverse=True)
    same_column = [subject for subject in found if subject.headline == found[0].headline]
    return [subject for subject in same_column if subject.gaps]


def mean_sentence(subject: Subject) -> str:
    view, gaps = subject.view, subject.gaps
    text = view.only([subject.headline.column]).text
    ours, printed = fmean(gap.ours.number for gap in gaps), fmean(gap.printed.value for gap in gaps)
    return (
        f"{subject.name}'s mean {view.metric.label} over {counted(len(gaps), 'dataset')} is {ours:.3f} here "
        f"and {printed:.3f} as published ({text.basis}; {text.seeds})."
    )


def _control_sentence(subjects: Sequence[Subject], control: str) -> str:
    studies = [subject.view for subject in subjects if control in subject.view.block.controls]
    column, name = subjects[0].headline.column, subjects[0].name
    tested = [(view, PairTests(view).between(column, control)) for view in studies]
    view, pair = max(tested, key=lambda entry: entry[1].datasets)
    described = f"The control {view.label(control)}"
    if description := view.block.about.get(control):
        described += f", {description},"
    if not pair.datasets:
        return f"{described} has no complete result."
    means = sign_of(view.metric) * view.merits()[[column, control]].dropna().mean()
    tried = max(cell.tried for cell in view.record.cells if cell.column == control)
    scope = f" at its best of {tried} settings" if tried > 1 else ""
    if view is not subjects[0].view or pair.datasets != len(subjects[0].gaps):
        scope += f", against {means[column]:.3f} on {counted(pair.datasets, 'dataset')}"
        scope += f" ({view.title}, {view.text.seeds})"
    return f"{described} reaches {means[control]:.3f}{scope}: {name}'s lead is {lead_in_words(pair)}."


def control_sentences(subjects: Sequence[Subject]) -> Iterator[str]:
    controls = [control for subject in subjects for control in subject.view.block.controls]
    for control in dict.fromkeys(controls):
        yield _control_sentence(subjects, control)


def _is_reversed(judged: Judged) -> bool:
    """First in the published cells, and in the worse half here."""
    place = judged.here.place
    return (
        judged.published.place == 1
        and place is not None
        and place > math.ceil(judged.here.merits.shape[1] / 2)
    )


def _with_verb(count: int, singular: str, plural: str) -> str:
    return f"1 {singular}" if count == 1 else f"{count} {plural}"


def _unsettled(claims: Sequence[Judged]) -> str:
    """A verdict of `not settled` hides which way the numbers lean, so that is said too."""
    remarks = []
    if ahead := sum(judged.here.place == 1 for judged in claims):
        remarks.append(f"{_with_verb(ahead, 'is', 'are')} ahead by the mean alone")
    for judged in filter(_is_reversed, claims):
        place = f"place {judged.here.place} of {judged.here.merits.shape[1]}"
        remarks.append(f"“{judged.claim.text}” comes out in {place}")
    text = f"{_with_verb(len(claims), 'is', 'are')} not settled"
    return f"{text} ({'; '.join(remarks)})" if remarks else text


def claims_sentence(claims: Sequence[Judged]) -> str:
    wording = {
        Verdict.SUPPORTED: ("is supported", "are supported"),
        Verdict.CONTRADICTED: ("is contradicted", "are contradicted"),
        Verdict.NO_REAL_DIFFERENCE: ("shows no real difference", "show no real difference"),
    }
    parts = []
    for verdict, (singular, plural) in wording.items():
        texts = [f"“{judged.claim.text}”" for judged in claims if judged.verdict == verdict]
        if texts:
            parts.append(f"{_with_verb(len(texts), singular, plural)} ({'; '.join(texts)})")
        elif verdict == Verdict.SUPPORTED:
            parts.append("none is supported")
    if unsettled := [judged for judged in claims if judged.verdict == Verdict.NOT_SETTLED]:
        parts.append(_unsettled(unsettled))
    return f"Of {counted(len(claims), 'claim')}, {in_a_row(parts)}."


def gaps_sentence(subject: Subject) -> str:
    view, gaps = subject.view, subject.gaps
    close = sum(abs(gap.difference.number) <= _CLOSE for gap in gaps)
    largest = [f"{view.label(gap.item.row)} ({gap.difference.number:+z.3f})" for gap in gaps[:_NAMED_GAPS]]
    text = (
        f"{subject.name} is within {_CLOSE} of its published value on {counted(close, 'dataset')}, and "
        f"furthest from it on {in_a_row(largest)}"
    )
    stalled = sorted(view.label(gap.item.row) for gap in gaps if gap.ours.warning)
    if stalled:
        text += f"; on {in_a_row(stalled)} a fit did not learn"
    return f"{text}."
